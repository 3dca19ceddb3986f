import pytest

from tests.support.stored import StoppedStation


@pytest.fixture
def stopped(tmp_path):
    return StoppedStation(tmp_path / "state")
