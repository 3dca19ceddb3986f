import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.pipeline.calibration import Calibration, shipped_model_id
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Quality
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.reference_cache import References, edited
from nasion.pipeline.gallery.surface_codec import encode_surface
from tests.support.stored import noise


def by_person(snapshot):
    return {person: row.tobytes() for person, row in zip(snapshot.person_ids, snapshot.references, strict=True)}


def test_spellings_of_one_name_are_one_person(gallery):
    person, first = gallery.add("Sim é", noise(1), 0.9)
    assert gallery.add(" sim  E\u0301", noise(2), 0.8)[0] == person
    assert gallery.add("Sim é", noise(1), 0.9) == (person, first)
    assert [(p.name, len(p.samples)) for p in gallery.people()] == [("Sim é", 2)]


def test_ids_are_never_reused(gallery):
    person, sample = gallery.add("sim-01", noise(1), 0.9)
    gallery.forget(person)
    again, later_sample = gallery.add("sim-01", noise(1), 0.9)
    assert again != person
    assert later_sample > sample


def test_a_rename_cannot_merge_two_people(gallery):
    person, _ = gallery.add("sim-01", noise(1), 0.9)
    gallery.add("sim-02", noise(2), 0.9)
    with pytest.raises(NasionError, match="someone else"):
        gallery.rename(person, "SIM-02")
    gallery.rename(person, "SIM-01'; DROP TABLE people; --")
    assert gallery.names()[person] == "SIM-01'; DROP TABLE people; --"


def test_the_last_sample_stays(gallery):
    _, sample = gallery.add("sim-01", noise(1), 0.9)
    with pytest.raises(NasionError, match="only one"):
        gallery.remove_sample(sample)
    with pytest.raises(NasionError, match="no sample"):
        gallery.remove_sample(10**30)


def test_forget_leaves_no_byte_of_a_person_who_was_renamed_and_moved_between_pages(gallery):
    with gallery.transaction(write=True):
        numbers = np.random.default_rng(0).permutation(400).tolist()
        people = {n: gallery.add(f"first-{n:03}-name", noise(n), 0.9, f"file-{n:03}.wrl")[0] for n in numbers}
        for number, person in people.items():
            gallery.rename(person, f"second-{number:03}-name")
    for number in numbers[:12]:
        gallery.forget(people[number])
    stored = b"".join(file.read_bytes() for file in gallery.folder.iterdir())
    for number in numbers[:13]:
        traces = f"second-{number:03}".encode(), f"file-{number:03}".encode(), encode_surface(noise(number))[-40:]
        assert [trace in stored for trace in traces] == [number == numbers[12]] * 3
        assert (f"first-{number:03}".encode() in stored) == (number == numbers[12])
    assert [change.kind for change in gallery.changes() if change.person_id == people[numbers[0]]] == ["forgotten"]


def test_forget_erases_the_templates_of_every_method(gallery, face_of):
    person, _ = gallery.add("sim-01", face_of(1).surface, 0.9)
    references = [gallery.snapshot(method).references[0].tobytes() for method in ("default", "conde")]
    pieces = [reference[at : at + 32] for reference in references for at in range(0, len(reference) - 32, 200)]
    pieces = [piece for piece in pieces if len(set(piece)) > 12]
    assert any(piece in gallery.file.read_bytes() for piece in pieces)
    gallery.forget(person)
    assert not any(piece in gallery.file.read_bytes() for piece in pieces)


def test_forget_blanks_the_file_names_of_others_that_spell_the_name(gallery):
    gone, _ = gallery.add("Sim Søł", noise(1), 0.9)
    stays, _ = gallery.add("sim-02", noise(2), 0.9, "sim_sol and sim-02.wrl")
    gallery.add_sample(stays, noise(3), 0.9, "sim solo.wrl")
    gallery.forget(gone)
    assert [sample.origin for sample in gallery.samples(stays)] == ["", "sim solo.wrl"]
    assert b"sim_sol" not in gallery.file.read_bytes()


def test_changes_say_who_did_what_and_are_seen_by_other_connections(gallery):
    with Gallery(gallery.folder) as other:
        person, _ = other.add("sim-01", noise(1), 0.9, by="desk")
        seen = gallery.number
        other.rename(person, "sim-02", by="office")
    assert [(c.kind, c.person_id, c.by) for c in gallery.changes(seen)] == [("renamed", person, "office")]
    assert gallery.number > seen > 0


def test_a_failed_edit_changes_nothing(gallery):
    with pytest.raises(NasionError), gallery.transaction(write=True):
        gallery.add("sim-01", noise(1), 0.9)
        gallery.find("sim-02")
    assert (gallery.names(), gallery.number) == ({}, 0)


@pytest.mark.parametrize("reuse", [False, True])
def test_following_each_edit_gives_what_a_fresh_reading_does(gallery, face_of, reuse):
    edits = [
        lambda: gallery.add("sim-01", face_of(1).surface, 0.9),
        lambda: gallery.add("sim-02", face_of(2).surface, 0.9),
        lambda: gallery.add("sim-01", face_of(1, 1).surface, 0.9),
        lambda: gallery.rename(gallery.find("sim-02"), "sim-22"),
        lambda: gallery.remove_sample(1),
        lambda: gallery.forget(gallery.find("sim-01")),
        lambda: gallery.forget(gallery.find("sim-22")),
    ]
    snapshot, names = gallery.snapshot(), {}
    for edit in edits:
        earlier, as_it_was = snapshot, by_person(snapshot)
        edit()
        snapshot = gallery.snapshot(earlier=earlier, reuse=reuse)
        gallery.update_names(names, earlier.number)
        assert by_person(snapshot) == by_person(gallery.snapshot())
        assert set(snapshot.person_ids) == set(names) and names == gallery.names()
        if not reuse:
            assert by_person(earlier) == as_it_was
        elif earlier.person_ids and snapshot.person_ids:
            assert np.shares_memory(snapshot.references, earlier.references)


