from dataclasses import replace

import pytest

from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Fault, Quality
from nasion.pipeline.gallery.enrolment import Enroller, EnrolmentRefusedError, enrol
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier

POOR = Quality(0.4, ["move closer"])
IMPLAUSIBLE = Quality(1.0, [], Fault("distorted", "check the camera file"))


@pytest.fixture
def people(gallery, face_of):
    return {person: enrol(gallery, f"sim-{person:02}", [face_of(person)]).person_id for person in (1, 2, 3)}


def failed_gates(*arguments, **options):
    with pytest.raises(EnrolmentRefusedError) as refusal:
        enrol(*arguments, **options)
    return [gate.gate for gate in refusal.value.gates]


def test_each_gate_says_why_and_stores_nothing(gallery, people, face_of):
    number = gallery.number
    for name, faces, why in [
        ("sim-04", [], "no face"),
        ("sim-04", [face_of(4), face_of(5)], "2 faces"),
        ("sim-04", [replace(face_of(4), quality=POOR)], "too poor.*move closer"),
        ("sim-04", [replace(face_of(4), quality=IMPLAUSIBLE)], "camera file"),
        ("sim-04", [face_of(1, 1)], 'already enrolled as "sim-01"'),
        ("sim-02", [face_of(1, 1)], 'already enrolled as "sim-01"'),
        ("sim-02", [face_of(4)], 'unlike the one enrolled as "sim-02"'),
    ]:
        with pytest.raises(NasionError, match=why):
            enrol(gallery, name, faces)
    assert gallery.number == number


def test_every_failed_gate_is_reported_and_only_the_named_ones_are_overridden(gallery, people, face_of):
    faces = [replace(face_of(1, 1), quality=POOR), face_of(5)]
    gates = ["several_faces", "poor_scan", "someone_else", "unlike_person"]
    assert failed_gates(gallery, "sim-02", faces) == gates
    for kept in gates:
        assert failed_gates(gallery, "sim-02", faces, override=set(gates) - {kept}) == gates
    assert enrol(gallery, "sim-02", faces, override=gates).overridden == gates
    assert enrol(gallery, "sim-03", faces, force=True).overridden == gates


@pytest.mark.parametrize("method", ["default", "conde"])
def test_a_strangers_sample_is_marked_and_neither_costs_nor_lends_the_name(gallery, people, face_of, method):
    before = Identifier(gallery.snapshot(method)).identify(face_of(2, 1))
    added = enrol(gallery, "sim-02", [face_of(9)], force=True)
    assert added.unlike_samples == [added.sample_id]
    identifier = Identifier(gallery.snapshot(method))
    assert identifier.identify(face_of(2, 1)) == before
    assert identifier.identify(face_of(9, 1)).decision != "match"


def test_a_wrong_first_sample_is_outvoted(gallery, face_of):
    first = enrol(gallery, "sim-01", [face_of(9)])
    enrol(gallery, "sim-01", [face_of(1)], force=True)
    assert enrol(gallery, "sim-01", [face_of(1, 1)], force=True).unlike_samples == [first.sample_id]
    assert Identifier(gallery.snapshot()).identify(face_of(1, 2)).person_id == first.person_id


def test_a_sample_added_by_id_follows_a_rename(gallery, people, face_of):
    gallery.rename(people[1], "sim-11")
    added = enrol(gallery, None, [face_of(1, 1)], person_id=people[1])
    assert (added.person, added.samples, len(gallery.names())) == ("sim-11", 2, 3)
    gallery.forget(people[1])
    with pytest.raises(NasionError, match="nobody is enrolled"):
        enrol(gallery, None, [face_of(1, 2)], person_id=people[1])


def test_a_further_scan_is_added_and_a_repeated_one_is_not(gallery, people, face_of):
    first, again = (enrol(gallery, "SIM-01", [face_of(1, 1)]) for _ in range(2))
    assert (first.person, first.person_id, first.samples, first.added) == ("sim-01", people[1], 2, True)
    assert (again.sample_id, again.samples, again.added) == (first.sample_id, 2, False)


def test_a_run_of_enrolments_knows_its_own_and_those_of_others(gallery, face_of):
    enroller = Enroller(gallery)
    enroller.enrol("sim-01", [face_of(1)])
    with pytest.raises(NasionError, match="sim-01"):
        enroller.enrol("sim-03", [face_of(1, 1)])
    with Gallery(gallery.folder) as other:
        enrol(other, "sim-02", [face_of(2)])
    with pytest.raises(NasionError, match="sim-02"):
        enroller.enrol("sim-03", [face_of(2, 1)])
