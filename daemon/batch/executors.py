"""The two ways to work on many files at once: forked processes here, or a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from nasion.daemon.batch.results import FileResult, Value, attempt
from nasion.pipeline.errors import NasionError

CRASHED = "the process that read it crashed or ran out of memory"
# Enough files are under way that a slow one idles no core, and few enough that their results stay small.
FILES_AHEAD_PER_CORE = 16
FILES_AHEAD_ON_CLUSTER = 2000
CONNECT_TIMEOUT_S = 10
_function: Callable[[Path], Any]


def on_cores(function: Callable[[Path], Value], sources: Sequence[str], jobs: int) -> Iterator[FileResult[Value]]:
    """Work in forked processes. After a crash the oldest file runs alone, and is refused only if it crashes again."""
    done, alone = 0, False
    while done < len(sources):
        batch = sources[done : done + 1] if alone else sources[done:]
        try:
            for result in _until_crash(function, batch, min(jobs, len(batch))):
                done += 1
                yield result
        except BrokenProcessPool:
            if not alone:
                alone = True
                continue
            yield FileResult(sources[done], CRASHED)
            done += 1
        alone = False


def _until_crash(function: Callable[[Path], Value], sources: Sequence[str], jobs: int) -> Iterator[FileResult[Value]]:
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_process, (function,))
    submitted = (pool.submit(_attempt, source) for source in sources)
    try:
        running: deque[Future[FileResult[Value]]] = deque(islice(submitted, jobs * FILES_AHEAD_PER_CORE))
        while running:
            yield running.popleft().result()
            running.extend(islice(submitted, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def _start_process(function: Callable[[Path], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _attempt(source: str) -> FileResult[Any]:
    return attempt(_function, source)


def on_cluster(function: Callable[[Path], Value], sources: Sequence[str], address: str) -> Iterator[FileResult[Value]]:
    """Work on a Dask cluster, whose workers open the files under the same paths. A lost worker's files run again."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise NasionError("--scheduler needs Dask: install nasion with its `cluster` extra") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise NasionError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        # A task, unlike scattered data, is computed again if the worker that held it dies.
        shared, folder = client.submit(_same, function, pure=False), str(Path.cwd())

        def submit(source: str) -> Any:
            return client.submit(attempt, shared, source, folder, pure=False)

        def result(source: str, future: Any) -> FileResult[Value]:
            # Dask blames every file on a worker that keeps dying, so a blamed one gets a run of its own.
            with suppress(KilledWorker):
                return future.result()
            with suppress(KilledWorker):
                return submit(source).result()
            return FileResult(source, CRASHED)

        submitted = ((source, submit(source)) for source in sources)
        try:
            running = deque(islice(submitted, FILES_AHEAD_ON_CLUSTER))
            while running:
                yield result(*running.popleft())
                running.extend(islice(submitted, 1))
        except Exception as error:
            raise NasionError(f"the cluster at {address} stopped answering or cannot run nasion: {error!r}") from error


def _same(value: Value) -> Value:
    return value
