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
    """Set the name that `top` shows for this process."""
    ctypes.CDLL(None).prctl(_SET_NAME, name.encode())


class Stop:
    """Tells a loop when to end: it is true once SIGTERM or SIGINT has come.

    Poll its `fileno()` beside other work to wake at once. Make it on the main thread.
    """

    def __init__(self) -> None:
        self._asked = False
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self.ask)

    def ask(self, *_: object) -> None:
        self._asked = True
        with suppress(OSError):
            self._wake_writer.send(b"!")

    def fileno(self) -> int:
        return self._wake_reader.fileno()

    def __bool__(self) -> bool:
        return self._asked


class Notifier:
    """Reports readiness and progress to systemd or our supervisor, by the sd_notify protocol, if either listens."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.every_s = min(int(os.environ.get("WATCHDOG_USEC") or 4_000_000) / 4e6, 1.0)
        self._reported_at = 0.0

    def ready(self) -> None:
        self._notify("READY=1")

    def progress(self) -> None:
        """Feed the watchdog. Call it only from the loop that does the work, so that a hang is noticed."""
        if time.monotonic() - self._reported_at >= self.every_s * 0.9:
            self._reported_at = time.monotonic()
            self._notify("WATCHDOG=1")

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    def _notify(self, state: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(state.encode(), self._address)
