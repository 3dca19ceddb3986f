"""Reading one version of a file that somebody else may be writing."""

import errno
import fcntl
import os
import signal
from pathlib import Path

from nasion.drivers.capture import ScanFile
from nasion.drivers.formats.files import sidecars
from nasion.drivers.scan_files import LARGEST_BYTES
from nasion.drivers.watch.finder import Version

# The file's own doing. Any other error is the share's, and an outage never counts against a scan.
_REFUSALS = {errno.EACCES, errno.EPERM, errno.EBUSY, errno.EAGAIN, errno.ETXTBSY}


class BusyError(Exception):
    """The file is not ready. If it stays so, `cause` rejects it; without one it is waited for."""

    def __init__(self, cause: str | None = None, lasting: bool = False) -> None:
        self.cause, self.lasting = cause, lasting


def read_version(path: Path, version: Version, heed_writers: bool) -> ScanFile:
    """The file with its sidecars, if it is that version both before and after."""
    try:
        data, read = _read(path, heed_writers, LARGEST_BYTES)
        if read != version:
            raise BusyError
        return ScanFile(data, read_sidecars(path, heed_writers, LARGEST_BYTES - len(data)))
    except OSError as error:
        raise BusyError(f"the file cannot be read: {error.strerror}" if error.errno in _REFUSALS else None) from error


def read_sidecars(path: Path, heed_writers: bool = True, room: int = LARGEST_BYTES) -> dict[str, bytes]:
    found = {}
    for file in sidecars(path):
        found[str(file.relative_to(path.parent))] = data = _read(file, heed_writers, room)[0]
        room -= len(data)
    return found


def _read(path: Path, heed_writers: bool, room: int) -> tuple[bytes, Version]:
    # Not blocking, in case a pipe has taken the file's place.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        before = Version.of(os.fstat(file.fileno()))
        if before.size > room:
            cause = f"it is past a station's limit of {LARGEST_BYTES >> 20} MB; crop or thin the scan"
            raise BusyError(cause, lasting=True)
        if heed_writers and _has_writer(file.fileno()):
            raise BusyError
        data = file.read(before.size) or b""
        if len(data) != before.size or Version.of(os.fstat(file.fileno())) != before:
            raise BusyError
    return data, before


def _has_writer(fd: int) -> bool:
    """The kernel grants no read lease on a file that is open for writing. Only the file's owner may ask."""
    # Network file systems refuse leases for reasons of their own, and have no block device.
    if os.major(os.fstat(fd).st_dev) == 0:
        return False
    try:
        # A writer who comes in this instant breaks the lease with a signal, and SIGURG is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False
