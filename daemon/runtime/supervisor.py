"""Keeping a few forked processes alive, for `nasion run` and for workers, whose scans may kill them.

A part talks to its supervisor as it would to systemd. Parts that need the models are forked after those are loaded,
so that they share that memory, compile nothing twice, and restart in milliseconds.
"""

import gc
import multiprocessing
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

import structlog

from nasion.daemon.runtime.process import Notifier, Stop, name_process, stop_with_parent
from nasion.pipeline.errors import NasionError

log = structlog.get_logger()
REFUSED = 2
STOP_WITHIN_S = 8.0
START_WITHIN_S = 3600.0
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


@dataclass(eq=False)
class Part:
    """One supervised process of a station, such as the bus or a worker.

    `run` is called in a child process, where `last_pid` and `last_exit` say how the one before it ended. A part that
    shows no progress for `watchdog_s` is killed and started again. Parts with a lower `stops` are stopped first.
    """

    name: str
    run: Callable[[], None]
    preloaded: bool = True
    watchdog_s: float = 60.0
    stops: int = 0
    last_pid: int = 0
    last_exit: int = 0


class _Child:
    def __init__(self, part: Part) -> None:
        self.part = part
        self.process: BaseProcess | None = None
        self.ready = self.was_ever_ready = False
        self.heard_at = self.start_at = self.delay_s = 0.0
        self.notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.notify_socket.bind("")

    def start(self) -> None:
        self.process = multiprocessing.get_context("fork").Process(target=self._run_in_child, args=(os.getpid(),))
        self.ready, self.heard_at = False, time.monotonic()
        self.started = self.heard_at
        # Until the child has its own handlers, a signal meant for it would stop the supervisor instead.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)

    def read_notifications(self) -> None:
        while select.select([self.notify_socket], [], [], 0)[0]:
            if self.notify_socket.recv(256) == b"READY=1":
                self.ready = self.was_ever_ready = True
            self.heard_at = time.monotonic()

    def check(self) -> None:
        """Start the process if it is due, and kill it if it has stopped reporting."""
        now = time.monotonic()
        if self.process is None:
            if now >= self.start_at:
                self.start()
        elif (status := self.process.exitcode) is not None:
            self.part.last_pid, self.part.last_exit = self.process.pid or 0, status
            self.process.close()
            self.process, self.ready = None, False
            if status == REFUSED and not self.was_ever_ready:
                raise NasionError(f"the {self.part.name} could not start")
            # A part that keeps failing is restarted ever more slowly. One that was killed is restarted at once.
            self.delay_s = min(2 * self.delay_s + 0.1, 10.0) if status >= 0 and now - self.started < 10 else 0.0
            self.start_at = now + self.delay_s + 0.02
            log.warning("a part ended, and is started again", name=self.part.name, status=status)
        elif now - self.heard_at > (self.part.watchdog_s if self.ready else START_WITHIN_S):
            log.error("a part makes no progress, and is killed", name=self.part.name)
            self.process.kill()

    def _run_in_child(self, supervisor: int) -> None:
        stop_with_parent(signal.SIGKILL)
        name_process(f"nasion-{self.part.name}")
        if os.getppid() != supervisor:
            return
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        os.environ["NOTIFY_SOCKET"] = "@" + self.notify_socket.getsockname()[1:].decode()
        os.environ.pop("WATCHDOG_USEC", None)
        structlog.contextvars.bind_contextvars(part=self.part.name)
        try:
            self.part.run()
        except NasionError as error:
            log.error("cannot run", cause=str(error))
            sys.exit(REFUSED)
        except Exception:
            log.exception("failed")
            sys.exit(1)


def supervise(parts: Sequence[Part], preload: Callable[[], object]) -> None:
    """Keep the parts running until SIGTERM or SIGINT.

    Call it before any thread or ZeroMQ socket exists, since those do not survive a fork.
    """
    notifier, children = Notifier(), [_Child(part) for part in parts]
    try:
        # Loading may compile for many seconds, so a stop signal ends it at once.
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: sys.exit(0))
        for child in children:
            if not child.part.preloaded:
                child.start()
        preload()
        gc.freeze()
        _keep_running(children, Stop(), notifier)
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        notifier.stopping()
        _stop_all(children)


def _keep_running(children: list[_Child], stop: Stop, notifier: Notifier) -> None:
    announced = False
    while not stop:
        for child in children:
            child.read_notifications()
            child.check()
        if not announced and all(child.ready for child in children):
            announced = True
            notifier.ready()
            log.info("running", parts=[child.part.name for child in children])
        if announced:
            notifier.progress()
        sentinels = [child.process.sentinel for child in children if child.process]
        is_steady = announced and len(sentinels) == len(children)
        select.select([stop.fileno(), *sentinels], [], [], notifier.every_s if is_steady else 0.02)


def _stop_all(children: list[_Child]) -> None:
    deadline = time.monotonic() + STOP_WITHIN_S
    for turn in sorted({child.part.stops for child in children}):
        processes = [child.process for child in children if child.process and child.part.stops == turn]
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(max(deadline - time.monotonic(), 2.0))
            process.kill()
            process.join()
