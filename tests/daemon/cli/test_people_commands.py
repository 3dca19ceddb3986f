import itertools
import shutil

from nasion.daemon import Result, subscribe
from nasion.daemon.launch import launched
from nasion.daemon.settings.model import load_settings
from tests.support.commands import nasion_in_process as nasion


def test_commands_reach_a_running_station_and_a_stopped_one(database, tmp_path):
    state, watched, numbers = tmp_path / "state", tmp_path / "watched", itertools.count()
    where = "--state", state
    watched.mkdir()
    shutil.copy(database / "sim-01" / "sim-01_a.json", watched / "intrinsics.json")

    def stored():
        return b"".join(file.read_bytes() for file in state.rglob("*") if file.is_file())

    with launched(load_settings(state=state, watch=[watched])):
        results = (event for event in subscribe(since=0, state=state) if isinstance(event, Result))

        def scan(person, take):
            shutil.copy(database / person / f"{person}_{take}.png", watched / f"{next(numbers)}.png")
            result = next(results)
            return result.seq, result.faces[0].identity

        seq, stranger = scan("sim-01", "a")
        assert stranger.decision == "unknown"
        assert nasion("enroll", "sim-first", "--result", seq, "--json", *where).rows[0]["samples"] == 1
        assert "already enrolled as" in nasion("enroll", "sim-other", "--result", seq, *where, status=2).stderr
        nasion("enroll", "sim-second", database / "sim-02" / "sim-02_a.png", *where)
        assert [scan(person, "b")[1].person for person in ("sim-01", "sim-02")] == ["sim-first", "sim-second"]

        nasion("calibrate", database, *where)
        assert scan("sim-02", "c")[1].person == "sim-second"

        nasion("people", "forget", "sim-first", *where)
        assert b"sim-first" not in stored()
        assert scan("sim-01", "c")[1].decision == "unknown"
        results.close()

    assert "no station is running" in nasion("enroll", "sim-first", "--result", seq, *where, status=2).stderr
    assert "sim-second" in nasion("tail", "--since", 0, "--no-follow", *where).stdout
    person_id = nasion("people", "list", "--json", *where).rows[0]["person_id"]
    as_candidate = f'"person_id":"{person_id}","score"'.encode()
    assert as_candidate in stored()
    nasion("people", "forget", "sim-second", *where)
    assert b"sim-second" not in stored()
    assert as_candidate not in stored()


def test_enrolment_before_a_stations_first_run_goes_to_the_gallery_of_its_settings(database, tmp_path):
    (tmp_path / "settings.toml").write_text(f'gallery = "{tmp_path / "elsewhere"}"')
    nasion("enroll", "sim-01", database / "sim-01" / "sim-01_a.png", "--state", tmp_path)
    assert len(nasion("people", "list", "--json", "--gallery", tmp_path / "elsewhere").rows) == 1
