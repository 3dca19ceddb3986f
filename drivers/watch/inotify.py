"""Linux's file events, through the C library."""

import ctypes
import os
import struct
from collections.abc import Iterator

MODIFIED, ATTRIBUTES, CLOSED, MOVED_OUT, MOVED_IN, CREATED, DELETED = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
OVERFLOW, IS_FOLDER = 0x4000, 0x40000000
_WANTED = MODIFIED | ATTRIBUTES | CLOSED | MOVED_OUT | MOVED_IN | CREATED | DELETED
_WATCH_ENDED = 0x8000
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None)


class Inotify:
    """Where the kernel has no watch to spare this stays silent, and polling finds the files."""

    def __init__(self, enabled: bool) -> None:
        self.fd: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if enabled else -1
        self._folders: dict[int, str] = {}

    def watch(self, path: str, folder: str) -> bool:
        """Events in `path` will be given under the name `folder`."""
        number = _libc.inotify_add_watch(self.fd, os.fsencode(path), _WANTED) if self.fd >= 0 else -1
        if number >= 0:
            self._folders[number] = folder
        return bool(number >= 0)

    def events(self) -> Iterator[tuple[str, str, int, int]]:
        """Folder, name, mask and cookie of the events that have come. The two halves of a rename share a cookie."""
        try:
            data = os.read(self.fd, 1 << 18) if self.fd >= 0 else b""
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            number, mask, cookie, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            if mask & _WATCH_ENDED:
                self._folders.pop(number, None)
            elif number in self._folders or mask & OVERFLOW:
                yield self._folders.get(number, ""), os.fsdecode(data[at - length : at].rstrip(b"\0")), mask, cookie

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1
