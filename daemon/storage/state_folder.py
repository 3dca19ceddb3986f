"""The folder that holds all that a station keeps, and through which its parts find each other."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import NO_HOME, make_private_file, make_private_folder
from nasion.pipeline.support.storage import SET_ASIDE_PATTERN

SERVICE_STATE = Path("/var/lib/nasion")


class InUseError(NasionError):
    """Another process holds a lock."""


def default_state() -> Path:
    """The user's own folder. For root, and so under sudo, it is the service's where the service has run."""
    if "XDG_STATE_HOME" not in os.environ and os.geteuid() == 0 and SERVICE_STATE.is_dir():
        return SERVICE_STATE
    folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return NO_HOME / "nasion" if folder.startswith("~") else Path(folder, "nasion")


@dataclass(frozen=True)
class StateFolder:
    """The paths of a station's files, and the lock that says whether it runs."""

    path: Path

    @property
    def settings(self) -> Path:
        return self.path / "settings.toml"

    @property
    def journal(self) -> Path:
        return self.path / "journal.sqlite"

    @property
    def restored_journal(self) -> Path:
        """A backup's journal, from just before a restore replaces the gallery until it has replaced the journal too."""
        return self.path / "restored-journal.sqlite"

    @property
    def removals(self) -> Path:
        return self.path / "removals.json"

    @property
    def copies(self) -> Path:
        return self.path / "copies.json"

    @property
    def sockets(self) -> Path:
        return self.path / "sockets"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def dashboard(self) -> Path:
        return self.path / "dashboard"

    @property
    def recent(self) -> Path:
        return self.path / "recent"

    @property
    def spool(self) -> Path:
        return self.path / "spool"

    @property
    def gallery(self) -> Path:
        """The gallery that the station last ran with, so that commands need no `--gallery` to reach it."""
        link = self.path / "gallery-in-use"
        return link.readlink() if link.is_symlink() else self.path / "gallery"

    def use_gallery(self, folder: Path | None) -> None:
        link = self.path / "gallery-in-use"
        link.unlink(missing_ok=True)
        if folder is not None:
            link.symlink_to(folder.resolve())

    def has_run_with(self, gallery: Path) -> bool:
        """Whether this is a station with that gallery. If it is another user's and cannot be read, it may be."""
        try:
            return self.journal.exists() and self.gallery.resolve() == gallery.resolve()
        except PermissionError:
            return True

    def damaged_files(self) -> list[Path]:
        """The damaged journals and galleries that a restore has set aside, with their logs."""
        return sorted({path for folder in (self.path, self.gallery) for path in folder.glob(SET_ASIDE_PATTERN)})

    @contextmanager
    def locked(self, patience_s: float = 0.0) -> Iterator[None]:
        """Hold the station's lock. Without it, a second bus could bind the same sockets and split the station."""
        private_folder(self.path)
        with exclusive(self.path / "lock", f"a station is already running on {self.path}", patience_s):
            yield

    def is_running(self) -> bool:
        with file_errors(self.path), suppress(FileNotFoundError), (self.path / "lock").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def private_folder(path: Path) -> Path:
    """Make a private folder if it is missing. One that exists keeps its mode, since the user may have chosen it."""
    with file_errors(path, "cannot be used as a folder"):
        make_private_folder(path)
    return path


@contextmanager
def exclusive(path: Path, refusal: str, patience_s: float) -> Iterator[None]:
    """Hold a lock that ends with the process, however it ends."""
    deadline = time.monotonic() + patience_s
    with file_errors(path):
        make_private_file(path)
        file = path.open("ab")
    with file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise InUseError(refusal) from None
                time.sleep(0.05)
        yield
