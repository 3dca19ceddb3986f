import json
import sqlite3

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.daemon.protocol.events import Check, Entered, Left, Visit
from nasion.daemon.protocol.requests import History
from nasion.daemon.protocol.sittings import SittingCheck
from nasion.daemon.storage.journal import DAMAGED, Journal, frame_digest
from nasion.daemon.storage.station_state import StreamState
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.storage import StorageError
from tests.support.stored import result, run_sql, unpack_station_version_1


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.sqlite") as opened:
        yield opened


def seqs(events):
    return [event.seq for event in events]


def test_numbers_and_the_ledger_outlive_retention_and_a_restart(journal):
    old = result()
    journal.append([result(), old], [(frame_digest("a", old.frame_id), "done")])
    journal.expire([1, 2], oldest=3)
    with Journal(journal.file) as again:
        again.append([newest := result()])
        assert (newest.seq, again.oldest, again.journal_id) == (3, 3, journal.journal_id)
        assert (again.outcome_of(frame_digest("a", old.frame_id)), again.seq_of("a", old.frame_id)) == ("done", 2)
        assert again.outcome_of(frame_digest("b", old.frame_id)) is None


def test_the_state_commits_with_the_events_or_not_at_all(journal):
    journal.state.streams["camera"] = StreamState("session", 7)
    journal.note(wipe_due=False)
    with pytest.raises(StorageError):
        journal.append([result()], [(b"digest", object())])
    assert journal.state_changed and journal.head == 0
    with Journal(journal.file) as other:
        assert other.state.streams == {}
    journal.append([result()])
    assert not journal.state_changed
    with Journal(journal.file) as other:
        assert (other.state, other.head) == (journal.state, 1)


people = st.sampled_from([None, "p", "q"])
rows = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["scan", "frame", "visit"]),
        "source_id": st.sampled_from("ab"),
        "who": st.lists(people, max_size=2),
        "passed": st.sampled_from([None, None, True, False]),
        "replaces": st.booleans(),
        "captured_at": st.sampled_from([10.0, 20.0, 30.0]),
    }
)
filters = st.builds(
    History,
    limit=st.just(2),
    person_id=people,
    source_id=st.sampled_from([None, "a"]),
    decision=st.sampled_from([None, None, "match", "unknown", "no_face", "check_passed", "check_failed"]),
    show=st.sampled_from(["results", "overview", "visits"]),
    hide_replaced=st.booleans(),
)


def event_of(seq, kind, source_id, who, passed, replaces, captured_at):
    if kind == "visit":
        return Left(source_id, 1, "live", captured_at, who[0] if who else None, visit=Visit(0.0, 1.0, 1))
    details = {"expected": None if passed is None else Check("p", passed), "replaces": seq - 1 if replaces else None}
    return result("", *who, source_id=source_id, captured_at=captured_at, stream=kind == "frame", **details)


def passes(event, wanted, replaced):
    if isinstance(event, Left):
        outcomes = [("match" if event.person_id else "unknown", event.person_id)]
        shown = wanted.show != "results"
    else:
        outcomes = [(face.identity.decision, face.identity.person_id) for face in event.faces] or [("no_face", None)]
        if event.expected and (wanted.decision or (wanted.show != "results" and not event.expected.passed)):
            outcomes.append(("check_passed" if event.expected.passed else "check_failed", "p"))
        is_scan = not event.stream or event.expected
        shown = wanted.show == "results" or (wanted.show == "overview" and is_scan)
        shown = shown and not (wanted.hide_replaced and is_scan and event.seq in replaced)
    fits = any(wanted.decision in (None, decision) and wanted.person_id in (None, who) for decision, who in outcomes)
    return shown and fits and wanted.source_id in (None, event.source_id)


@given(st.lists(rows, min_size=8, max_size=24), st.lists(filters, min_size=10, max_size=10))
def test_history_and_its_count_give_what_a_plain_filter_would(tmp_path_factory, rows, searches):
    events = [event_of(seq, **row) for seq, row in enumerate(rows, 1)]
    replaced = {getattr(event, "replaces", None) for event in events}
    with Journal(tmp_path_factory.mktemp("history") / "journal.sqlite") as journal:
        journal.append([*events, Entered("a", 1, "live", 0.0, "p")])
        assert journal.source_ids() == sorted({"a", *(event.source_id for event in events)})
        for wanted in searches:
            expected = [event.seq for event in reversed(events) if passes(event, wanted, replaced)]
            found = []
            while page := journal.history(wanted):
                found += seqs(page)
                wanted.before = page[-1].seq
            assert (found, journal.count(wanted)) == (expected, len(expected))


@pytest.mark.parametrize("show", ["results", "overview"])
def test_history_by_the_journals_time_and_by_capture_time(journal, show):
    results = [result(captured_at=at) for at in (40.0, 20.0, 10.0, 30.0)]
    for one in results:
        journal.append([one])
    assert seqs(journal.history(History(since=results[1].time, until=results[2].time, show=show))) == [3, 2]
    assert seqs(journal.history(History(since=15, until=35, by_capture_time=True, show=show))) == [4, 2]
    assert journal.history(History(since=50, by_capture_time=True, show=show)) == []


@pytest.mark.parametrize("body", [b"\xff\x00junk", b'{"type":"resulT"}', "text", 7])
def test_a_row_that_cannot_be_decoded_is_read_as_a_rejection_that_says_so(journal, body):
    journal.append([result("a"), result("b"), result("c")])
    run_sql(journal.file, "UPDATE events SET body = ? WHERE seq = 2", body)
    assert [(event.seq, event.error) for event in journal.read(0, 9)] == [(1, None), (2, DAMAGED), (3, None)]
    assert journal.damaged == {2}


