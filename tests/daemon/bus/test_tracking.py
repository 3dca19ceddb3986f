import os
import signal
from functools import cache
from itertools import cycle, islice, permutations
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from benchmarks.rig import colour_frame, enrol_people, journal_of, laser_scan, until
from nasion.daemon.bus.clock import Clock
from nasion.daemon.bus.guided_enrolment import GuidedEnrolments
from nasion.daemon.bus.tracking import Observation, Tracker
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.content import pack, unpack
from nasion.daemon.protocol.enrolment import FollowEnrolment, StartEnrolment
from nasion.daemon.protocol.events import Left, Result
from nasion.daemon.protocol.jobs import StreamHints, TrackedFace
from nasion.daemon.worker import describe_faces
from nasion.drivers.capture import Capture
from nasion.pipeline import Detector
from nasion.pipeline.analysis import Analyser, DescribedFace
from nasion.pipeline.face import Quality
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.methods import template_of
from nasion.pipeline.report import FaceReport


@pytest.fixture(scope="module")
def watching(tmp_path_factory):
    """Plays frames of (time, people) to a new tracker. Gives each frame's tracks and names, and all the events."""
    folder = tmp_path_factory.mktemp("gallery")
    names = {person_id: name for name, person_id in enrol_people(folder, [1, 2]).items()}
    with Gallery(folder) as gallery:
        identifier = Identifier(gallery.snapshot())

    @cache
    def seen(people, take):
        faces = Detector().detect(laser_scan(*people, take=take))
        return [FaceReport.of(face) for face in faces], [identifier.verifier.template(face.surface) for face in faces]

    def play(frames, poor=(), blurred=()):
        tracker, shown, events = Tracker("camera"), [], []
        for number, (at, people) in enumerate(frames):
            faces, templates = seen(people, 1 + number % 2)
            faces = [replace(face, quality=Quality(0.0, [])) for face in faces] if number in poor else faces
            templates = [template * (0.001 if number in blurred else 1) for template in templates]
            faces, news, *_ = tracker.see([*map(Observation, faces, templates)], at, "live", identifier)
            shown.append({face.track: names.get(face.identity.person_id, face.identity.decision) for face in faces})
            events += [(type(event).__name__, event.track, names.get(event.person_id)) for event in news]
        return shown, events

    return play


def test_a_face_keeps_its_track_through_a_short_gap_and_then_leaves(watching):
    shown, events = watching([(0, (1,)), (0.1, (1,)), (0.2, ()), (0.5, (1,)), (1.0, ()), (1.6, ())])
    assert shown == [{1: "sim-01"}, {1: "sim-01"}, {}, {1: "sim-01"}, {}, {}]
    assert events == [("Entered", 1, None), ("Identified", 1, "sim-01"), ("Left", 1, "sim-01")]


def test_whoever_stands_there_next_does_not_inherit_the_name(watching):
    shown, events = watching([(0.03 * n, (1,)) for n in range(12)] + [(0.36, (7,)), (0.39, (2,))])
    assert shown[-3:] == [{1: "sim-01"}, {2: "unknown"}, {3: "sim-02"}]
    assert [event[:2] for event in events[2:]] == [
        ("Left", 1),
        ("Entered", 2),
        ("Left", 2),
        ("Entered", 3),
        ("Identified", 3),
    ]


def test_a_poor_frame_stays_on_the_track_without_a_name(watching):
    shown, _ = watching([(0, (1,)), (0.1, (7,)), (0.2, (1,))], poor=[1])
    assert shown == [{1: "sim-01"}, {1: "undecided"}, {1: "sim-01"}]


def test_two_people_keep_a_track_each(watching):
    shown, _ = watching([(0.1 * n, (1, 2)) for n in range(4)])
    assert all(frame == shown[0] for frame in shown) and sorted(shown[0].values()) == ["sim-01", "sim-02"]


def test_two_people_who_swap_places_keep_their_tracks(watching):
    shown, events = watching([(0, (1, 2)), (0.2, (1, 2)), (0.4, (2, 1)), (0.6, (1, 2))])
    assert all(frame == shown[0] for frame in shown) and len(events) == 4


