"""Noticing which scan files in a tree are new or changed.

File events make this quick, but a network share sends none, so the tree is also polled. Checking 100,000 files takes a
quarter of a second. Each poll therefore checks the newest folders and files, and only a slice of the others.
"""

import heapq
import itertools
import os
import stat
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from inotify_simple import flags

from nasion.drivers.formats.files import is_scan_file
from nasion.drivers.watch.file_events import FileEvents
from nasion.drivers.watch.version import Version, may_be_share

POLL_S = 0.2
POLL_WITH_EVENTS_S = 2.0
NEWEST_FILES = 16
NEWEST_FOLDERS = 16
SLICE = 50
DEEPEST = 64
# A folder's time may be as coarse as two seconds and so hide a second change. A changed folder is listed again.
SECOND_LOOK_S = 2.5
# The recycle bins, snapshots and indexes of Windows, macOS, Synology and QNAP, in lower case.
_SKIPPED_FOLDERS = {
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "@eadir",
    "@recently-snapshot",
    "@recycle",
    "__macosx",
    "lost+found",
    "network trash folder",
    "recycler",
    "system volume information",
}


How = Literal["old", "changed", "writing", "closed", "changed_after_close"]
_FINISHED = flags.CLOSE_WRITE | flags.MOVED_TO


class Notice(NamedTuple):
    """News of a scan file.

    how: `old` if it was there when watching began, and `writing` or `closed` if an event said so. `changed_after_close`
        may be more writing or only a new date. `changed` is any other change.
    new: It has appeared under a name that was free, or was renamed onto this name.
    came_with_folder: It was already in a folder when that folder appeared.
    """

    name: str
    how: How
    version: Version
    new: bool = False
    came_with_folder: bool = False


@dataclass
class _Folder:
    """A folder as it was last listed. `files` holds a hash of each scan's version, and `others` the other names."""

    version: Version | None = None
    files: dict[str, int] = field(default_factory=dict)
    others: set[str] = field(default_factory=set)
    watched: bool = False
    event_at: float = -SECOND_LOOK_S


