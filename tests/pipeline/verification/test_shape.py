import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import multivariate_normal

from nasion.drivers.simulator import Scene, Subject
from nasion.drivers.simulator.sensors import Sensor
from nasion.pipeline import Camera, RangeImage
from nasion.pipeline.verification.shape import conditions, likelihood
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES
from nasion.pipeline.verification.shape.verifier import DefaultVerifier

PEOPLE = 12


def as_template(evidence):
    return np.concatenate([np.zeros(conditions.LENGTH + 2), evidence, evidence], dtype=np.float32)


@pytest.fixture(scope="module")
def verifier():
    return DefaultVerifier()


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


@pytest.mark.parametrize("enrolled_by", ["laser", "depth-camera"])
def test_people_are_found_in_a_crowd_that_another_sensor_enrolled(template, verifier, enrolled_by):
    scenes = {"laser": {}, "depth-camera": {"scene": {"sensor": "depth-camera", "focal_px": 500}}}
    (crowd_by,) = scenes.keys() - {enrolled_by}
    rng, usual = np.random.default_rng(0), template(0, **scenes[crowd_by])
    precision, _ = likelihood.unpacked(usual[-likelihood.LENGTH :])
    others = np.tile(usual, (4000, 1))
    others[:, -2 * likelihood.LENGTH :] = [
        np.tile(likelihood.packed(precision, precision @ rng.normal(size=IDENTITY_MODES)), 2) for _ in others
    ]
    crowd = np.array([verifier.reference(other[None]) for other in others])
    crowd[1:5] = [verifier.reference(template(person, **scenes[enrolled_by])[None]) for person in range(1, 5)]
    for person in range(1, 5):
        for scene in scenes.values():
            probe = template(person, seed=5, yaw=10, **scene)
            assert verifier.search(probe, crowd, 1)[0] == [verifier.scores(probe, crowd).argmax()]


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
    fitted = DefaultVerifier(verifier.fit_sensor_mean(before))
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
    seen = rng.normal(size=IDENTITY_MODES) * 0.5 + rng.normal(size=(2, IDENTITY_MODES)) * 0.5
    a, b = (
        likelihood.packed(np.linalg.inv(noise), np.linalg.solve(noise, x))
        for noise, x in zip(noises, seen, strict=True)
    )
    same, apart = (np.block([[eye + noises[0], shared * eye], [shared * eye, eye + noises[1]]]) for shared in (1, 0))
    expected = multivariate_normal(cov=same).logpdf(seen.ravel()) - multivariate_normal(cov=apart).logpdf(seen.ravel())
    assert expected > 0
    assert verifier.search(as_template(a), verifier.reference(as_template(b)[None])[None], 1)[1][0] == pytest.approx(
        expected, abs=1e-3
    )


def test_sharing_a_rare_shape_earns_only_so_much(verifier):
    def score(deviations):
        template = as_template(likelihood.packed(50 * np.eye(IDENTITY_MODES), np.full(IDENTITY_MODES, 50 * deviations)))
        return verifier.search(template, verifier.reference(template[None])[None], 1)[1][0]

    assert score(0) + 5 < score(0.5) < score(0) + 30
    assert score(3) < score(0) + 30


def test_evidence_about_another_day_is_that_of_a_correlated_gaussian():
    rng, eye = np.random.default_rng(1), np.eye(IDENTITY_MODES)
    noise, change = (np.cov(rng.normal(size=(IDENTITY_MODES, 200))) for _ in range(2))
    seen, correlation = rng.normal(size=IDENTITY_MODES), np.linalg.inv(eye + change)
    evidence = likelihood.packed(np.linalg.inv(noise), np.linalg.solve(noise, seen))
    precision, pull = likelihood.unpacked(likelihood.Change.between_days(correlation).evidence_before(evidence))
    spread = noise + eye - correlation @ correlation
    assert precision == pytest.approx(correlation @ np.linalg.solve(spread, correlation), abs=1e-5)
    assert pull == pytest.approx(correlation @ np.linalg.solve(spread, seen), abs=1e-5)


