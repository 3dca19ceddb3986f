"""Noticing cheaply whether any of a scan's possible companions has appeared or changed."""

import os
import time
from collections.abc import Iterable

from nasion.drivers.watch.finder import SECOND_LOOK_S
from nasion.drivers.watch.version import Version


class Listing:
    """The versions that some paths had at one moment. `present` holds those that were there.

    A depth image has over a hundred possible companions, and on a share each missing one costs a request. So they are
    looked for again only while one of their folders has just changed.
    """

    def __init__(self, paths: Iterable[str] = ()) -> None:
        paths = list(paths)
        self._folders = sorted({path.rpartition("/")[0] or "." for path in paths})
        self._folder_versions = self._look_at_folders()
        self._changed_at = time.monotonic()
        self._checked_at = self._changed_at
        self.present = {path: version for path in paths if _exists(path) and (version := Version.at(path))}
        self._absent = [path for path in paths if path not in self.present]

    def __bool__(self) -> bool:
        return bool(self._folders)

    def has_changed(self) -> bool:
        if any(Version.at(path) != version for path, version in self.present.items()):
            return True
        now = time.monotonic()
        if (versions := self._look_at_folders()) != self._folder_versions:
            self._folder_versions = versions
            self._changed_at = now
        if self._checked_at - self._changed_at > SECOND_LOOK_S:
            return False
        if any(_exists(path) and Version.at(path) for path in self._absent):
            return True
        self._checked_at = now
        return False

    def _look_at_folders(self) -> list[Version | None]:
        versions: list[Version | None] = []
        for folder in self._folders:
            try:
                versions.append(Version.of(os.stat(folder)))  # noqa: PTH116
            except (OSError, ValueError):
                versions.append(None)
        return versions


def _exists(path: str) -> bool:
    """For a missing file this is several times quicker than asking for its version."""
    return "\0" not in path and os.access(path, os.F_OK)