class Finder:
    """Gives notices of the scan files under `root`, by their paths from there. It never enters `own_folder`.

    In the methods below, `where` is a folder's path from the root with a closing slash, or "" for the root.
    """

    def __init__(self, root: Path, events: bool, own_folder: Path) -> None:
        self._root = str(root)
        self._use_events = events
        self._own_folder = own_folder.stat()
        self._events = FileEvents(False)
        self._was_mounted = False
        self.start_over()

    @property
    def fd(self) -> int | None:
        """Becomes readable when file events have come."""
        return self._events.fd

    @property
    def problem(self) -> str | None:
        """Why the root, or a folder in it, cannot be seen."""
        return next(iter(self._unlisted.values()), None)

    @property
    def is_present(self) -> bool:
        return self._identity is not None

    def start_over(self) -> None:
        """Forget the tree, so that the next poll gives every file as old."""
        self._events.close()
        self._identity: tuple[int, int] | None = None
        self._folders: dict[str, _Folder] = {}
        self._unlisted: dict[str, str] = {}
        self._second_looks: dict[str, float] = {}
        self._newest_files: OrderedDict[str, None] = OrderedDict()
        self._newest_folders: OrderedDict[str, None] = OrderedDict()
        self._folders_in_turn: Iterator[str] = iter(())
        self._files_in_turn: Iterator[str] = iter(())
        self._events_cover_all = False
        self.poll_at = 0.0

    def version(self, name: str) -> Version | None:
        return Version.at(f"{self._root}/{name}")

    def forget(self, name: str) -> None:
        """Drop a file that seems to be gone. If it is there after all, it will be noticed again."""
        where, own_name = _split(name)
        if where in self._folders and self._folders[where].files.pop(own_name, None) is not None:
            self._second_looks.setdefault(where, time.monotonic() + SECOND_LOOK_S)

    def notices(self) -> list[Notice]:
        """What has happened since the last call."""
        found = list(self._from_events())
        if time.monotonic() >= self.poll_at:
            found += self._poll()
            self.poll_at = time.monotonic() + (POLL_WITH_EVENTS_S if self._events_cover_all else POLL_S)
        return found

    def close(self) -> None:
        self._events.close()

    def _from_events(self) -> Iterator[Notice]:
        # A slow copy sends thousands of events. Only each file's last one matters.
        last: dict[tuple[str, str], int] = {}
        for where, name, mask in self._events.read():
            if mask & flags.Q_OVERFLOW:
                self._second_looks = dict.fromkeys(self._folders, 0.0)
                self.poll_at = 0.0
                yield from self.check(list(self.all_files()))
            elif folder := self._folders.get(where):
                folder.event_at = time.monotonic()
                if mask & (flags.DELETE | flags.MOVED_FROM):
                    self._drop(where, name)
                elif mask & flags.ISDIR:
                    yield from self._add(where, name, old=False) if name else ()
                elif is_scan_file(name):
                    if mask & flags.MOVED_TO:
                        folder.files.pop(name, None)
                    if not mask & flags.ATTRIB or (where, name) not in last:
                        last[where, name] = mask | (last.get((where, name), 0) & _FINISHED)
        for (where, name), mask in last.items():
            if (folder := self._folders.get(where)) and (version := self.version(where + name)):
                new = name not in folder.files
                folder.files[name] = hash(version)
                _bring_forward(self._newest_files, where + name, NEWEST_FILES)
                yield Notice(where + name, _how(mask), version, new)

    def _poll(self) -> list[Notice]:
        try:
            status = os.stat(self._root)  # noqa: PTH116
        except OSError as error:
            self.start_over()
            self._unlisted[""] = f"{self._root}: {error.strerror}"
            return []
        if self._identity != (status.st_dev, status.st_ino):
            return self._begin(status)
        now = time.monotonic()
        found: list[Notice] = []
        due = {where for where, at in self._second_looks.items() if at <= now}
        if not (turn := list(itertools.islice(self._folders_in_turn, SLICE))):
            self._folders_in_turn = iter(list(self._folders))
            turn = list(itertools.islice(self._folders_in_turn, SLICE))
        for where in {"", *due, *turn, *self._newest_folders, *self._unlisted}:
            found += self._look_at(where, anyway=where in due or where in self._unlisted)
        if not (turn := list(itertools.islice(self._files_in_turn, SLICE))):
            self._files_in_turn = self.all_files()
            turn = list(itertools.islice(self._files_in_turn, SLICE))
        return found + list(self.check({*turn, *self._newest_files}))

    def _begin(self, root: os.stat_result) -> list[Notice]:
        """List the whole tree. It is there for the first time, or again, or is another one mounted in its place."""
        self.start_over()
        self._identity = (root.st_dev, root.st_ino)
        self._events = FileEvents(self._use_events)
        self._events_cover_all = not may_be_share(root)
        self._folders[""] = _Folder()
        found = self._list("", old=True)
        is_empty = not (found or self._folders[""].others or self.problem)
        is_mounted = os.path.ismount(os.path.realpath(self._root))
        if is_empty and self._was_mounted and not is_mounted:
            self.start_over()
            self._unlisted[""] = f"{self._root} is empty, since its share or disk is no longer mounted"
            return []
        self._was_mounted = is_mounted
        for notice in reversed(heapq.nlargest(NEWEST_FILES, found, key=lambda notice: notice.version.modified_ns)):
            _bring_forward(self._newest_files, notice.name, NEWEST_FILES)
            _bring_forward(self._newest_folders, _split(notice.name)[0], NEWEST_FOLDERS)
        return found

    def _look_at(self, where: str, anyway: bool) -> list[Notice]:
        folder = self._folders.get(where)
        # While a folder sends events, listing it would only delay them.
        if folder is None or (not anyway and time.monotonic() - folder.event_at < SECOND_LOOK_S):
            return []
        try:
            changed = Version.of(os.stat(f"{self._root}/{where}")) != folder.version  # noqa: PTH116
        except OSError:
            changed = True
        if not (changed or anyway):
            return []
        self._second_looks.pop(where, None)
        _bring_forward(self._newest_folders, where, NEWEST_FOLDERS)
        return self._list(where, old=folder.version is None)

    def _list(self, where: str, old: bool) -> list[Notice]:
        """Compare a folder with its last listing."""
        folder = self._folders[where]
        path = f"{self._root}/{where}"
        folder.watched = folder.watched or self._events.watch(path, where)
        self._events_cover_all &= folder.watched
        try:
            # Going through "." also fails in a folder that may be listed but whose files may not be opened.
            version = Version.of(os.stat(f"{path}."))  # noqa: PTH116
            names = set(os.listdir(path))  # noqa: PTH208
        except OSError as error:
            if not (where and isinstance(error, FileNotFoundError)):
                self._unlisted[where] = f"{'a folder in ' if where else ''}{self._root}: {error.strerror}"
            return []
        self._unlisted.pop(where, None)
        if version != folder.version:
            self._second_looks[where] = time.monotonic() + SECOND_LOOK_S
        folder.version = version
        added = names.difference(folder.files, folder.others)
        if len(names) - len(added) != len(folder.files) + len(folder.others):
            for name in (folder.files.keys() | folder.others) - names:
                self._drop(where, name)
        return [notice for name in sorted(added) for notice in self._add(where, name, old)]

    def _add(self, where: str, name: str, old: bool) -> list[Notice]:
        """Take note of a name that has appeared in a folder, and of everything under it."""
        folder = self._folders[where]
        if is_scan_file(name) and (version := self.version(where + name)):
            folder.files[name] = hash(version)
            if not old:
                _bring_forward(self._newest_files, where + name, NEWEST_FILES)
            return [Notice(where + name, "old" if old else "changed", version, new=not old)]
        try:
            status = os.lstat(f"{self._root}/{where}{name}")
        except OSError:
            return []
        folder.others.add(name)
        is_skipped = name.startswith(".") or name.lower() in _SKIPPED_FOLDERS or where.count("/") >= DEEPEST
        if not stat.S_ISDIR(status.st_mode) or is_skipped or os.path.samestat(status, self._own_folder):
            return []
        inner = f"{where}{name}/"
        is_known = inner in self._folders
        self._folders.setdefault(inner, _Folder())
        _bring_forward(self._newest_folders, inner, NEWEST_FOLDERS)
        found = self._list(inner, old or (is_known and self._folders[inner].version is None))
        return found if old else [notice._replace(came_with_folder=True) for notice in found]

    def _drop(self, where: str, name: str) -> None:
        self._folders[where].files.pop(name, None)
        self._folders[where].others.discard(name)
        if (prefix := f"{where}{name}/") in self._folders:
            for gone in [inner for inner in self._folders if inner.startswith(prefix)]:
                for table in self._folders, self._unlisted, self._second_looks:
                    table.pop(gone, None)

    def all_files(self) -> Iterator[str]:
        for where, folder in list(self._folders.items()):
            yield from (where + name for name in list(folder.files))

    def check(self, names: list[str] | set[str]) -> Iterator[Notice]:
        """Notices of those of these files that have changed."""
        for name in names:
            where, own_name = _split(name)
            known = self._folders[where].files if where in self._folders else {}
            if own_name in known and (version := self.version(name)) and hash(version) != known[own_name]:
                known[own_name] = hash(version)
                _bring_forward(self._newest_files, name, NEWEST_FILES)
                yield Notice(name, "changed", version)


def _how(mask: int) -> How:
    if mask & flags.MODIFY:
        return "changed_after_close" if mask & _FINISHED else "writing"
    return "closed" if mask & _FINISHED else "changed"


def _split(name: str) -> tuple[str, str]:
    cut = name.rfind("/") + 1
    return name[:cut], name[cut:]


def _bring_forward(newest: OrderedDict[str, None], name: str, most: int) -> None:
    newest[name] = None
    newest.move_to_end(name)
    if len(newest) > most:
        newest.popitem(last=False)