def test_a_passer_by_does_not_end_the_track_of_whom_they_hide(watching):
    shown, _ = watching([(0, (1,)), (0.2, (7, 8)), (0.4, (1,))])
    assert shown[0] == shown[2] == {1: "sim-01"} and 1 not in shown[1]


def test_a_named_track_lapses_once_its_frames_no_longer_bear_it_out(watching):
    shown, events = watching([(0, (1,)), *((0.4 * n, (7,)) for n in range(1, 5))], blurred=range(1, 5))
    assert shown == [{1: "sim-01"}, *[{1: "undecided"}] * 3, {2: "undecided"}]
    assert events[2:] == [("Left", 1, "sim-01"), ("Entered", 2, None)]


def test_a_clock_that_jumps_starts_a_new_track(watching):
    assert watching([(100, (1,)), (50, (1,)), (60, (1,))])[0] == [{1: "sim-01"}, {2: "sim-01"}, {3: "sim-01"}]


@pytest.mark.parametrize(("swap_at", "short_cut"), [(20, "no_picture"), (24, "mirrored_view")])
def test_a_settled_track_takes_short_cuts_until_somebody_else_steps_in(tmp_path, swap_at, short_cut):
    enrol_people(tmp_path, [1])
    with Gallery(tmp_path) as gallery:
        identifier = Identifier(gallery.snapshot())
    tracker, short_cuts = Tracker("camera"), []

    def see(person, number):
        (face,) = Detector().detect(laser_scan(person, take=1 + number % 2))
        short_cuts.append(next((hint.short_cut for hint in tracker.hints(number / 10).faces), None))
        seen = Observation(
            FaceReport.of(face), template_of(identifier.verifier, face.surface, short_cuts[-1]), False, short_cuts[-1]
        )
        return tracker.see([seen], number / 10, "live", identifier)

    assert all(see(1, number).faces[0].identity.person_id for number in range(swap_at))
    with_picture = {number: cut for number, cut in enumerate(short_cuts) if cut != "no_picture"}
    assert with_picture == {0: None, 1: "mirrored_view", 2: "plain_view", 3: "mirrored_view", 13: "plain_view"}
    assert (see(7, swap_at), short_cuts[-1]) == (None, short_cut)
    (face,) = see(7, swap_at).faces
    assert (short_cuts[-1], face.track, face.identity.decision) == (None, 2, "unknown")


def test_evidence_adds_up_and_tracks_end_with_their_source_or_their_bus(start):
    station = start(people=[1], workers={"count": 2})

    def kinds():
        return [(type(e).__name__, e.track) for e in journal_of(station.client) if not isinstance(e, Result)]

    with Sender(station.address, "camera") as sender:
        for number in range(8):
            sender.send(Capture(laser_scan(1, take=1 + number % 2), str(number), captured_at=number / 30, tracked=True))
        assert sender.flush(120)
        results = station.wait_for(8)
        assert [(result.source, result.faces[0].track) for result in results] == [(str(n), 1) for n in range(8)]
        alone = station.show(laser_scan(1, take=2)).faces[0].identity
        assert results[1].faces[0].identity.candidates[0].score != alone.candidates[0].score
        os.kill(station.client.status().pid, signal.SIGKILL)
        until(lambda: len(kinds()) == 3)
        sender.send(Capture(laser_scan(1, take=1), captured_at=0.5, tracked=True))
        assert sender.flush(120)
    until(lambda: isinstance(journal_of(station.client)[-1], Left))
    assert kinds() == [(kind, track) for track in (1, 2) for kind in ("Entered", "Identified", "Left")]


@pytest.fixture(scope="module")
def in_colour(real_scans):
    """Eight frames of each of four people. Their pictures are shaded depths, so the picture model finds them alike."""
    analyser = Analyser()

    def seen(person, take):
        (face,) = analyser.analyse(unpack(*pack(colour_frame(person, take)))).faces
        return Observation(face.report, face.templates["default"], face.has_picture)

    return analyser.verifiers["default"], {person: [seen(person, take) for take in range(8)] for person in (1, 2, 3, 6)}


