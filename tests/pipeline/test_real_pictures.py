"""Naming real people by picture and shape. Each set is described once, and then searched in memory."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.rig import among_a_crowd
from nasion.daemon.bus.tracking import SAME_FACE_MARGIN, SAME_SHAPE_MARGIN
from nasion.drivers import read_scan
from nasion.pipeline import Identifier, RangeImage, enrol
from nasion.pipeline.gallery.agreement import agreeing_samples
from nasion.pipeline.gallery.enrolment import FIT_TO_ENROL
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE
from nasion.pipeline.methods import template_of
from nasion.pipeline.verification import load_verifier
from nasion.pipeline.verification.picture import embedding


@pytest.fixture(scope="module")
def faces(real_scans, detector):
    """A set's faces of one role, as (person, face or None)."""
    labels = json.loads((real_scans / "truth.json").read_text())

    @cache
    def of(name, role, every=1):
        rows = [row for row in labels if (row["set"], row.get("role")) == (name, role)][::every]
        return [(row["person"], next(iter(detector.detect(read_scan(real_scans / row["file"]))), None)) for row in rows]

    return of


@pytest.fixture(scope="module")
def near(faces):
    """The people at 0.8 m: each one's enrolled face, and their first other frontal one."""
    probes = {person: face for person, face in faces("colour-near", "probe")[::-1] if face and abs(face.pose.yaw) < 15}
    return {person: (face, probes[person]) for person, face in faces("colour-near", "enrol") if person in probes}


@pytest.fixture(scope="module")
def knows_half(near, verifier):
    return identifier_of(verifier, [(person, first) for person, (first, _) in list(near.items())[::2]])


def identifier_of(verifier, enrolled):
    return Identifier.of_templates(verifier, {person: [verifier.template(face.surface)] for person, face in enrolled})


def with_picture(face, picture):
    return replace(face, surface=replace(face.surface, picture=picture))


def spoilt(face, spoil):
    crop = face.surface.picture
    pixels = np.clip(spoil(crop.pixels.astype(float)), 0, 255).astype(np.uint8)
    return with_picture(face, replace(crop, pixels=pixels))


@pytest.mark.parametrize(
    ("enrolled_set", "probe_set", "step", "every", "least_named"),
    [
        ("colour-near", "colour-near", 2, 1, 0.98),
        ("other-day", "other-day", 1, 1, 0.83),
        ("infrared-far", "infrared-far", 2, 2, 0.77),
        ("colour-near", "infrared-near", 2, 2, 0.85),
    ],
)
def test_people_are_named_and_no_stranger_comes_close(
    faces, verifier, enrolled_set, probe_set, step, every, least_named
):
    enrolled = dict(faces(enrolled_set, "enrol")[::step])
    identifier = identifier_of(verifier, enrolled.items())
    named = []
    for person, face in faces(probe_set, "probe", every):
        identity = face and identifier.identify(face)
        if person in enrolled:
            named.append(bool(identity) and identity.person_id == person)
        if identity and identity.candidates[0].person_id != person:
            assert identity.candidates[0].score < identity.threshold - 2
    assert np.mean(named) >= least_named


def test_the_most_alike_strangers_do_not_pass_a_check_in_a_gallery_of_one(real_scans, detector, verifier):
    one, other = (detector.detect(read_scan(real_scans / f"colour-near/{n}_depth.png"))[0] for n in ("p38_4", "p50_0"))
    for enrolled, probe in (one, other), (other, one):
        assert identifier_of(verifier, [("a", enrolled)]).identify(probe, expected="a").decision != "match"


def test_two_scans_are_compared_on_what_both_have(near, verifier, gallery):
    (first, again), (second, second_again) = list(near.values())[:2]
    enrol(gallery, "with", [first])
    enrol(gallery, "without", [with_picture(second, None)])
    both, shape = (Identifier(gallery.snapshot(method)) for method in ("default", "shape"))
    assert both.identify(again).evidence == ["shape", "picture"]
    assert both.identify(again).candidates[0].score > shape.identify(again).candidates[0].score
    for face in with_picture(again, None), second_again:
        assert both.identify(face, top=1) == shape.identify(face, top=1)
        assert both.identify(face).evidence == ["shape"]
    picture = Identifier(gallery.snapshot("picture"))
    assert picture.identify(again).evidence == ["picture"]
    assert picture.identify(with_picture(again, None)).reason == "there is no picture to compare"


