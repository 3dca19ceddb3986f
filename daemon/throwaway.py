"""A station that lasts as long as one command, and leaves no face behind."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def _interrupt(*_: object) -> None:
    # A second Ctrl-C would cut the tidying up short.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
