"""Run one function over many scan files: in order, past bad files, on every core or a cluster, and resumably."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from nasion.drivers.formats.errors import ScanError
from nasion.pipeline.errors import NasionError

Value = TypeVar("Value")
Item = TypeVar("Item")
# Up to this many files, starting other processes costs more than it saves.
FEW_FILES = 3


@dataclass(frozen=True)
class Spread:
    """How a run is spread out. `jobs` is every core if None. `resume` is a file that keeps finished work."""

    jobs: int | None = None
    scheduler: str | None = None
    resume: Path | None = None

    @property
    def cores(self) -> int:
        return self.jobs or len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    """What came of one file: a value, or else the cause of its refusal."""

    source: str
    error: str | None = None
    value: Value | None = None

    def then(self, step: Callable[[Value], Item]) -> "Outcome[Item]":
        """What a further step makes of the value. The step may refuse the file too."""
        if self.value is None:
            return Outcome(self.source, self.error)
        try:
            return Outcome(self.source, value=step(self.value))
        except NasionError as error:
            return Outcome(self.source, str(error))


def run_files(
    function: Callable[[Path], Value],
    sources: Sequence[str],
    kind: type[Value],
    spread: Spread,
    prints: bool = True,
) -> Iterator[Outcome[Value]]:
    """`function` can be pickled, and its `repr` holds whatever its answers depend on. `kind` is their msgspec type.

    `prints` says that the caller prints each outcome, so the progress bar has to make way.
    """
    with ExitStack() as stack:
        if spread.resume is None:
            outcomes = _compute(function, sources, spread)
        else:
            from nasion.daemon.finished_work import FinishedWork

            finished = stack.enter_context(closing(FinishedWork(spread.resume, repr(function), kind)))
            outcomes = finished.completed(sources, lambda missing: _compute(function, missing, spread))
        stack.enter_context(closing(outcomes))
        yield from with_progress(outcomes, len(sources), "Scans", prints)


def attempt(function: Callable[[Path], Value], source: str, folder: str = "") -> Outcome[Value]:
    """One file's outcome. A relative `source` starts from `folder`."""
    try:
        return Outcome(source, value=function(Path(folder, source)))
    except ScanError as error:
        return Outcome(source, error.cause)
    except NasionError as error:
        return Outcome(source, str(error))
    except Exception as error:
        return Outcome(source, f"nasion failed on this file: {error!r}")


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
    function: Callable[[Path], Value], sources: Sequence[str], spread: Spread
) -> Generator[Outcome[Value], None, None]:
    if spread.scheduler and sources:
        from nasion.daemon.pools import on_cluster

        yield from on_cluster(function, sources, spread.scheduler)
    elif spread.cores == 1 or len(sources) <= FEW_FILES:
        yield from (attempt(function, source) for source in sources)
    else:
        from nasion.daemon.pools import on_cores

        # The first file loads the kernels and models here, once, and the forked processes inherit them.
        yield attempt(function, sources[0])
        yield from on_cores(function, sources[1:], spread.cores)