def test_enrolment_says_when_the_picture_is_of_little_use(near, gallery):
    (first, _), (second, _) = list(near.values())[:2]
    assert not enrol(gallery, "clear", [first]).unclear_picture
    assert enrol(gallery, "dark", [spoilt(second, SPOILERS["dark"])]).unclear_picture


def test_most_scans_from_another_day_can_join_a_person_who_was_enrolled_without_a_picture(faces, verifier):
    first = {
        person: verifier.template(with_picture(face, None).surface) for person, face in faces("other-day", "enrol")
    }
    later = [(p, face) for p, face in faces("other-day", "probe") if p in first and face.quality.score >= FIT_TO_ENROL]
    kept = [agreeing_samples(verifier, np.stack([first[p], verifier.template(face.surface)])) for p, face in later]
    assert all(older for older, _ in kept)
    assert np.mean([newer for _, newer in kept]) > 0.75


def test_a_textured_mesh_is_named_by_its_photograph_too(real_scans, detector, gallery):
    (file,) = (real_scans / "textured").glob("*.obj")
    (face,) = detector.detect(read_scan(file))
    enrol(gallery, "textured", [face])
    identifier = Identifier(gallery.snapshot())
    assert identifier.identify(face).evidence == ["shape", "picture"]
    assert identifier.verifier.template(face.surface)[embedding.STRENGTH] > 11


def test_a_host_without_the_model_names_by_shape_from_the_same_gallery(near, gallery, monkeypatch, tmp_path):
    first, again = next(iter(near.values()))
    person_id = enrol(gallery, "first", [first]).person_id
    with monkeypatch.context() as patched:
        patched.setenv("NASION_MODELS", str(tmp_path))
        identifier = Identifier(gallery.snapshot())
        identity = identifier.identify(again)
        assert (identity.person_id, identity.evidence) == (person_id, ["shape"])
    assert identifier.refreshed(gallery).identify(again).evidence == ["shape", "picture"]


def covered(pixels):
    pixels[30:105, 20:92] = 200
    return pixels


