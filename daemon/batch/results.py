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
    """The result of a job on one file: a value, or else why the file was refused."""

    source: str
    error: str | None = None
    value: Value | None = None

    def then(self, step: Callable[[Value], Item]) -> "FileResult[Item]":
        """Apply a further step to the value. If the step raises `NasionError`, the file is refused."""
        if self.value is None:
            return FileResult(self.source, self.error)
        try:
            return FileResult(self.source, value=step(self.value))
        except NasionError as error:
            return FileResult(self.source, str(error))


def attempt(function: Callable[[Path], Value], source: str, folder: str = "") -> FileResult[Value]:
    """Call a function on one file, turning any error into a refusal. A relative `source` starts from `folder`."""
    try:
        return FileResult(source, value=function(Path(folder, source)))
    except ScanError as error:
        return FileResult(source, error.cause)
    except NasionError as error:
        return FileResult(source, str(error))
    except Exception as error:
        return FileResult(source, f"nasion failed on this file: {error!r}")
