"""The driver for a folder that a scanner's software exports to. It never changes or deletes a file there."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from nasion.drivers.capture import Capture, Condition, Content, Outcome, ScanFile, Unreadable
from nasion.drivers.source import Source
from nasion.drivers.watch.intake import Intake
from nasion.drivers.watch.settings import WatchSettings

# A share is reported when a call to it has not returned for this long.
UNANSWERED_S = 15.0
# The station refuses a time outside this range, and a file's date can be anything.
_LATEST_DATE = 9e9


class Watch(Source):
    """Sends the scan files that appear in a folder.

    A thread of its own does all work on the folder. So files are copied as they come, also while the station has no
    room for them, and a share that hangs blocks nothing else.
    """

    Settings = WatchSettings

    def __init__(self, settings: WatchSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._settings = settings
        self._intake = Intake(settings, folder)
        self._calls: deque[Callable[[], None]] = deque()
        self._wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._closed = False
        self._failure: BaseException | None = None
        self._stepped_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)
        self._thread.start()

    def take(self, timeout_s: float) -> Capture | None:
        if self._failure:
            raise self._failure
        entry = self._intake.spool.next_ready(timeout_s)
        if entry is None:
            return None
        content: Content
        if entry.cause:
            content = Unreadable(entry.cause)
        elif copy := self._intake.spool.content(entry):
            content = ScanFile(copy.data, copy.sidecars, str(self._settings.units), self._settings.view)
        else:
            self._call_in_thread(partial(self._intake.take_again, entry))
            return None
        return Capture(
            content,
            entry.name,
            entry.frame_id,
            captured_at=min(max(entry.version.date, 0.0), _LATEST_DATE),
            origin=entry.origin,
            provisional=not entry.final,
            made_at=entry.made_at,
            replaces=entry.replaces,
            former_id=entry.former_id,
        )

    def settle(self, frame_id: str, outcome: Outcome) -> None:
        self._call_in_thread(partial(self._intake.settle, frame_id, outcome))

    def follow(self, journal_id: str, retries: int) -> None:
        self._call_in_thread(partial(self._intake.follow, journal_id, retries))

    def condition(self) -> Condition:
        if time.monotonic() - self._stepped_at > UNANSWERED_S:
            return replace(self._intake.condition, problem=f"{self._settings.folder} does not answer")
        return self._intake.condition

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            os.eventfd_write(self._wake_fd, 1)
            # A share that hangs must not hold up the stop.
            self._thread.join(2)
            if not self._thread.is_alive():
                os.close(self._wake_fd)

    def _call_in_thread(self, call: Callable[[], None]) -> None:
        if not self._closed:
            self._calls.append(call)
            os.eventfd_write(self._wake_fd, 1)

    def _run(self) -> None:
        try:
            with closing(self._intake):
                while not self._closed or self._calls:
                    while self._calls:
                        self._calls.popleft()()
                    if not self._closed:
                        self._intake.step(self._wake_fd)
                    self._stepped_at = time.monotonic()
        except BaseException as error:
            self._failure = error
