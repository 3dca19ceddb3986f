import json
from functools import cache

import pytest
from click.testing import CliRunner

from nasion.daemon.cli import main
from nasion.pipeline.gallery import Gallery


@cache
def _simulator():
    from nasion.drivers.simulator import Simulator

    return Simulator()


@cache
def _image(people, take, **subject):
    from nasion.drivers.simulator import Scene, Subject

    places = [0.0] if len(people) == 1 else [-130.0, 130.0]
    subject = {"yaw": (0, 5, -5)[take % 3]} | subject
    subjects = tuple(Subject(p, (x, 0.0, 1200.0), **subject) for p, x in zip(people, places, strict=False))
    scene = Scene(subjects, columns=200 * max(len(people), 1), wall=not people)
    return _simulator().scan(scene, 100 * sum(people) + take).image


@pytest.fixture(scope="session")
def scan_file():
    """Writes a simulated laser scan of none, one or two people as a depth image, or in the format of its suffix."""
    from nasion import drivers

    def write(path, *people, take=0, **subject):
        path.parent.mkdir(parents=True, exist_ok=True)
        drivers.write_scan(path, _image(people, take, **subject))
        return path

    return write


@pytest.fixture(scope="session")
def face_of():
    from nasion.pipeline import Detector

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


@pytest.fixture
def nasion():
    """Runs a command in this process. The result gains `rows`, the JSON lines that it printed."""

    def run(*words, status=0):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.rows = [json.loads(line) for line in result.stdout.splitlines()] if "--json" in words else None
        return result

    return run
