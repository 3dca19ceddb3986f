import io
import tarfile
from pathlib import Path

import pytest

from benchmarks.rig import laser_scan, results_of, until
from nasion.daemon.maintenance import backup
from nasion.daemon.protocol.requests import Enroll, Forget, ListPeople
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion

VERSION_1 = Path(__file__).with_name("backup-v1.tar.xz")


def test_backup_and_restore_at_a_running_station(start, export, tmp_path):
    station = start(people=[1, 2], watch={})
    client, state = station.client, ("--state", station.state)
    for number, (name, person) in enumerate({"a.wrl": 1, "sim-02.wrl": 2}.items(), 1):
        (station.watched / name).write_bytes(export(person))
        station.wait_for(number)
    nasion("backup", tmp_path / "copy.tar", *state)
    assert (tmp_path / "copy.tar").stat().st_mode & 0o077 == 0
    (station.watched / "later.wrl").write_bytes(export(3))
    client.ask(Enroll("sim-03", station.wait_for(3)[2].seq))
    client.ask(Forget(station.people["sim-02"]))
    before = client.read(None)

    assert "--yes" in nasion("restore", tmp_path / "copy.tar", *state, status=2).stderr
    nasion("restore", tmp_path / "copy.tar", "--yes", *state)
    assert [person.name for person in client.ask(ListPeople()).people] == ["sim-01"]
    assert client.read(None).journal_id != before.journal_id
    # The file that came after the backup is run again, and no other.
    assert station.wait_for(2)[1].seq > before.head
    until(lambda: not client.status().sources[0].waiting)
    assert [(r.source, r.faces[0].identity.person) for r in results_of(client)] == [
        ("a.wrl", "sim-01"),
        ("later.wrl", None),
    ]
    assert station.traces_of("sim-02", "sim-03") == []


def test_a_version_1_backup_still_restores(start, tmp_path):
    backup.restore(StateFolder(tmp_path / "state"), VERSION_1)
    station = start()
    first, second = results_of(station.client)
    assert (first.source, first.faces[0].identity.person, second.error) == ("first.wrl", "sim-01", "no luck")
    assert station.show(laser_scan(1, take=1)).seq > second.seq


def rewritten(changes):
    out = io.BytesIO()
    with tarfile.open(VERSION_1) as source, tarfile.open(fileobj=out, mode="w") as target:
        for member in source:
            data = changes.get(member.name, lambda data: data)(source.extractfile(member).read())
            member.size = len(data)
            target.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a backup"),
        (lambda: rewritten({})[:60_000], "cut short"),
        (lambda: rewritten({"manifest.json": lambda _: b'{"format": 3}'}), "newer nasion"),
        (lambda: rewritten({"journal.sqlite": lambda data: data[:4096] + b"\xff" * (len(data) - 4096)}), "bad.tar"),
    ],
)
def test_a_bad_backup_changes_nothing(tmp_path, content, cause):
    state = StateFolder(tmp_path / "state")
    backup.restore(state, VERSION_1)
    stored = {path: path.read_bytes() for path in state.path.rglob("*") if path.is_file()}
    (tmp_path / "bad.tar").write_bytes(content())
    with pytest.raises(NasionError, match=cause):
        backup.restore(state, tmp_path / "bad.tar")
    assert {path: path.read_bytes() for path in state.path.rglob("*") if path.is_file()} == stored


def test_the_erase_command_at_a_stopped_station(tmp_path):
    backup.restore(StateFolder(tmp_path), VERSION_1)
    assert "Erased 0" in nasion("erase", "--until", "2001-01-01", "--state", tmp_path).stdout
    assert "Erased 1" in nasion("erase", "1", "--state", tmp_path).stdout
    assert [row["seq"] for row in nasion("tail", "--no-follow", "--json", "--state", tmp_path).rows] == [2]
