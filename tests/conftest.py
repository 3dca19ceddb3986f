import os
from pathlib import Path

import pytest
from hypothesis import settings

from nasion.daemon.runtime.process import NUMPY_SETTINGS

REAL_SCANS = Path(__file__).resolve().parents[2] / "shared" / "data"

os.environ.update(NUMPY_SETTINGS)
# With this set nothing is downloaded. Where the folder is absent, the tests name faces by shape alone.
os.environ["NASION_MODELS"] = str(REAL_SCANS / "models")
pytest_plugins = ["tests.support.scans", "tests.support.stations"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_scans():
    if not REAL_SCANS.is_dir():
        pytest.skip("the real scans in ../shared/data are absent")
    return REAL_SCANS


@pytest.fixture(autouse=True)
def _away_from_the_users_station(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("xdg")
    for name in "STATE", "DATA", "CONFIG":
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