@given(st.lists(st.dictionaries(st.sampled_from("abcdefgh"), st.none() | st.integers(1, 99)), max_size=6))
def test_references_that_are_edited_in_place_stay_with_their_people(batches):
    references, expected = References([], np.empty((0, 0), "f4")), {}
    for batch in batches:
        references = edited(references, {who: n and np.full(3, n, "f4") for who, n in batch.items()}, in_place=True)
        expected = {who: n for who, n in (expected | batch).items() if n}
        assert {who: row[0] for who, row in zip(*references, strict=True)} == expected


def test_the_log_tells_enrolments_apart_and_is_paged(gallery):
    person, first = gallery.add("sim-01", noise(1), 0.9)
    gallery.add("sim-02", noise(2), 0.9)
    gallery.rename(person, "sim-11")
    second = gallery.add_sample(person, noise(3), 0.2, overridden=["poor_scan", "unlike_person"])
    gallery.set_calibration("default", None)
    forced, renamed = gallery.log(limit=2)
    assert (forced.sample_id, forced.new_person, forced.overridden) == (second, False, ["poor_scan", "unlike_person"])
    assert renamed.old_name == "sim-01"
    assert [(c.sample_id, c.new_person) for c in gallery.log(renamed.number, person_id=person)] == [(first, True)]


def test_a_sample_that_is_unlike_the_others_is_marked_and_not_used(gallery, face_of):
    person, first = gallery.add("sim-01", face_of(1).surface, 0.9)
    alone = by_person(gallery.snapshot())
    gallery.add_sample(person, face_of(2).surface, 0.9)
    assert by_person(gallery.snapshot()) == alone
    assert [sample.unlike for sample in gallery.samples(person)] == [False, True]
    gallery.remove_sample(first)
    assert by_person(gallery.snapshot()) != alone
    assert [sample.unlike for sample in gallery.samples(person)] == [False]


def test_an_earlier_snapshot_is_not_trusted_after_a_restore(gallery, face_of, tmp_path):
    person, _ = gallery.add("sim-01", face_of(1).surface, 0.9)
    gallery.backup(tmp_path / "copy" / "gallery.sqlite")
    gallery.add("sim-02", face_of(2).surface, 0.9)
    with Gallery(tmp_path / "copy") as restored:
        assert restored.snapshot(earlier=gallery.snapshot()).person_ids == [person]


def test_another_model_recomputes_templates_from_the_surfaces(gallery, face_of):
    gallery.add("sim-01", face_of(1).surface, 0.9)
    expected = gallery.snapshot().references
    with gallery.transaction(write=True) as db:
        for table in "templates", "person_references":
            db.execute(f"UPDATE {table} SET model_id = 'older', vector = zeroblob(12)")
    assert np.array_equal(gallery.snapshot().references, expected)


def test_a_calibration_changes_the_model_id_unless_it_is_for_another_model(gallery):
    shipped = gallery.snapshot()
    gallery.set_calibration("default", Calibration(shipped_model_id("default"), {}, [0.01], [2.0]))
    assert gallery.snapshot().model_id != shipped.model_id
    gallery.set_calibration("default", Calibration("older", {"mean": np.zeros(3)}))
    assert gallery.snapshot().model_id == shipped.model_id


def test_a_newer_or_damaged_gallery_is_refused_and_left_alone(gallery):
    with closing(sqlite3.connect(gallery.file)) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(NasionError, match="newer nasion"):
        Gallery(gallery.folder)
    gallery.file.write_bytes(b"notes" * 200)
    with pytest.raises(NasionError, match=r"gallery\.sqlite cannot be used"):
        Gallery(gallery.folder)
    assert gallery.file.read_bytes() == b"notes" * 200


def test_a_version_1_gallery_opens_and_names_its_person(request, tmp_path):
    shutil.copy(request.path.with_name("gallery-version-1.sqlite"), tmp_path / "gallery.sqlite")
    with Gallery(tmp_path) as old:
        assert [(p.name, len(p.samples)) for p in old.people()] == [("sim-01", 2), ("sim-02", 1)]
        assert old.calibrations()["default"].shifts == [0.5]
        identifier = Identifier(old.snapshot())
        identity = identifier.decide(identifier.verifier.template(old.surface(1)), Quality(0.9, [])).named(old.names())
    assert identity.person == "sim-01"


def test_the_files_are_private(gallery):
    assert (gallery.folder.stat().st_mode & 0o777, gallery.file.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_writes_in_a_service_folder_belongs_to_the_service(tmp_path):
    os.chown(tmp_path, 54321, 54322)
    with Gallery(tmp_path / "state" / "gallery") as gallery, gallery.transaction(write=True):
        gallery.add("sim-01", noise(1), 0.9)
        made = list(tmp_path.rglob("*"))
        assert any(path.name.endswith("-journal") for path in made)
        assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(54321, 54322)}
