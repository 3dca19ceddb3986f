"""The result of a job on one file: its value, or why the file was refused."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from nasion.drivers.formats.errors import ScanError
from nasion.pipeline.errors import NasionError

Value = TypeVar("Value")
Item = TypeVar("Item")


@dataclass(frozen=True)
class FileResult(Generic[Value]):
    """What came of one file: a value, or else the cause of its refusal."""

    source: str
    error: str | None = None
    value: Value | None = None

    def then(self, step: Callable[[Value], Item]) -> "FileResult[Item]":
        """What a further step makes of the value. The step may refuse the file too."""
        if self.value is None:
            return FileResult(self.source, self.error)
        try:
            return FileResult(self.source, value=step(self.value))
        except NasionError as error:
            return FileResult(self.source, str(error))


def attempt(function: Callable[[Path], Value], source: str, folder: str = "") -> FileResult[Value]:
    """One file's outcome. A relative `source` starts from `folder`."""
    try:
        return FileResult(source, value=function(Path(folder, source)))
    except ScanError as error:
        return FileResult(source, error.cause)
    except NasionError as error:
        return FileResult(source, str(error))
    except Exception as error:
        return FileResult(source, f"nasion failed on this file: {error!r}")
