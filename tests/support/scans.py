"""Fixtures of simulated scans, and of the objects that work on them."""

from functools import cache

import numpy as np
import pytest

from nasion.drivers import read_scan, write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Camera, Detector, RangeImage
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.verification import load_verifier


@cache
def _simulator():
    return Simulator()


@cache
def _image(people, take, **subject):
    places = [0.0] if len(people) == 1 else [-130.0, 130.0]
    subject = {"yaw": (0, 5, -5)[take % 3]} | subject
    subjects = tuple(Subject(p, (x, 0.0, 1200.0), **subject) for p, x in zip(people, places, strict=False))
    scene = Scene(subjects, columns=200 * max(len(people), 1), wall=not people)
    return _simulator().scan(scene, 100 * sum(people) + take).image


@pytest.fixture(scope="session")
def scan_file():
    """Writes a simulated laser scan of none, one or two people as a depth image, or in the format of its suffix."""

    def write(path, *people, take=0, **subject):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_scan(path, _image(people, take, **subject))
        return path

    return write


@pytest.fixture(scope="session")
def face_of():
    @cache
    def detect(person, take=0):
        (face,) = Detector().detect(_image((person,), take))
        return face

    return detect


@pytest.fixture(scope="session")
def database(tmp_path_factory, scan_file):
    """A folder a person: 16 simulated people, three scans each."""
    folder = tmp_path_factory.mktemp("database")
    for person in range(16):
        for take in range(3):
            scan_file(folder / f"sim-{person:02}" / f"sim-{person:02}_{'abc'[take]}.png", person, take=take)
    return folder


@pytest.fixture
def gallery(tmp_path):
    with Gallery(tmp_path / "gallery") as opened:
        yield opened


@pytest.fixture(scope="session")
def simulator():
    return _simulator()


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def verifier():
    return load_verifier()


@pytest.fixture(scope="session")
def surface_of(simulator):
    """The surface of a person's n-th scan, as Colombo's detector hands it over."""

    @cache
    def surface(person, number=0):
        pose = np.random.default_rng([person, number]).normal(0, 5, 3).tolist()
        scan = simulator.scan(Scene((Subject(person, (0, 0, 1200), *pose),)), 100 * person + number)
        return Detector("colombo").detect(scan.image)[0].surface

    return surface


@pytest.fixture(scope="session")
def relief():
    """A range image of depth = 1000 mm + height(x, y), whose middle pixel is at x = y = 0."""

    def image(height, pitch_mm=1.0, half_mm=40):
        half = round(half_mm / pitch_mm)
        across, down = np.meshgrid(*[np.arange(-half, half + 1) * pitch_mm / 1000] * 2)
        depth = np.full(across.shape, 1000.0)
        for _ in range(20):
            depth = 1000 + height(across * depth, down * depth)
        return RangeImage(depth.astype(np.float32), Camera(1000 / pitch_mm, 1000 / pitch_mm, half, half))

    return image


@pytest.fixture(scope="session")
def scanned(simulator):
    """A laser scan of a near-frontal head and shoulders."""
    return simulator.scan(Scene((Subject(7, (10.0, -5.0, 1200.0), yaw=6.0, pitch=-3.0),)), seed=1)


@pytest.fixture
def read(tmp_path):
    """Saves some content under a name and reads it, in millimetres unless told otherwise."""

    def save_and_read(name, content, units="mm", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_scan(tmp_path / name, units, **options)

    return save_and_read


@pytest.fixture(scope="session")
def patch():
    """A small wavy sheet: points (n, 3) with two decimals, and triangles."""
    y, x = np.mgrid[:12, :12]
    points = np.stack([x * 9.1 - 50.03, y * 9.1 - 50.03, np.sin(x + y) * 3 - 1200], axis=-1).reshape(-1, 3).round(2)
    first = (y * 12 + x)[:-1, :-1].reshape(-1, 1)
    return points, (first + np.array([0, 1, 13, 0, 12, 13])).reshape(-1, 3)
