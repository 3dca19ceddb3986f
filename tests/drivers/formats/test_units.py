import numpy as np
import pytest

from nasion.drivers import ScanError, read_scan
from nasion.drivers.formats.read import read_bytes
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline.conventions import MM_PER_UNIT
from tests.support import exports


def units_of(points):
    return read_bytes("a.npy", exports.npy(points)).units


@pytest.fixture(scope="module")
def subjects(simulator, scanned):
    head = simulator.head(4).points
    pair = Subject(1, (-200.0, 0.0, 1200.0)), Subject(2, (200.0, 0.0, 1300.0))
    return {
        "face": head[np.linalg.norm(head, axis=1) < 100],
        "head": head,
        "portrait": scanned.image.points(),
        "bust": simulator.scan(Scene((Subject(5, yaw=25.0),), columns=400, rows=400), seed=1).image.points(),
        "pair": simulator.scan(Scene(pair, columns=500), seed=1).image.points(),
    }


@pytest.mark.parametrize("subject", ["face", "head", "portrait", "bust", "pair"])
@pytest.mark.parametrize("units", MM_PER_UNIT)
def test_people_in_any_units(subjects, subject, units):
    points = subjects[subject] / MM_PER_UNIT[units]
    strays = points[:60] + np.ptp(points, axis=0) * 9
    assert units_of(points) == units_of(points - points.mean(axis=0)) == units_of(np.vstack([points, strays])) == units


@pytest.mark.parametrize("units", ["mm", "m"])
def test_a_room(simulator, units):
    scene = Scene((Subject(1, (0.0, 0.0, 3000.0)),), "depth-camera", 320, 240, 160, wall=True, clutter=5)
    points = simulator.scan(scene, seed=1).image.points() / MM_PER_UNIT[units]
    assert units_of(points) == units_of(points - points.mean(axis=0)) == units


def test_a_figurine_is_not_scaled_up_to_a_head(subjects):
    small = subjects["head"] * 0.39
    assert units_of(small) == "mm" and units_of(small / 1000) == "m"
    with pytest.raises(ScanError, match="in doubt"):
        units_of(subjects["head"] * 0.1 + (0, 0, 1200))


def test_doubt_names_the_option(subjects, read):
    content = exports.xyz(subjects["face"] * 0.4)
    with pytest.raises(ScanError, match=r"units are in doubt.*--units"):
        read("a.xyz", content, units=None)
    assert read("a.xyz", content, units="cm").units == "cm"
    assert read("a.xyz", b"# Units: millimeters\n" + content, units=None).units == "mm"


def test_an_exporters_stock_comment_does_not_outweigh_the_data(subjects, read):
    comment = b"# This file uses centimeters as units for non-parametric coordinates.\n"
    assert read("a.xyz", comment + exports.xyz(subjects["head"]), units=None).units == "mm"


def test_unknown_settings(read):
    for options in {"units": "ft"}, {"view": "up"}:
        with pytest.raises(ScanError, match="must be one of"):
            read("a.xyz", "1 2 3\n", **options)


def test_real_scans_in_any_units(real_scans):
    for file in *real_scans.glob("scanner/*.obj"), *real_scans.glob("vivid/*.wrl"):
        points = read_scan(file).points
        for units, scale in MM_PER_UNIT.items():
            assert units_of(points / scale) == units_of((points - points.mean(axis=0)) / scale) == units, file


def units_or_doubt(points):
    try:
        return units_of(points)
    except ScanError as refusal:
        assert "--units" in str(refusal)
        return None


def test_a_head_before_a_recentred_background_is_not_taken_for_millimetres(subjects):
    head = subjects["portrait"] - subjects["portrait"].mean(axis=0)
    background = head[::2] * 10 + (0, 0, 6000)
    for units in "cm", "in":
        assert units_or_doubt(np.vstack([head, background]) / MM_PER_UNIT[units]) in (units, None)


@pytest.mark.parametrize("name", ["near/p04_3", "far/p22_0", "far/p22_5", "far/p34_2", "far/p50_1", "far/p58_0"])
def test_much_hair_or_a_lone_shoulder_never_gives_the_wrong_units(real_scans, name):
    points = read_scan(real_scans / f"kinect-{name}.png").points()
    for units, scale in MM_PER_UNIT.items():
        for placed in points, points - points.mean(axis=0):
            assert units_or_doubt(placed / scale) in ((units,) if units in ("mm", "m") else (units, None))
