"""What every long-running part shares: stopping on a signal, and telling systemd or a supervisor of its progress."""

import ctypes
import os
import signal
import socket
import time
from contextlib import suppress

# Environment variables that every process sets before numpy loads, unless the user has set them.
NUMPY_SETTINGS = {
    # The matrices are small: BLAS threads would only spin, and take cores from other scans.
    "OPENBLAS_NUM_THREADS": "1",
    # Once memory is fragmented, waiting for huge pages triples the time to read a large scan.
    "NUMPY_MADVISE_HUGEPAGE": "0",
}
_SET_PARENT_DEATH_SIGNAL, _SET_NAME = 1, 15


def stop_with_parent(number: signal.Signals) -> None:
    """Have the kernel send this signal when the parent ends, however it ends."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(number))


def name_process(name: str) -> None:
    """As `top` shows it."""
    ctypes.CDLL(None).prctl(_SET_NAME, name.encode())


class Stop:
    """True once SIGTERM or SIGINT has come. Poll `fileno()` beside other work to wake at once. Main thread only."""

    def __init__(self) -> None:
        self._asked = False
        self._ear, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self.ask)

    def ask(self, *_: object) -> None:
        self._asked = True
        with suppress(OSError):
            self._bell.send(b"!")

    def fileno(self) -> int:
        return self._ear.fileno()

    def __bool__(self) -> bool:
        return self._asked


class Notifier:
    """The sd_notify protocol. Without `NOTIFY_SOCKET` it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.every_s = min(int(os.environ.get("WATCHDOG_USEC") or 4_000_000) / 4e6, 1.0)
        self._fed_at = 0.0

    def ready(self) -> None:
        self._tell("READY=1")

    def progress(self) -> None:
        """Call from the loop that does the work, and from nowhere else, so that a stuck loop starves the watchdog."""
        if time.monotonic() - self._fed_at >= self.every_s * 0.9:
            self._fed_at = time.monotonic()
            self._tell("WATCHDOG=1")

    def stopping(self) -> None:
        self._tell("STOPPING=1")

    def _tell(self, state: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(state.encode(), self._address)
