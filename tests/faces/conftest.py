import pytest

from nasion.drivers.simulator import Simulator
from nasion.pipeline import Detector
from nasion.pipeline.verification import load_verifier


@pytest.fixture(scope="session")
def simulator():
    return Simulator()


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def verifier():
    return load_verifier()
