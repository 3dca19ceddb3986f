"""Telling one version of a file from another."""

import hashlib
import os
import stat
from pathlib import Path
from typing import NamedTuple, Self


class Version(NamedTuple):
    """What the file system says of a file. Any write, and any change of date, mode or owner, changes it."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @classmethod
    def at(cls, path: Path | str) -> Self | None:
        """The version of the file at this path, or None if no ordinary file can be seen there."""
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path would double the cost of polling)
        except (OSError, ValueError):
            return None
        return cls.of(status) if stat.S_ISREG(status.st_mode) else None

    @property
    def date(self) -> float:
        """The file's own time in seconds since 1970, by the clock of whoever wrote it."""
        return self.modified_ns / 1e9

    @property
    def touched_at(self) -> float:
        """When the file was last written, copied or changed in any other way."""
        return max(self.modified_ns, self.changed_ns) / 1e9


def digest(*parts: object) -> str:
    """A short id for some values that does not reveal them."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def may_be_share(status: os.stat_result) -> bool:
    """Whether other hosts may write to this file system unseen. Network file systems have no block device."""
    return os.major(status.st_dev) == 0
