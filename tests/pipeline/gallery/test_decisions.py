from dataclasses import replace

import msgspec
import numpy as np
import pytest

from nasion.pipeline.face import Fault, Quality
from nasion.pipeline.gallery.enrolment import enrol
from nasion.pipeline.gallery.identifier import Identifier


@pytest.fixture
def people(gallery, face_of):
    return {person: enrol(gallery, f"sim-{person:02}", [face_of(person)]).person_id for person in (1, 2, 3)}


@pytest.mark.parametrize("method", ["default", "conde"])
def test_one_enrolment_names_its_person_by_every_method_and_no_stranger(gallery, people, face_of, method):
    identifier = Identifier(gallery.snapshot(method))
    known, stranger = identifier.identify(face_of(2, 1)), identifier.identify(face_of(9))
    assert (known.decision, known.person_id) == ("match", people[2])
    assert (stranger.decision, stranger.person_id, len(stranger.candidates)) == ("unknown", None, 3)


def test_with_nobody_enrolled_a_face_is_unknown(gallery, face_of):
    identity = Identifier(gallery.snapshot()).identify(face_of(1))
    assert (identity.decision, identity.candidates) == ("unknown", [])


def test_a_poor_scan_is_undecided_even_if_it_scores_well(gallery, people, face_of):
    identity = Identifier(gallery.snapshot()).identify(replace(face_of(1), quality=Quality(0.2, [])))
    assert (identity.decision, identity.person_id) == ("undecided", None)
    assert identity.candidates[0].person_id == people[1]


def test_a_scrap_of_a_face_is_undecided_rather_than_unknown(gallery, people, face_of):
    whole = face_of(9).surface
    depth = whole.depth_mm.copy()
    depth[depth > 0] *= np.linalg.norm(whole.points(), axis=1) < 12
    identifier = Identifier(gallery.snapshot())
    assert (
        identifier.decide(identifier.verifier.template(replace(whole, depth_mm=depth)), Quality(0.9, [])).decision
        == "undecided"
    )


def test_a_larger_gallery_raises_the_threshold_and_leaves_scores_alone(gallery, face_of):
    enrol(gallery, "sim-01", [face_of(1)])
    alone = Identifier(gallery.snapshot()).identify(face_of(1, 1))
    enrol(gallery, "sim-02", [face_of(2)])
    among = Identifier(gallery.snapshot()).identify(face_of(1, 1))
    assert among.threshold > alone.threshold
    assert among.candidates[0].score == pytest.approx(alone.candidates[0].score, abs=1e-3)


def test_two_people_who_match_equally_are_undecided_but_each_passes_a_check(gallery, people, face_of):
    twin = enrol(gallery, "sim-twin", [face_of(1)], force=True).person_id
    identifier = Identifier(gallery.snapshot())
    assert identifier.identify(face_of(1, 1), top=1).decision == "undecided"
    assert identifier.identify(face_of(1, 1), expected=twin).person_id == twin


def test_a_check_never_names_anyone_but_the_expected_person(gallery, people, face_of):
    identifier = Identifier(gallery.snapshot())
    identity = identifier.identify(face_of(1, 1), expected=people[2])
    assert (identity.decision, [c.person_id for c in identity.candidates]) == ("unknown", [people[2]])
    assert identifier.identify(face_of(1, 1), expected="forgotten").decision == "unknown"


def test_a_result_in_flight_loses_whoever_was_forgotten(gallery, people, face_of):
    identity = Identifier(gallery.snapshot()).identify(face_of(1, 1))
    assert identity.named(gallery.names()).person == "sim-01"
    gallery.forget(people[1])
    after = identity.named(gallery.names())
    assert after.decision == "unknown"
    assert people[1].encode() not in msgspec.json.encode(after)


def test_an_implausible_face_is_undecided_with_the_cause(gallery, people, face_of):
    face = replace(face_of(1, 1), quality=Quality(1.0, [], Fault("too_large", "check the camera file")))
    identity = Identifier(gallery.snapshot()).identify(face)
    assert (identity.decision, identity.reason, identity.evidence) == ("undecided", "check the camera file", ["shape"])


def test_templates_in_memory_decide_as_a_gallery_does(gallery, people, face_of, verifier):
    templates = {people[person]: [verifier.template(gallery.surface(person))] for person in people}
    in_memory = Identifier.of_templates(verifier, templates)
    assert in_memory.identify(face_of(2, 1)) == Identifier(gallery.snapshot()).identify(face_of(2, 1))
