import pytest

from benchmarks.rig import until
from nasion.drivers.watch import Watch
from nasion.drivers.watch.settings import WatchSettings


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def watch(folder, tmp_path):
    """Starts the driver on `folder` with some settings. Calling it again is a restart."""
    opened = []

    def open_watch(**settings):
        for earlier in opened:
            earlier.close()
        opened.append(Watch(WatchSettings(folder=folder, **{"settle_s": 0.05} | settings), tmp_path / "own"))
        # This is set once the folder has been listed, after which a file counts as new.
        until(lambda: opened[-1]._intake._finder.poll_at)
        return opened[-1]

    yield open_watch
    for source in opened:
        source.close()