@pytest.mark.parametrize(("frames_before", "top"), [(1, 0), (1, 3), (2, 3), (8, 3)])
def test_a_look_alike_who_steps_in_gets_only_the_name_that_their_own_frame_gives(in_colour, frames_before, top):
    verifier, frames = in_colour
    identifier = Identifier.of_templates(verifier, {str(person): [frames[person][4].template] for person in (2, 3)})
    for first, second in permutations(frames, 2):
        for newcomer in frames[second] if first in (2, 3) else ():
            tracker = Tracker("camera")
            for number, seen in enumerate([*frames[first][:frames_before], newcomer]):
                (face,) = tracker.see([seen], number / 30, "live", identifier, top).faces
            assert len(face.identity.candidates) <= top
            assert face.identity.person_id == identifier.decide(newcomer.template, newcomer.report.quality).person_id


def test_a_stranger_does_not_carry_on_the_visit_of_a_look_alike_who_passes_by(in_colour):
    verifier, frames = in_colour
    for enrolled, stranger in permutations(frames, 2):
        identifier = Identifier.of_templates(verifier, {"enrolled": [frames[enrolled][4].template]})
        own = [seen for seen in frames[stranger] if not identifier.decide(seen.template, seen.report.quality).person_id]
        for passer_by in frames[enrolled][:3]:
            tracker = Tracker("camera")
            for number, seen in enumerate([*own[:2], passer_by, *islice(cycle(own), 14)]):
                (face,) = tracker.see([seen], number / 10, "live", identifier).faces
                assert seen is passer_by or face.identity.person_id is None
            assert tracker.end_all()[-1].person_id is None


@pytest.mark.parametrize(("method", "taken"), [("default", {0: "no_picture"}), ("shape", {}), ("conde", {})])
def test_only_a_method_with_pictures_takes_short_cuts(method, taken):
    analyser, scan = Analyser(verifications=[method], pictures=False), unpack(*pack(colour_frame(1)))
    (face,) = analyser.detector.detect(scan)
    hints = StreamHints((TrackedFace(face.nose_tip, face.pose, "no_picture"),))
    assert describe_faces(analyser, scan, [face], hints)[1] == taken


def test_an_enrolment_at_a_camera_checks_who_is_there_once_its_track_restarts(in_colour):
    verifier, frames = in_colour
    identifier = Identifier.of_templates(verifier, {"enrolled": [frames[6][4].template]})
    enrolments = GuidedEnrolments(SimpleNamespace(check_person=id), lambda *_: False, Clock())
    following = FollowEnrolment(enrolments.start(StartEnrolment("camera", "newcomer")).enrolment_id)
    tracker, restarted = Tracker("camera"), set()
    for number, seen in enumerate([*frames[2][:2], *frames[6][:3]]):
        tracked = tracker.see([seen], number / 30, "live", identifier)
        restarted |= tracked.restarted
        result = SimpleNamespace(source_id="camera", faces=tracked.faces)
        enrolments.see(result, number, [DescribedFace(seen.report, {})], tracked)
    assert restarted == {1}
    assert enrolments.follow(following).instruction.startswith("The person who began has to come back")


def test_a_named_person_who_suddenly_looks_different_keeps_their_track_and_its_short_cuts(in_colour):
    verifier, frames = in_colour
    identifier = Identifier.of_templates(verifier, {"2": [frames[2][4].template]})
    (face,) = Detector().detect(laser_scan(2, take=1))
    changed = Observation(frames[2][0].report, verifier.template(face.surface))
    tracker = Tracker("camera")
    for number, seen in enumerate([*frames[2], *[changed] * 5]):
        (face,) = tracker.see([seen], number / 30, "live", identifier).faces
        assert (face.track, face.identity.person_id) == (1, "2")
    assert tracker.hints(13 / 30).faces[0].short_cut == "no_picture"