def test_wiping_leaves_no_copy_of_rows_that_moved_between_pages(journal, monkeypatch):
    monkeypatch.setattr("nasion.daemon.storage.journal._PAGES_PER_WIPE", 256)
    results = [result(f"secret-{number:04}." + "x" * (number * 37 % 300)) for number in range(6000)]
    journal.append(results)
    for step in 2, 3, 5:
        journal.remove([one for one in journal.read(0, 9999) if one.seq % step == 0])
    journal.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    kept = {one.source[7:11] for one in journal.read(0, 9999)}

    def stored():
        data = b"".join(path.read_bytes() for path in journal.file.parent.iterdir())
        return {piece[:4].decode() for piece in data.split(b"secret-")[1:] if piece[:4].isdigit()}

    assert stored() > kept
    for _ in journal.wipe():
        journal.append([result("later")])
    journal.append([result("later") for _ in range(100)])
    journal.checkpoint()
    assert stored() == kept
    assert not journal.bookkeeping.wipe_due
    journal.check_structure()


def test_wiping_waits_for_a_reader_of_the_log(journal):
    journal.append([result("secret")])
    reader = sqlite3.connect(journal.file)
    reader.execute("BEGIN").execute("SELECT * FROM events")
    journal.remove(journal.read(0, 1))
    steps = journal.wipe()
    assert next(steps) is False
    reader.close()
    assert all(steps)
    assert not any(b"secret" in path.read_bytes() for path in journal.file.parent.iterdir())


def test_numbers_that_a_power_cut_may_have_lost_are_not_used_again(journal, monkeypatch):
    journal.append([result()], synced=False)
    with Journal(journal.file) as after_a_kill:
        assert after_a_kill.head == 1
    monkeypatch.setattr("nasion.daemon.storage.journal.boot_id", lambda: "another start")
    for _ in range(2):
        with Journal(journal.file) as after_a_power_cut:
            assert after_a_power_cut.head == 10_001


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    run_sql(tmp_path / "newer", "PRAGMA user_version = 3")
    run_sql(tmp_path / "other", "CREATE TABLE recipes (name)")
    (tmp_path / "text").write_bytes(b"not a database, and long enough to be looked at" * 99)
    for name, cause in ("newer", "newer nasion"), ("other", "not a journal"), ("text", "not a database"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(NasionError, match=cause):
            Journal(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def holds(new, old):
    """Whether the new JSON has all that the old has."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return all(holds(*pair) for pair in zip(new, old, strict=True)) if isinstance(old, list) else new == old


def test_a_station_of_format_1_opens_whole(tmp_path):
    station = unpack_station_version_1(tmp_path)
    printed_then = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    assert holds(station.nasion("tail", "--no-follow", "--events", "--json").rows, printed_then)
    with station.opened() as (journal, gallery):
        assert journal.bookkeeping.event_count == len(printed_then)
        assert journal.bookkeeping.copies == ["backup /mnt/safe/backup.tar"]
        state = msgspec.to_builtins(journal.state)
        assert (state["retries"], state["checks"]["bench"]["person_id"]) == ({"bench": 1}, gallery.find("sim-01"))
        assert holds(state["streams"], {"camera": {"number": 4, "tracks_so_far": 1, "open_tracks": [{"number": 1}]}})
        assert seqs(journal.history(History(show="overview"))) == [6, 4, 2, 1]
        assert seqs(journal.history(History(decision="check_failed"))) == [6]
        assert journal.count(History(source_id="camera")) == 4
        assert journal.seq_of("bench", journal.event(2).frame_id) == 2
        assert [(change.kind, change.new_person) for change in gallery.log()] == [
            ("renamed", False),
            ("forgotten", False),
            ("enrolled", True),
            ("enrolled", True),
        ]
        journal.check_structure()
        gallery.check_structure()


def test_wiping_destroys_no_row_on_a_page_whose_header_is_damaged(tmp_path):
    file = tmp_path / "journal.sqlite"
    with Journal(file) as journal:
        journal.append([result(f"scan-{number}") for number in range(3)])
        ((page,),) = journal.rows("SELECT rootpage FROM sqlite_schema WHERE name = 'events'")
    with file.open("r+b") as opened:
        opened.seek((page - 1) * 4096 + 5)
        opened.write((4000).to_bytes(2))
    with Journal(file) as journal:
        list(journal.wipe())
        assert [event.source for event in journal.read(0, 9)] == ["scan-0", "scan-1", "scan-2"]


@pytest.mark.parametrize("note", [b"{\xff", b"7"])
def test_a_damaged_journal_of_format_1_is_refused_by_name_and_can_be_restored_over(tmp_path, note):
    station = unpack_station_version_1(tmp_path)
    run_sql(station.journal, "UPDATE notes SET value = ? WHERE key = 'expectations'", note)
    assert "journal.sqlite cannot be used: it is damaged" in station.nasion("erase", 1, status=2).stderr
    station.nasion("restore", tmp_path / "backup.tar", "--yes")
    assert station.events()


def test_history_files_a_sittings_scan_under_its_verdict_and_a_failed_check_under_both_people(journal):
    journal.append(
        [
            result("", None, expected=Check("a", False, seen_person_id="b"), sitting=SittingCheck("other_person")),
            result("", None, sitting=SittingCheck("other_person")),
            result("", "a", "b", expected=Check("a", False), sitting=SittingCheck("unfit")),
        ]
    )
    assert seqs(journal.history(History(decision="check_failed"))) == [2, 1]
    assert seqs(journal.history(History(decision="undecided"))) == [3]
    for person_id in "ab":
        assert seqs(journal.history(History(person_id=person_id, show="overview"))) == [3, 1]
        assert seqs(journal.history(History(person_id=person_id))) == [3]
