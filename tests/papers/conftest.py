from functools import cache

import numpy as np
import pytest

from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Camera, Detector, RangeImage


@pytest.fixture(scope="session")
def simulator():
    return Simulator()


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
