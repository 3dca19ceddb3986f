import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nasion.drivers.simulator import Scene, Subject
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline.verification import load_verifier
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES

PEOPLE = 12


def as_template(evidence):
    return np.concatenate([[1.6, 0, 0, 0], evidence, evidence], dtype=np.float32)


@pytest.fixture(scope="module")
def template(simulator, detector, verifier):
    def of(person, seed=0, scene=None, **subject):
        scan = simulator.scan(Scene((Subject(person, **subject),), **scene or {}), seed)
        return verifier.template(detector.detect(scan.image)[0].surface)

    return of


@pytest.fixture(scope="module")
def references(template, verifier):
    return np.array([verifier.reference(template(person)[None]) for person in range(PEOPLE)])


@pytest.fixture(scope="module")
def named(template, verifier, references):
    """How many people are named after a change. Each must come first, and no stranger may pass."""

    def count(**change):
        total = 0
        for person in range(PEOPLE):
            probe = template(person, seed=1 + person, **change)
            rows, scores = verifier.search(probe, references, 2)
            threshold = verifier.threshold(probe, 0.001 / PEOPLE)
            assert rows[0] == person
            assert scores[1] < threshold
            total += scores[0] >= threshold
        return total

    return count


@pytest.mark.parametrize(
    "change",
    [{}, {"expression": 0.7}, {"yaw": 35, "roll": 90}, {"hat": True}, {"scene": {"sensor": "depth-camera"}}],
    ids=str,
)
def test_people_are_told_apart_from_one_scan(named, change):
    assert named(**change) >= PEOPLE - 1


def test_most_people_enrolled_by_laser_are_named_through_a_camera_that_bends_faces(named):
    timed_light = Sensor(1.3, 0.4, 0.6, 4, multipath=0.4, flying=0.5, slant_mm=6, eyes_mm=9, shade_mm=10)
    assert named(scene={"sensor": timed_light, "focal_px": 560}) >= 0.75 * PEOPLE


@pytest.mark.parametrize("size", [0.85, 1.1])
def test_strangers_are_not_alike_for_sharing_a_rare_size(template, verifier, size):
    scene = {"sensor": "depth-camera", "focal_px": 520, "columns": 140, "rows": 140}
    scans = np.array([template(person, scene=scene, size=size) for person in range(40)])
    crowd = np.array([verifier.reference(scan[None]) for scan in scans])
    for scan in scans:
        assert verifier.search(scan, crowd, 2)[1][1] < verifier.threshold(scan, 0.001)


def test_a_score_is_the_same_in_any_gallery(template, verifier, references):
    probe = template(3, seed=9)
    rows, scores = verifier.search(probe, references, PEOPLE)
    for row, score in zip(rows, scores, strict=True):
        assert verifier.search(probe, references[row : row + 1], 1)[1][0] == pytest.approx(score)


def test_the_shortlist_of_a_large_gallery_holds_the_right_person(template, verifier, references):
    rng, (precision, _) = np.random.default_rng(0), likelihood.unpacked(template(0)[-likelihood.LENGTH :])
    others = [likelihood.packed(precision, precision @ rng.normal(size=IDENTITY_MODES)) for _ in range(1500)]
    crowd = np.r_[references, [verifier.reference(as_template(other)[None]) for other in others]]
    for person in range(PEOPLE):
        assert verifier.search(template(person, seed=5, yaw=30, expression=0.5), crowd, 1)[0] == [person]


def test_more_scans_and_more_frames_raise_the_score(template, verifier):
    noisy = {"scene": {"sensor": "depth-camera", "focal_px": 330}}
    gains = []
    for person in range(6):
        scans = np.array([template(person, seed, yaw=yaw, **noisy) for seed, yaw in enumerate([0, -25, 25, 5, 8, 11])])
        one, three = (verifier.reference(enrolled)[None] for enrolled in (scans[:1], scans[:3]))
        trials = (scans[3], one), (scans[3], three), (verifier.fuse(scans[3:]), one)
        alone, *helped = (verifier.search(probe, reference, 1)[1][0] for probe, reference in trials)
        gains.append(np.subtract(helped, alone))
    assert np.all(np.mean(gains, axis=0) > 0)


def test_a_poor_scan_is_not_telling(template, verifier):
    good, poor = template(1), template(1, yaw=70, scene={"sensor": "depth-camera", "focal_px": 220, "faults": 2})
    threshold = verifier.threshold(good, 1e-5)
    assert verifier.is_telling(good, threshold)
    assert not verifier.is_telling(poor, threshold)


def test_a_sensor_mean_centres_the_sites_faces_and_renames_the_model(simulator, detector, verifier):
    surfaces = [detector.detect(simulator.scan(Scene((Subject(n, size=1.08),)), n).image)[0].surface for n in range(8)]
    before = np.array([verifier.template(surface) for surface in surfaces])
    fitted = load_verifier("default", verifier.fit_sensor_mean(before))
    after = [fitted.template(surface) for surface in surfaces]
    means = [
        np.linalg.norm(np.mean([verifier.reference(t[None])[:IDENTITY_MODES] for t in ts], axis=0))
        for ts in (before, after)
    ]
    assert means[1] < means[0] / 3
    assert fitted.model_id != verifier.model_id


def test_the_score_is_the_log_likelihood_ratio_of_two_gaussian_measurements(verifier):
    rng, eye = np.random.default_rng(0), np.eye(IDENTITY_MODES)
    noises = [np.cov(rng.normal(size=(IDENTITY_MODES, 200))) for _ in range(2)]
    seen = rng.normal(size=(2, IDENTITY_MODES))
    a, b = (
        likelihood.packed(np.linalg.inv(noise), np.linalg.solve(noise, x))
        for noise, x in zip(noises, seen, strict=True)
    )
    same, apart = (np.block([[eye + noises[0], shared * eye], [shared * eye, eye + noises[1]]]) for shared in (1, 0))
    expected = multivariate_normal(cov=same).logpdf(seen.ravel()) - multivariate_normal(cov=apart).logpdf(seen.ravel())
    assert verifier.search(as_template(a), verifier.reference(as_template(b)[None])[None], 1)[1][0] == pytest.approx(
        expected, abs=1e-3
    )


def test_sharing_a_rare_shape_earns_only_so_much(verifier):
    def score(deviations):
        template = as_template(likelihood.packed(50 * np.eye(IDENTITY_MODES), np.full(IDENTITY_MODES, 50 * deviations)))
        return verifier.search(template, verifier.reference(template[None])[None], 1)[1][0]

    assert score(0) + 5 < score(0.5) < score(3) < score(0) + 30
