"""Run one function over many scan files: in order, past bad files, on every core or a cluster, and resumably."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from nasion.daemon.batch.results import FileResult, Item, Value, attempt

# Up to this many files, starting other processes costs more than it saves.
FEW_FILES = 3


@dataclass(frozen=True)
class BatchOptions:
    """Where a run over many files does its work.

    `jobs` is the number of cores, or None for all. `scheduler` is a Dask address. `resume` keeps finished work.
    """

    jobs: int | None = None
    scheduler: str | None = None
    resume: Path | None = None

    @property
    def cores(self) -> int:
        return self.jobs or len(os.sched_getaffinity(0))


def run_files(
    function: Callable[[Path], Value],
    sources: Sequence[str],
    kind: type[Value],
    batch: BatchOptions,
    prints: bool = True,
) -> Iterator[FileResult[Value]]:
    """Call a function on each file, and give the results in order.

    `function` must be picklable, and its `repr` must show whatever its answers depend on. `kind` is their msgspec
    type. `prints` says that the caller prints each result, so that the progress bar is cleared first.
    """
    with ExitStack() as stack:
        if batch.resume is None:
            results = _compute(function, sources, batch)
        else:
            from nasion.daemon.batch.cache import ResultCache

            finished = stack.enter_context(closing(ResultCache(batch.resume, repr(function), kind)))
            results = finished.completed(sources, lambda missing: _compute(function, missing, batch))
        stack.enter_context(closing(results))
        yield from with_progress(results, len(sources), "Scans", prints)


def with_progress(items: Iterable[Item], total: int, label: str, prints: bool = False) -> Iterator[Item]:
    """Pass the items on, with a bar on standard error if that is a terminal. It starts no thread, so forks are safe."""
    if total <= FEW_FILES or not sys.stderr.isatty():
        yield from items
        return
    import click

    shares_terminal = prints and sys.stdout.isatty()
    with click.progressbar(length=total, label=label, file=sys.stderr, show_pos=True) as bar:
        for item in items:
            if shares_terminal:
                click.echo("\r\033[K", nl=False, err=True)
            yield item
            bar.update(1)


def _compute(
    function: Callable[[Path], Value], sources: Sequence[str], batch: BatchOptions
) -> Generator[FileResult[Value], None, None]:
    if batch.scheduler and sources:
        from nasion.daemon.batch.executors import on_cluster

        yield from on_cluster(function, sources, batch.scheduler)
    elif batch.cores == 1 or len(sources) <= FEW_FILES:
        yield from (attempt(function, source) for source in sources)
    else:
        from nasion.daemon.batch.executors import on_cores

        # The first file loads the kernels and models here, once, and the forked processes inherit them.
        yield attempt(function, sources[0])
        yield from on_cores(function, sources[1:], batch.cores)
