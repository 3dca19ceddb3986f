"""Private files that a service's own user can still open after an administrator made them with sudo."""

import os
from contextlib import suppress
from pathlib import Path

from nasion.pipeline.errors import NasionError

# The home of a user who has none, as Debian writes it. Commands that only read find nothing there.
NO_HOME = Path("/nonexistent")


def make_private_folder(folder: Path) -> None:
    """Create a folder and its missing parents, for the owner of the folder that they lie in."""
    if folder.is_relative_to(NO_HOME):
        raise NasionError("this user has no home folder to keep a station in: give --state, or set XDG_STATE_HOME")
    if folder.is_dir():
        return
    make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    _give_to_owner_of_folder(folder)


def make_private_file(file: Path) -> None:
    """Create an empty file if there is none. SQLite gives its own side files the owner and mode of this one."""
    make_private_folder(file.parent)
    with suppress(FileExistsError):
        file.touch(mode=0o600, exist_ok=False)
        _give_to_owner_of_folder(file)


def _give_to_owner_of_folder(path: Path) -> None:
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
