"""Noticing which scan files in a tree are new or changed.

File events are a shortcut and polling is the truth, since a network share sends no events. Asking after 100,000 files
takes a quarter of a second, so each poll asks after folders and the newest files, and only a slice of the rest.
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

from nasion.drivers.formats.files import is_scan_file
from nasion.drivers.watch import inotify

POLL_S = 0.2
POLL_WITH_EVENTS_S = 2.0
NEWEST_FILES = NEWEST_FOLDERS = 16
SLICE = 50
LONG_AGO_S = 60.0
# A folder's time may be as coarse as two seconds, and so may hide a second change.
_SECOND_LOOK_S = 2.5
_SKIPPED_FOLDERS = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


class Version(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def age_s(self) -> float:
        return time.time() - self.modified_ns / 1e9


class Notice(NamedTuple):
    """`old` files were there when watching began, and `new` ones have appeared since under a name that was free."""

    name: str
    how: Literal["old", "changed", "writing", "closed"]
    version: Version
    new: bool = False


@dataclass
class _Folder:
    """`files` holds a hash of each scan's version; `others` is whatever else is listed."""

    version: Version | None = None
    files: dict[str, int] = field(default_factory=dict)
    others: set[str] = field(default_factory=set)
    watched: bool = False
    event_at: float = -_SECOND_LOOK_S


