"""Running drivers, each on a thread, and sending what they capture to the bus."""

import select
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import structlog

from nasion.daemon.client.address import Address
from nasion.daemon.client.sender import Sender
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.daemon.settings.model import SourceEntry
from nasion.daemon.storage.state_folder import StateFolder, exclusive, private_folder
from nasion.drivers.capture import Capture, Condition, Unreadable
from nasion.drivers.registry import load_driver
from nasion.drivers.source import Source
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.allocator import keep_freed_memory

log = structlog.get_logger()
POLL_S = 0.5
REOPEN_AFTER_S = 2.0
STUCK_AFTER_S = 20.0


def acquire(sources: Mapping[str, SourceEntry], state: StateFolder, address: Address) -> None:
    """Run the sources' drivers and send their frames to the bus, until told to stop.

    `state` holds each source's private folder. The bus may be on this host or on another.
    """
    keep_freed_memory()
    stop = Stop()
    notifier = Notifier()
    with ExitStack() as stack:
        threads = []
        for source_id, entry in sources.items():
            private_folder(state.path)
            folder = private_folder(state.spool / source_id)
            stack.enter_context(exclusive(folder / "lock", f"the source {source_id} is already running", 3.0))
            driver = load_driver(entry.driver)
            sender = Sender(address, source_id, driver.policy, entry.settings.mirrored, entry.settings.pictures)
            stack.enter_context(sender)
            sender.can_retry = driver.follow is not Source.follow
            threads.append(DriverThread(partial(driver, entry.settings, folder), sender, stop))
        notifier.ready()
        while not stop:
            if all(time.monotonic() - running.last_loop_at < STUCK_AFTER_S for running in threads):
                notifier.progress()
            select.select([stop], [], [], 1.0)
        notifier.stopping()
        for running in threads:
            running.thread.join(4 * POLL_S + 2)


class DriverThread:
    """Runs one driver. If it fails, as when a camera is unplugged, that is shown and the driver is opened again."""

    def __init__(self, open_source: Callable[[], Source], sender: Sender, stop: Stop) -> None:
        self._open = open_source
        self._sender = sender
        self._stop = stop
        self._problem: str | None = None
        self.last_loop_at = time.monotonic()
        self.thread = threading.Thread(target=self._run, name=sender.source_id, daemon=True)
        self.thread.start()

    def _run(self) -> None:
        while not self._stop:
            try:
                with self._open() as source:
                    self._pump(source)
            except Exception as error:
                expected = isinstance(error, NasionError | OSError)
                self._show(Condition(str(error) if expected else f"the driver failed: {error!r}"), not expected)
                self.last_loop_at = time.monotonic()
                select.select([self._stop], [], [], REOPEN_AFTER_S)

    def _pump(self, source: Source) -> None:
        """Pass captures to the sender, and the station's answers to the driver."""
        sender = self._sender
        followed = None
        finished = False
        sender.policy = source.policy
        while not self._stop:
            self.last_loop_at = time.monotonic()
            for frame_id, outcome in sender.outcomes():
                source.settle(frame_id, outcome)
            if (standing := sender.standing) and followed != (standing.journal_id, standing.retries):
                followed = standing.journal_id, standing.retries
                source.follow(standing.journal_id, standing.retries)
            self._show(Condition(sender.refusal) if sender.refusal else source.condition())
            if finished:
                select.select([self._stop], [], [], POLL_S)
            elif sender.wait_for_room(POLL_S):
                try:
                    # The wait is short while an acknowledgement is due, so that the driver soon drops its copy.
                    capture = source.take(POLL_S if sender.is_settled else POLL_S / 10)
                except EOFError:
                    log.info("the source has ended", source_id=sender.source_id)
                    finished = True
                    capture = None
                if capture:
                    self._send(capture)
        sender.flush(POLL_S)
        for frame_id, outcome in sender.outcomes():
            source.settle(frame_id, outcome)

    def _send(self, capture: Capture) -> None:
        """A scan that cannot be sent becomes a rejection, or the driver would offer it for ever."""
        try:
            self._sender.send(capture)
        except NasionError as error:
            self._sender.send(replace(capture, content=Unreadable(str(error)), name=capture.name[-1000:]))

    def _show(self, condition: Condition, with_traceback: bool = False) -> None:
        self._sender.condition = condition
        if condition.problem != self._problem:
            self._problem = condition.problem
            source_id = self._sender.source_id
            if condition.problem:
                log.warning("a source has a problem", source_id=source_id, cause=self._problem, exc_info=with_traceback)
            else:
                log.info("the source is well again", source_id=source_id)
