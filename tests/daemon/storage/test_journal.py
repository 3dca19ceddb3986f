import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from nasion.daemon.maintenance import erasure
from nasion.daemon.protocol.events import Entered, Methods, Result
from nasion.daemon.protocol.requests import Erase, History
from nasion.daemon.storage.journal import Journal, frame_digest
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Pose, Quality
from nasion.pipeline.report import Candidate, FaceReport, Identity


def result(source_id="a", *who, error=None, source=""):
    identities = [Identity(decision="match" if one else "unknown", person_id=one) for one in who]
    faces = [FaceReport(1.0, {}, Pose(0, 0, 0), Quality(1, []), ((0, 0, 0), (1, 1, 1)), one) for one in identities]
    return Result(source, error, faces, source_id, "frame", "live", Methods(), 0.0, 0.0, 0.0)


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.sqlite") as opened:
        yield opened


def test_numbers_and_the_ledger_outlive_retention_and_a_restart(journal):
    journal.append([result() for _ in range(5)], [(frame_digest("a", "old"), "done")])
    assert journal.expire(before_time=0, keep=2, limit=100) == 3
    assert ([event.seq for event in journal.read(0, 10)], journal.oldest) == ([4, 5], 4)
    assert journal.expire(before_time=1e12, keep=100, limit=100) == 2
    with Journal(journal.file) as again:
        again.append([newest := result()])
        assert (newest.seq, again.oldest, again.journal_id) == (6, 6, journal.journal_id)
        assert (again.outcome_of(frame_digest("a", "old")), again.outcome_of(frame_digest("b", "old"))) == (
            "done",
            None,
        )


people = st.sampled_from([None, "p", "q"])


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.lists(people, max_size=3), st.booleans()), max_size=12),
    people,
    st.sampled_from([None, "a"]),
    st.sampled_from([None, "match", "unknown", "no_face", "rejected"]),
)
def test_history_gives_what_a_plain_filter_would(tmp_path_factory, rows, person_id, source_id, decision):
    def fits(row):
        marks = [("match" if one else "unknown", one) for one in row[1]] or [
            ("rejected" if row[2] else "no_face", None)
        ]
        return source_id in (None, row[0]) and any(decision in (None, d) and person_id in (None, p) for d, p in marks)

    with Journal(tmp_path_factory.mktemp("history") / "journal.sqlite") as journal:
        results = [result(source, *who, error="cut" if bad and not who else None) for source, who, bad in rows]
        journal.append([*results, Entered("a", 1, "live", 0.0, "p")])
        found, before = [], None
        while page := journal.history(History(before, 2, person_id, source_id, decision)):
            found, before = found + [event.seq for event in page], page[-1].seq
    assert found == [seq for seq, row in enumerate(rows, 1) if fits(row)][::-1]


def test_history_and_erasure_by_time(journal, tmp_path):
    results = [result(source=f"secret-{number}.wrl") for number in range(4)]
    for one in results:
        journal.append([one])
    span = {"since": results[1].time, "until": results[2].time}
    assert [event.seq for event in journal.history(History(**span))] == [3, 2]
    record = erasure.erase(StateFolder(tmp_path), journal, Erase(**span, by="me"))
    erasure.wipe_if_due(journal)
    assert (record.first, record.last, record.count) == (2, 3, 2)
    assert [event.seq for event in journal.read(0, 10)] == [1, 4, 5]
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [f"secret-{number}".encode() in stored for number in range(4)] == [True, False, False, True]


def test_a_forgotten_name_leaves_the_file_names_that_spell_it(journal):
    spelled = ["Ana María/1.wrl", "ANA_MARI\u0301A2.wrl", "2027-anamaría.ply", "p1_a.wrl"]
    spelled += ["ana_maria.wrl", "María, Ana.wrl", "mueller.obj", "muller.obj"]
    others = ["Ana Maríana.wrl", "diana maría.wrl", "p10.wrl", "top1.wrl", "take_01/sim-02.wrl"]
    journal.append([result(source=source) for source in spelled + others])
    for name in "Ana María", "P1", "Müller", "sim-01", "?":
        erasure.blank_file_names(journal, name)
    assert [event.source for event in journal.read(0, 20)] == [""] * len(spelled) + others


def test_a_forgotten_candidate_is_scrubbed_in_turns_that_survive_a_restart(journal, tmp_path):
    near = result("a", None, source="stranger.wrl")
    candidates = [Candidate(person_id=one, score=1.0) for one in ("gone", "stays")]
    near.faces = [replace(near.faces[0], identity=Identity(decision="unknown", candidates=candidates))]
    journal.append([replace(near) for _ in range(2500)], notes={"scrubbing": {"gone": 2500}})
    with pytest.raises(ZeroDivisionError):
        erasure.scrub_candidates(journal, progress=lambda: 1 / 0)
    assert 0 < len(journal.mentioning("gone", 1, 2500)) < 2500
    with Journal(journal.file) as again:
        erasure.scrub_candidates(again)
        erasure.wipe_if_due(again)
        assert len(again.mentioning("stays", 1, 2500)) == len(again.sources(0, 9999)) == 2500
    assert b"gone" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_numbers_that_a_power_cut_may_have_lost_are_not_used_again(journal, monkeypatch):
    journal.append([result()], synced=False)
    with Journal(journal.file) as after_a_kill:
        assert after_a_kill.head == 1
    monkeypatch.setattr("nasion.daemon.storage.journal.boot_id", lambda: "another start")
    for _ in range(2):
        with Journal(journal.file) as after_a_power_cut:
            assert after_a_power_cut.head == 10_001


def test_erasing_needs_a_bound(journal, tmp_path):
    with pytest.raises(NasionError, match="say what to erase"):
        erasure.erase(StateFolder(tmp_path), journal, Erase())


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer")) as db:
        db.execute("PRAGMA user_version = 3")
    (tmp_path / "foreign").write_bytes(b"not a database, and long enough to be looked at" * 99)
    for name, cause in ("newer", "newer nasion"), ("foreign", "not a database"):
        with pytest.raises(NasionError, match=cause):
            Journal(tmp_path / name)
