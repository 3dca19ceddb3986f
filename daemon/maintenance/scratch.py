"""The working folders of backups and restores. They hold whole galleries, so a killed command may not leave one."""

import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nasion.daemon.storage.state_folder import StateFolder, private_folder
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file

_INSIDE = "restoring-"
# A link of this name in the state folder leads to a working folder elsewhere, which has the same name.
_ELSEWHERE = ".nasion-"


@contextmanager
def scratch_folder(state: StateFolder, parent: Path | None = None) -> Iterator[Path]:
    """A private folder in `parent`, or else in the state folder. `clear_scratch` finds it after a kill."""
    clear_scratch(state)
    name = (_ELSEWHERE if parent else _INSIDE) + uuid.uuid4().hex
    entry = private_folder(state.path) / name
    with _locked(state, fcntl.LOCK_SH):
        try:
            if parent and parent.resolve() != state.path.resolve():
                with file_errors(state.path):
                    entry.symlink_to(parent.resolve() / name)
            with file_errors(parent or state.path):
                folder = private_folder(entry) if parent is None else parent / name
                folder.mkdir(mode=0o700, exist_ok=True)
            yield folder
        finally:
            _remove(entry)


def clear_scratch(state: StateFolder) -> list[Path]:
    """Remove what killed commands left, unless a backup or restore is under way. Gives the folders that stay."""
    if _entries(state):
        with suppress(BlockingIOError), _locked(state, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for entry in _entries(state):
                _remove(entry)
    return [entry.readlink() if entry.is_symlink() else entry for entry in _entries(state)]


def _entries(state: StateFolder) -> list[Path]:
    with suppress(FileNotFoundError):
        return [entry for entry in state.path.iterdir() if entry.name.startswith((_INSIDE, _ELSEWHERE))]
    return []


def _remove(entry: Path) -> None:
    """A link stays for as long as its folder may, since a sandboxed station cannot see every folder."""
    folder = entry.readlink() if entry.is_symlink() else entry
    with suppress(OSError):
        if folder.name == entry.name and folder.exists():
            shutil.rmtree(folder)
        if entry.is_symlink() and folder.parent.exists():
            entry.unlink()


@contextmanager
def _locked(state: StateFolder, how: int) -> Iterator[None]:
    lock = state.path / "scratch.lock"
    with file_errors(lock):
        make_private_file(lock)
        file = lock.open("ab")
    with file:
        fcntl.flock(file, how)
        yield
