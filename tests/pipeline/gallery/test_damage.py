import numpy as np
import pytest

from nasion.pipeline.calibration import Calibration, shipped_model_id
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.surface_codec import encode_surface
from nasion.pipeline.support.storage import DamageError
from tests.support.commands import nasion_in_process
from tests.support.stored import flip_bit, run_sql


def reopened(gallery):
    """A connection that has none of the file's pages in its cache."""
    return Gallery(gallery.folder)


@pytest.mark.parametrize("tables", [["person_references"], ["templates", "person_references"]])
def test_a_flipped_bit_in_a_cached_vector_has_it_computed_again(gallery, face_of, tables):
    gallery.add("sim-01", face_of(1).surface, 0.9)
    sound = gallery.snapshot().references
    for table in tables:
        ((vector,),) = gallery.rows(f"SELECT vector FROM {table}")
        run_sql(gallery.file, f"UPDATE {table} SET vector = ?", vector[:-1] + bytes([vector[-1] ^ 0x20]))
    with reopened(gallery) as again:
        assert np.array_equal(again.snapshot().references, sound)
        assert again.damage() == []


def test_a_reference_that_damage_gives_to_somebody_else_is_not_used(gallery, face_of):
    people = [gallery.add(f"sim-0{number}", face_of(number).surface, 0.9)[0] for number in (1, 2)]
    gallery.snapshot()
    run_sql(gallery.file, "DELETE FROM person_references WHERE person_id = ?", people[1])
    run_sql(gallery.file, "UPDATE person_references SET person_id = ?", people[1])
    assert Identifier(gallery.snapshot()).identify(face_of(1, 1)).person_id == people[0]


def test_a_damaged_sample_is_reported_and_never_matched_until_it_is_enrolled_again(gallery, face_of):
    person, sample = gallery.add("sim-01", face_of(1).surface, 0.9)
    identifier = Identifier(gallery.snapshot())
    flip_bit(gallery.file, encode_surface(face_of(1).surface)[-24:-8])
    with reopened(gallery) as again:
        with pytest.raises(DamageError, match=f"sample {sample} is damaged"):
            again.surface(sample)
        assert again.snapshot().person_ids == []
        assert [one.damaged for one in again.samples(person)] == [True]
        assert f"sample {sample} is damaged" in again.damage()[0]
        assert identifier.refreshed(again).identify(face_of(1, 1)).candidates == []
        assert again.sample_with(person, face_of(1).surface) is None

        assert again.add("sim-01", face_of(1).surface, 0.9) == (person, sample)
        assert again.damage() == []
        assert identifier.refreshed(again).identify(face_of(1, 1)).person_id == person


def test_describing_finds_a_damaged_sample_and_uses_the_others(gallery, face_of):
    person, _ = gallery.add("sim-01", face_of(1).surface, 0.9)
    gallery.add_sample(person, face_of(1, 2).surface, 0.9)
    flip_bit(gallery.file, encode_surface(face_of(1).surface)[-24:-8])
    with reopened(gallery) as again:
        assert Identifier(again.snapshot()).identify(face_of(1, 1)).person_id == person
        assert [one.damaged for one in again.samples(person)] == [True, False]


def test_a_damaged_calibration_is_reported_and_not_used(gallery):
    shipped = gallery.snapshot().model_id
    gallery.set_calibration("default", Calibration(shipped_model_id("default"), {}, [0.01], [-2.5]))
    flip_bit(gallery.file, np.array(-2.5, ">f8").tobytes())
    with reopened(gallery) as again:
        assert again.snapshot().model_id == shipped
        assert "calibration is damaged" in again.damage()[0]
        again.set_calibration("default", None)
        assert again.damage() == []


def test_a_gallery_that_was_cut_to_nothing_does_not_start_as_new(gallery):
    gallery.file.write_bytes(b"")
    with pytest.raises(DamageError, match="cut to 0 bytes"):
        reopened(gallery)


def test_a_command_matches_no_damaged_sample_however_large_the_gallery(gallery, face_of, scan_file, monkeypatch):
    monkeypatch.setattr("nasion.pipeline.gallery.matching_data._SAMPLES_CHECKED_ON_OPENING", 1)
    for number in 2, 1:
        gallery.add(f"sim-0{number}", face_of(number).surface, 0.9)
    words = "verify", "sim-01", scan_file(gallery.folder.parent / "scan.wrl", 1, take=1), "--gallery", gallery.folder
    nasion_in_process(*words)
    flip_bit(gallery.file, encode_surface(face_of(1).surface)[-24:-8])
    assert "sample 2 is damaged" in nasion_in_process(*words, status=1).stderr
