"""Reading one version of a file that another program may be writing."""

import errno
import fcntl
import os
import signal
from pathlib import Path

from nasion.drivers.scan_files import LARGEST_BYTES
from nasion.drivers.watch.version import Version, may_be_share

# These errors are about the file. Any other is about the share, and an outage never rejects a scan.
_REFUSALS = {errno.EACCES, errno.EPERM, errno.EBUSY, errno.EAGAIN, errno.ETXTBSY}


class NotReadyError(Exception):
    """The file cannot be read now.

    If that lasts, the file is rejected with `cause`. Without a cause it is waited for. `lasting` skips the wait.
    """

    def __init__(self, cause: str | None = None, lasting: bool = False) -> None:
        self.cause = cause
        self.lasting = lasting


def read_version(path: Path, version: Version, room: int = LARGEST_BYTES, even_if_open: bool = False) -> bytes:
    """The file's bytes, if it is that version both before and after reading and nobody has it open for writing."""
    try:
        # Opened without blocking, in case a pipe has taken the file's place.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if Version.of(os.fstat(file.fileno())) != version:
                raise NotReadyError
            if version.size > room:
                cause = f"it is past a station's limit of {LARGEST_BYTES >> 20} MB; crop or thin the scan"
                raise NotReadyError(cause, lasting=True)
            if not even_if_open and _has_writer(file.fileno()):
                raise NotReadyError
            data = file.read(version.size) or b""
            if len(data) != version.size or Version.of(os.fstat(file.fileno())) != version:
                raise NotReadyError
    except OSError as error:
        cause = f"the file cannot be read: {error.strerror}"
        raise NotReadyError(cause if error.errno in _REFUSALS else None) from error
    return data


def _has_writer(fd: int) -> bool:
    """Ask for a read lease, which the kernel refuses while a file is open for writing.

    Only the file's owner may ask, and shares refuse for reasons of their own. The answer is then False.
    """
    if may_be_share(os.fstat(fd)):
        return False
    try:
        # A writer that opens the file just now breaks the lease with a signal. SIGURG is ignored by default.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False