def test_a_person_with_other_hair_before_another_sensor_still_comes_first(template, verifier, simulator, monkeypatch):
    near = Sensor(1.2, 0.4, 0.6, 2, multipath=0.5, slant_mm=6, eyes_mm=12, shade_mm=12)
    far = Sensor(1.6, 0.4, 0.6, 8, multipath=0.2, slant_mm=3, eyes_mm=4)
    enrolled = np.array([verifier.reference(template(n, scene={"sensor": near})[None]) for n in range(PEOPLE)])
    grow_hair = simulator.population.grow_hair
    monkeypatch.setattr(simulator.population, "grow_hair", lambda person, *rest: grow_hair(person + 500, *rest))
    probes = [template(n, seed=1, scene={"sensor": far, "focal_px": 400}) for n in range(PEOPLE)]
    results = [verifier.search(probe, enrolled, 1) for probe in probes]
    assert sum(rows[0] == person for person, (rows, _) in enumerate(results)) >= PEOPLE - 1
    assert min(scores[0] for _, scores in results) > -2


@pytest.fixture(scope="module")
def coarse_scans(simulator):
    """Two scans each of 16 people, by a camera that bends faces."""
    sensor = Sensor(1.6, 0.4, 0.6, 4, multipath=0.4, slant_mm=6, eyes_mm=9)
    scenes = [Scene((Subject(n),), sensor, 120, 120, 450) for n in range(16)]
    return [[simulator.scan(scene, seed).image for seed in (0, 1)] for scene in scenes]


def likeliest_stranger(scans, detector, verifier, change):
    """How far the best stranger's score lies above the threshold, when `change` is made to every scan."""
    faces = [[detector.detect(change(scan)) for scan in pair] for pair in scans]
    pairs = [[verifier.template(found[0].surface) for found in pair] for pair in faces if all(pair)]
    assert len(pairs) >= 8
    rate = 0.001 / len(pairs)
    enrolled = np.array([verifier.reference(first[None]) for first, _ in pairs])
    return max(
        verifier.search(probe, np.delete(enrolled, person, axis=0), 1)[1][0] - verifier.threshold(probe, rate)
        for person, (_, probe) in enumerate(pairs)
    )


@pytest.mark.parametrize(("focal", "depth"), [(0.8, 1), (1.15, 1), (1.3, 1), (1, 0.75), (1, 1.2)])
def test_a_wrong_camera_file_makes_no_strangers_alike(coarse_scans, detector, verifier, focal, depth):
    def misread(scan):
        return RangeImage(scan.depth_mm * depth, Camera(*scan.camera.as_array() * (focal, focal, 1, 1)))

    assert likeliest_stranger(coarse_scans, detector, verifier, misread) < -3


def test_enlarged_frames_make_no_strangers_alike(coarse_scans, detector, verifier):
    def enlarged(scan):
        depth = ndimage.zoom(scan.depth_mm, 2, order=1, grid_mode=True, mode="nearest")
        return RangeImage(depth, scan.camera.resized(2, 2))

    assert likeliest_stranger(coarse_scans, detector, verifier, enlarged) < -3


@pytest.mark.parametrize("sensor", ["laser", "depth-camera"])
def test_children_are_recognised(template, verifier, sensor):
    pairs = [[template(n, seed, {"sensor": sensor}, size=0.82) for seed in (0, 1)] for n in range(PEOPLE)]
    enrolled = np.array([verifier.reference(first[None]) for first, _ in pairs])
    for person, (_, probe) in enumerate(pairs):
        rows, scores = verifier.search(probe, enrolled, 2)
        assert rows[0] == person
        assert scores[0] > verifier.threshold(probe, 0.001 / PEOPLE) > scores[1]


def test_only_a_clearly_low_score_on_a_telling_scan_rules_everyone_out(template, verifier, references):
    stranger = template(40)
    poor = template(40, yaw=70, scene={"sensor": "depth-camera", "focal_px": 220, "faults": 2})
    threshold = verifier.threshold(stranger, 0.001 / PEOPLE)
    best = verifier.search(stranger, references, 1)[1][0]
    assert verifier.rules_out(stranger, best, threshold)
    assert not verifier.rules_out(stranger, threshold / 2, threshold)
    assert not verifier.rules_out(poor, best, threshold)
