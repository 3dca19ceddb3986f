"""A station that lasts as long as one command, and leaves no face behind."""

import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nasion.daemon.config import Settings
from nasion.daemon.station import launched
from nasion.daemon.transport import Address
from nasion.pipeline.errors import NasionError

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def interrupt_on_signals() -> None:
    """Being stopped, or losing the terminal, unwinds as Ctrl-C does."""
    for number in _SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, _interrupt)


@contextmanager
def throwaway_state(purpose: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"nasion-{purpose}-") as folder:
        yield Path(folder)


@contextmanager
def quietly_launched(settings: Settings) -> Iterator[Address]:
    """The station's log would come between the results, so its end is told only if the station does not start."""
    reading, writing = os.pipe()
    last_lines = deque[str](maxlen=3)
    with open(reading, errors="replace") as log, ExitStack() as stack:  # noqa: PTH123
        listener = threading.Thread(target=last_lines.extend, args=[log], daemon=True)
        listener.start()
        stack.callback(listener.join)
        try:
            with open(writing, "wb") as stderr:  # noqa: PTH123
                address = stack.enter_context(launched(settings, log=stderr))
        except NasionError as error:
            listener.join()
            raise NasionError(f"{error}: {''.join(last_lines).strip()}") from error
        yield address


def _interrupt(*_: object) -> None:
    # A second Ctrl-C would cut the tidying up short.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
