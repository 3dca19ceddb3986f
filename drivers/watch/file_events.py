"""Linux's file events for the folders of a tree."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from inotify_simple import INotify, flags

_WANTED = (
    flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.MOVED_FROM | flags.MOVED_TO | flags.CREATE | flags.DELETE
)


class FileEvent(NamedTuple):
    """Something happened to `name` in `folder`. `mask` holds inotify's flags."""

    folder: str
    name: str
    mask: int


class FileEvents:
    """Reports nothing where events are off or the kernel has no watch to spare. Polling then finds the files."""

    def __init__(self, enabled: bool) -> None:
        self._inotify: INotify | None = None
        self._folders: dict[int, str] = {}
        if enabled:
            with suppress(OSError):
                self._inotify = INotify()

    @property
    def fd(self) -> int | None:
        """Becomes readable when events have come."""
        return self._inotify.fileno() if self._inotify else None

    def watch(self, path: str, folder: str) -> bool:
        """Report the events in `path` under the name `folder`. False if that is not possible."""
        if self._inotify:
            with suppress(OSError):
                self._folders[self._inotify.add_watch(path, _WANTED)] = folder
                return True
        return False

    def read(self) -> Iterator[FileEvent]:
        """The events that have come, without waiting."""
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & flags.IGNORED:
                self._folders.pop(event.wd, None)
            elif event.wd in self._folders or event.mask & flags.Q_OVERFLOW:
                yield FileEvent(self._folders.get(event.wd, ""), event.name, event.mask)

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None
