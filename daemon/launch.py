"""Starting a station: in this process for `nasion run`, or in a child that lasts as long as one command."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
import structlog

from nasion.daemon.acquire import acquire
from nasion.daemon.bus.server import serve
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client, UnreachableError
from nasion.daemon.protocol.jobs import ExitCause, WorkerExit
from nasion.daemon.runtime.logs import start_logging
from nasion.daemon.runtime.process import NUMPY_SETTINGS, stop_with_parent
from nasion.daemon.runtime.supervisor import START_WITHIN_S, STOP_WITHIN_S, Part, supervise
from nasion.daemon.settings.model import Settings, settings_from_table, table_of
from nasion.daemon.worker import work
from nasion.drivers.formats.read import warm_up
from nasion.pipeline.analysis import Analyser
from nasion.pipeline.errors import NasionError

# A killed station's lock takes a moment to go, and a command may be holding it to edit the journal.
LOCK_PATIENCE_S = 3.0
_EXIT_CAUSES: dict[int, ExitCause] = {-signal.SIGALRM: "hung", -signal.SIGKILL: "killed"}
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def run_station(settings: Settings, dashboard: bool = True) -> None:
    """Start every part of a station and keep them running, until SIGTERM or SIGINT."""
    state = settings.folder
    address = Address(settings.state)
    worker_count = settings.workers.count
    parts = [Part("bus", partial(serve, settings, worker_count), stops=2), *_workers(settings, address, worker_count)]
    # A process for each source, so that a device's library takes no other source down with it.
    for source_id, entry in settings.sources.items():
        parts.append(Part("acquire", partial(acquire, {source_id: entry}, state, address), preloaded=False))
    parts += [Part("sink", partial(_run_sink, name, settings), preloaded=False) for name in settings.sinks]
    if dashboard and settings.dashboard.enabled:
        parts.append(Part("dashboard", partial(_serve_dashboard, settings), preloaded=False))
    with state.locked(LOCK_PATIENCE_S):
        supervise(parts, partial(_preload, settings))


def run_workers(settings: Settings, address: Address, count: int) -> None:
    """Start `count` workers and keep them running, until SIGTERM or SIGINT."""
    supervise(_workers(settings, address, count), partial(_preload, settings))


@contextmanager
def launched(
    settings: Settings, dashboard: bool = False, wait: bool = True, log: IO[Any] | int | None = None
) -> Iterator[Address]:
    """Run a station in a child process that ends with this thread. `wait` first waits until its workers are ready.

    Its log goes to `log`. Without one, its warnings go to our standard error.
    """
    command = [sys.executable, "-P", "-m", __name__]
    environment = {**NUMPY_SETTINGS, **os.environ, "NOTIFY_SOCKET": ""}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, env=environment, process_group=0) as process:
        try:
            assert process.stdin is not None
            process.stdin.write(msgspec.json.encode([table_of(settings), dashboard, log is None]) + b"\n")
            process.stdin.flush()
            if wait:
                _wait_for_workers(process, settings, time.monotonic() + START_WITHIN_S)
            yield Address(settings.state)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3 * STOP_WITHIN_S)
            process.kill()


def interrupt_on_signals() -> None:
    """Make SIGTERM and the loss of the terminal raise `KeyboardInterrupt`, as Ctrl-C does."""
    for number in _SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, _interrupt)


@contextmanager
def throwaway_state(purpose: str) -> Iterator[Path]:
    """A temporary state folder, which is deleted when the block ends."""
    with tempfile.TemporaryDirectory(prefix=f"nasion-{purpose}-") as folder:
        yield Path(folder)


@contextmanager
def quietly_launched(settings: Settings) -> Iterator[Address]:
    """A station in a child process whose log is hidden. The log's last lines are shown if it does not start."""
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


def _wait_for_workers(process: "subprocess.Popen[bytes]", settings: Settings, deadline: float) -> None:
    with Client(Address(settings.state), timeout_s=0.5) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(UnreachableError):
                if len(client.status().workers) >= settings.workers.count:
                    return
            time.sleep(0.02)
    raise NasionError(f"the station in {settings.state} did not start")


def _workers(settings: Settings, address: Address, count: int) -> list[Part]:
    def worker() -> Part:
        def run() -> None:
            stopped = not part.last_pid or part.last_exit in (0, -signal.SIGTERM, -signal.SIGINT)
            cause = _EXIT_CAUSES.get(part.last_exit, "crashed")
            work(address, _worker_id(os.getpid()), None if stopped else WorkerExit(_worker_id(part.last_pid), cause))

        # A scan's own timeout comes first. The watchdog is for a worker that is stuck outside any scan.
        part = Part("worker", run, watchdog_s=settings.workers.timeout_s + 120, stops=1)
        return part

    def _worker_id(pid: int) -> str:
        return f"{socket.gethostname()}/{run_id}/{pid}"

    run_id = os.urandom(4).hex()
    return [worker() for _ in range(count)]


def _serve_dashboard(settings: Settings) -> None:
    """Imported after the fork, so that only this part carries a web server."""
    from nasion.daemon.dashboard import server

    server.serve(settings)


def _run_sink(name: str, settings: Settings) -> None:
    """Imported after the fork, so that only this part carries the sinks' libraries."""
    from nasion.daemon.sinks.runner import run_sink

    run_sink(name, settings)


def _preload(settings: Settings) -> None:
    """Load everything that compiles, so that no scan waits for it."""
    structlog.get_logger().info("loading the models; a first start also compiles")
    Analyser(settings.recognition.detection, [settings.recognition.verification], pictures=settings.pictures)
    warm_up()


def _run_for_parent() -> None:
    """The child of `launched`."""
    os.umask(0o077)
    stop_with_parent(signal.SIGTERM)
    table, dashboard, quiet = msgspec.json.decode(sys.stdin.readline())
    start_logging("run", quiet)
    try:
        run_station(settings_from_table(table), dashboard)
    except NasionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _run_for_parent()
