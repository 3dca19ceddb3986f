import numpy as np
import pytest

from nasion.drivers import read_scan
from nasion.drivers.simulator import Scene, Simulator, Subject


@pytest.fixture(scope="session")
def simulator():
    return Simulator()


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