class Finder:
    """Names are relative to `root`. `problem` says why it, or a folder in it, cannot be seen."""

    def __init__(self, root: Path, events: bool, own_folder: Path) -> None:
        self._root, self._use_events = str(root), events
        self._own = {str(folder) for folder in (own_folder.absolute(), *own_folder.absolute().parents)}
        self._inotify = inotify.Inotify(False)
        self.start_over()

    @property
    def fd(self) -> int:
        return self._inotify.fd

    @property
    def problem(self) -> str | None:
        return next(iter(self._unlisted.values()), None)

    @property
    def is_present(self) -> bool:
        return self._identity is not None

    def start_over(self) -> None:
        """The next poll gives every file as old."""
        self._inotify.close()
        self._identity: tuple[int, int] | None = None
        self._folders: dict[str, _Folder] = {}
        self._unlisted: dict[str, str] = {}
        self._second_looks: dict[str, float] = {}
        self._newest_files: OrderedDict[str, None] = OrderedDict()
        self._newest_folders: OrderedDict[str, None] = OrderedDict()
        self._folders_in_turn: Iterator[str] = iter(())
        self._files_in_turn: Iterator[str] = iter(())
        self._hears_all, self._tidied = False, 0
        self.poll_at = 0.0

    def version(self, name: str) -> Version | None:
        try:
            status = os.stat(f"{self._root}/{name}")  # noqa: PTH116
        except OSError:
            return None
        return Version.of(status) if stat.S_ISREG(status.st_mode) else None

    def forget(self, name: str) -> None:
        """If the file is there after all, it will be noticed again."""
        where, own_name = _split(name)
        if where in self._folders and self._folders[where].files.pop(own_name, None) is not None:
            self._second_looks.setdefault(where, time.monotonic() + _SECOND_LOOK_S)

    def notices(self) -> list[Notice]:
        found = list(self._from_events())
        if time.monotonic() >= self.poll_at:
            found += self._poll()
            self.poll_at = time.monotonic() + (POLL_WITH_EVENTS_S if self._hears_all else POLL_S)
        return found

    def close(self) -> None:
        self._inotify.close()

    def _from_events(self) -> Iterator[Notice]:
        # A slow copy sends thousands of events, of which the last tells all.
        last: dict[tuple[str, str], int] = {}
        for where, name, mask, cookie in self._inotify.events():
            if mask & inotify.OVERFLOW:
                self._second_looks, self.poll_at = dict.fromkeys(self._folders, 0.0), 0.0
                yield from self._check(list(self._all_files()))
            elif folder := self._folders.get(where):
                folder.event_at = time.monotonic()
                if mask & (inotify.DELETED | inotify.MOVED_OUT):
                    self._tidied = cookie if mask & inotify.IS_FOLDER or is_scan_file(name) else 0
                    self._drop(where, name)
                elif cookie and cookie == self._tidied:
                    yield from map(_as_tidied, self._add(where, name, old=False))
                elif mask & inotify.IS_FOLDER:
                    yield from self._add(where, name, old=False) if name else ()
                elif is_scan_file(name):
                    if mask & inotify.MOVED_IN:
                        folder.files.pop(name, None)
                    if not mask & inotify.ATTRIBUTES or (where, name) not in last:
                        last[where, name] = mask
        for (where, name), mask in last.items():
            if (folder := self._folders.get(where)) and (version := self.version(where + name)):
                new, folder.files[name] = name not in folder.files, hash(version)
                _bring_forward(self._newest_files, where + name, NEWEST_FILES)
                if mask & (inotify.CLOSED | inotify.MOVED_IN):
                    yield Notice(where + name, "closed", version, new)
                else:
                    yield Notice(where + name, "writing" if mask & inotify.MODIFIED else "changed", version, new)

    def _poll(self) -> list[Notice]:
        try:
            status = os.stat(self._root)  # noqa: PTH116
        except OSError as error:
            self.start_over()
            self._unlisted[""] = f"{self._root}: {error.strerror}"
            return []
        if self._identity != (status.st_dev, status.st_ino):
            return self._begin(status)
        now, found = time.monotonic(), list[Notice]()
        due = {where for where, at in self._second_looks.items() if at <= now}
        if not (turn := list(itertools.islice(self._folders_in_turn, SLICE))):
            self._folders_in_turn = iter(list(self._folders))
            turn = list(itertools.islice(self._folders_in_turn, SLICE))
        for where in {"", *due, *turn, *self._newest_folders, *self._unlisted}:
            found += self._look_at(where, anyway=where in due or where in self._unlisted)
        if not (turn := list(itertools.islice(self._files_in_turn, SLICE))):
            self._files_in_turn = self._all_files()
            turn = list(itertools.islice(self._files_in_turn, SLICE))
        return found + list(self._check({*turn, *self._newest_files}))

    def _begin(self, root: os.stat_result) -> list[Notice]:
        """The folder is there for the first time, or again, or is another one mounted in its place."""
        self.start_over()
        self._identity, self._inotify = (root.st_dev, root.st_ino), inotify.Inotify(self._use_events)
        # Shares have no block device. On a disk of this host, every change sends an event.
        self._hears_all = os.major(root.st_dev) != 0
        self._folders[""] = _Folder()
        found = self._list("", old=True)
        for notice in reversed(heapq.nlargest(NEWEST_FILES, found, key=lambda notice: notice.version.modified_ns)):
            _bring_forward(self._newest_files, notice.name, NEWEST_FILES)
            _bring_forward(self._newest_folders, _split(notice.name)[0], NEWEST_FOLDERS)
        return found

    def _look_at(self, where: str, anyway: bool) -> list[Notice]:
        folder = self._folders.get(where)
        # While events flow they tell the news, and listing a large folder would only delay it.
        if folder is None or (not anyway and time.monotonic() - folder.event_at < _SECOND_LOOK_S):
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
        folder, path = self._folders[where], f"{self._root}/{where}"
        folder.watched = folder.watched or self._inotify.watch(path, where)
        self._hears_all &= folder.watched
        try:
            version, names = Version.of(os.stat(path)), set(os.listdir(path))  # noqa: PTH116, PTH208
        except OSError as error:
            if not (where and isinstance(error, FileNotFoundError)):
                self._unlisted[where] = f"{'a folder in ' if where else ''}{self._root}: {error.strerror}"
            return []
        self._unlisted.pop(where, None)
        if version != folder.version:
            self._second_looks[where] = time.monotonic() + _SECOND_LOOK_S
        folder.version = version
        added = names.difference(folder.files, folder.others)
        if len(names) - len(added) != len(folder.files) + len(folder.others):
            for name in (folder.files.keys() | folder.others) - names:
                self._drop(where, name)
        return [notice for name in sorted(added) for notice in self._add(where, name, old)]

    def _add(self, where: str, name: str, old: bool) -> list[Notice]:
        folder, path = self._folders[where], f"{self._root}/{where}{name}"
        if is_scan_file(name) and (version := self.version(where + name)):
            folder.files[name] = hash(version)
            if not old:
                _bring_forward(self._newest_files, where + name, NEWEST_FILES)
            return [Notice(where + name, "old" if old else "changed", version, new=not old)]
        try:
            is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
        except OSError:
            return []
        folder.others.add(name)
        if not is_folder or name.startswith(_SKIPPED_FOLDERS) or path in self._own or where.count("/") >= 64:
            return []
        self._folders.setdefault(f"{where}{name}/", _Folder())
        _bring_forward(self._newest_folders, f"{where}{name}/", NEWEST_FOLDERS)
        return self._list(f"{where}{name}/", old)

    def _drop(self, where: str, name: str) -> None:
        self._folders[where].files.pop(name, None)
        self._folders[where].others.discard(name)
        if (prefix := f"{where}{name}/") in self._folders:
            for gone in [inner for inner in self._folders if inner.startswith(prefix)]:
                for table in self._folders, self._unlisted, self._second_looks:
                    table.pop(gone, None)

    def _all_files(self) -> Iterator[str]:
        for where, folder in list(self._folders.items()):
            yield from (where + name for name in list(folder.files))

    def _check(self, names: list[str] | set[str]) -> Iterator[Notice]:
        for name in names:
            where, own_name = _split(name)
            known = self._folders[where].files if where in self._folders else {}
            if own_name in known and (version := self.version(name)) and hash(version) != known[own_name]:
                known[own_name] = hash(version)
                _bring_forward(self._newest_files, name, NEWEST_FILES)
                yield Notice(name, "changed", version)


def _as_tidied(notice: Notice) -> Notice:
    """An old scan that is filed away under another name does not mean that its subject is back."""
    return notice._replace(how="old" if notice.version.age_s > LONG_AGO_S else "closed")


def _split(name: str) -> tuple[str, str]:
    cut = name.rfind("/") + 1
    return name[:cut], name[cut:]


def _bring_forward(newest: OrderedDict[str, None], name: str, most: int) -> None:
    newest[name] = None
    newest.move_to_end(name)
    if len(newest) > most:
        newest.popitem(last=False)