SPOILERS = {
    "black": lambda pixels: 0 * pixels,
    "dark": lambda pixels: 0.03 * pixels + np.random.default_rng(0).normal(0, 1.5, pixels.shape),
    "blown out": lambda pixels: 6 * pixels,
    "covered": covered,
    "too low": lambda pixels: np.roll(pixels, 12, axis=0),
    "beside the face": lambda pixels: np.roll(pixels, 40, axis=1),
    "upside down": lambda pixels: pixels[::-1],
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_pictures_that_are_spoilt_alike_name_no_stranger_and_cost_few_names(near, verifier, spoil):
    people = list(near.items())[:16]
    enrolled = [(person, spoilt(first, spoil)) for person, (first, _) in people[::2]]
    identifier, by_shape = (identifier_of(each, enrolled) for each in (verifier, load_verifier("shape")))
    lost = 0
    for person, (_, again) in people:
        named = identifier.identify(spoilt(again, spoil)).person_id
        assert named in (person, None)
        lost += not named and by_shape.identify(again).person_id == person
    assert lost <= 1


def test_one_persons_picture_on_anothers_depth_is_undecided(near, knows_half):
    enrolled = [near[person][1] for person in knows_half.snapshot.person_ids]
    pairs = pairwise(enrolled)
    identities = [knows_half.identify(with_picture(face, other.surface.picture)) for face, other in pairs]
    assert {identity.decision for identity in identities} == {"undecided"}
    assert "the picture and the shape show different enrolled people" in {identity.reason for identity in identities}


def test_an_enrolled_persons_picture_seldom_passes_on_a_strangers_depth(near, knows_half):
    enrolled = [near[person][1] for person in knows_half.snapshot.person_ids]
    strangers = [again for person, (_, again) in near.items() if person not in knows_half.snapshot.person_ids]
    worn = [with_picture(face, other.surface.picture) for face in strangers for other in enrolled[:4]]
    assert np.mean([knows_half.identify(face).decision == "match" for face in worn]) < 0.25


@pytest.mark.parametrize("bend", [(0, 0), (1 / 90, 0), (1 / 200, 0), (0, 1 / 150), (-1 / 150, 0), (1 / 110, 1 / 160)])
def test_a_photograph_on_a_flat_or_bent_sheet_is_no_face(real_scans, detector, bend):
    """The sheet curves across and down by `bend` (1/mm). It is either a whole page or cut out around the head."""
    rng = np.random.default_rng(0)
    for file in sorted((real_scans / "colour-near").glob("*_0_depth.png"))[::4]:
        scan = read_scan(file)
        rows, columns = np.indices(scan.depth_mm.shape)
        x, y = (columns - scan.camera.cx) * 800 / scan.camera.fx, (rows - scan.camera.cy) * 800 / scan.camera.fy
        sheet = 800 + (bend[0] * x**2 + bend[1] * y**2) / 2 + rng.normal(0, 0.15) * x + rng.normal(0, 1.5, x.shape)
        for outline in (abs(x) < 105) & (abs(y) < 148), (scan.depth_mm > 0) & (scan.depth_mm < 1000):
            depth = np.where(outline, sheet.round(), 1500)
            assert detector.detect(RangeImage(depth, scan.camera, picture=scan.picture)) == []


@pytest.mark.parametrize("people", [300, 6000])
@pytest.mark.parametrize("pictures", [True, False])
def test_the_shortlist_gives_the_answer_of_a_full_search(near, knows_half, verifier, people, pictures):
    identifier = among_a_crowd(knows_half, people, np.random.default_rng(0))
    for _, again in list(near.values())[:: 1 if people < 1000 else 3]:
        template = verifier.template(again.surface)
        template[: embedding.LENGTH] *= pictures
        quick, full = (identifier.decide(template, again.quality, top) for top in (1, people))
        assert (quick.decision, quick.person_id, quick.reason) == (full.decision, full.person_id, full.reason)
        assert quick.candidates[0].person_id == full.candidates[0].person_id
        assert quick.candidates[0].score == pytest.approx(full.candidates[0].score, abs=2e-4)


@pytest.mark.parametrize("short_cut", ["no_picture", "plain_view", "mirrored_view"])
def test_nobody_passes_for_another_person_s_track_by_a_short_cut(near, verifier, short_cut):
    tracks = np.array([verifier.reference(verifier.template(first.surface)[None]) for first, _ in near.values()])
    rate = FALSE_ACCEPT_RATE / (SAME_SHAPE_MARGIN if short_cut == "no_picture" else SAME_FACE_MARGIN)
    kept = 0
    for own_track, (_, again) in enumerate(near.values()):
        template = template_of(verifier, again.surface, short_cut)
        rows, scores = verifier.search(template, tracks, len(tracks))
        passed = rows[scores >= verifier.threshold(template, rate)].tolist()
        assert passed in ([], [own_track])
        kept += len(passed)
    assert kept > len(near) / 2


def test_the_network_runs_after_a_fork_or_a_release_and_loads_no_telemetry(real_scans):
    program = """
import os, sys, numpy as np
from nasion.pipeline.verification.picture.network import features, release_if_idle
crop = np.full((112, 112), 100, np.uint8)
before = features(crop)
if not (child := os.fork()):
    os._exit(not np.array_equal(features(crop), before))
assert os.waitpid(child, 0)[1] == 0
def pages():
    return int(open("/proc/self/statm").read().split()[1])
loaded = pages()
release_if_idle(600)
assert pages() > loaded - 1000
release_if_idle(0)
assert pages() < loaded - 10_000
assert np.array_equal(features(crop), before)
assert not [name for name in sys.modules if "telemetry" in name]
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
