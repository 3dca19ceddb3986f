"""The driver for a folder that a scanner's software exports to. It never changes or deletes a file there."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from nasion.drivers.capture import Capture, Condition, Outcome
from nasion.drivers.source import Source
from nasion.drivers.watch.intake import Intake
from nasion.drivers.watch.settings import WatchSettings

_UNANSWERED_S = 15.0


class Watch(Source):
    """A thread of its own copies files as they come, also while the station has no room for them."""

    Settings = WatchSettings

    def __init__(self, settings: WatchSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._settings = settings
        self._intake = Intake(settings, folder)
        self._errands: deque[Callable[[], None]] = deque()
        self._bell = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._closed = False
        self._failure: BaseException | None = None
        self._stepped = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)
        self._thread.start()

    def take(self, timeout_s: float) -> Capture | None:
        if self._failure:
            raise self._failure
        entry = self._intake.spool.next_ready(timeout_s)
        if entry is None:
            return None
        content = self._intake.spool.content(entry, self._settings.units, self._settings.view)
        if content is None:
            self._ask(partial(self._intake.take_again, entry))
            return None
        return Capture(content, entry.name, entry.frame_id, entry.taken_at, entry.origin, provisional=not entry.final)

    def settle(self, frame_id: str, outcome: Outcome) -> None:
        self._ask(partial(self._intake.settle, frame_id, outcome))

    def follow(self, journal_id: str, retries: int) -> None:
        self._ask(partial(self._intake.follow, journal_id, retries))

    def condition(self) -> Condition:
        if time.monotonic() - self._stepped > _UNANSWERED_S:
            return replace(self._intake.condition, problem=f"{self._settings.folder} does not answer")
        return self._intake.condition

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            os.eventfd_write(self._bell, 1)
            # A share that hangs must not hold up the stop.
            self._thread.join(2)
            if not self._thread.is_alive():
                os.close(self._bell)

    def _ask(self, errand: Callable[[], None]) -> None:
        if not self._closed:
            self._errands.append(errand)
            os.eventfd_write(self._bell, 1)

    def _run(self) -> None:
        try:
            while not self._closed or self._errands:
                while self._errands:
                    self._errands.popleft()()
                if not self._closed:
                    self._intake.step(self._bell)
                self._stepped = time.monotonic()
        except BaseException as error:
            self._failure = error
        finally:
            self._intake.close()
