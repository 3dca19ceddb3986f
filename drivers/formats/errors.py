"""The errors with which a scan file is refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nasion.pipeline.errors import NasionError


class ScanError(NasionError):
    """A scan file cannot be read or written.

    `cause` never holds the scan's path, so whoever reads a copy can set `path` to the original.
    """

    def __init__(self, cause: str, path: Path | str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"


class IncompleteScanError(ScanError):
    """The file is empty or cut short, or lacks a file beside it. Its writer may not have finished."""


class DamagedScanError(ScanError):
    """The file breaks its format's rules."""


def cut_short(evidence: str) -> IncompleteScanError:
    """The refusal of a file that ends too early."""
    return IncompleteScanError(f"the file is cut short ({evidence}); export or copy it again")


def damaged(evidence: str) -> DamagedScanError:
    """The refusal of a file that breaks its format's rules."""
    return DamagedScanError(f"the file is damaged ({evidence}); export it again")


def line_at(content: bytes, position: int) -> str:
    """The words "line N" for the line that holds a byte."""
    breaks = content.count(b"\n", 0, position) or content.count(b"\r", 0, position)
    return f"line {breaks + 1}"


def word_at(content: bytes, position: int) -> str:
    """The start of the text at a byte, quoted and safe to print."""
    word = re.match(rb"\s*(,?[^\s,]*)", content[position : position + 24])
    return ascii(word[1].decode("latin-1") if word else "")


def not_a_number(content: bytes, position: int) -> ScanError:
    """The refusal of the word at a byte, where a number should be."""
    if re.fullmatch(rb"[-+]?([\d.]*([eE][-+]?)?|[nN][aA]?|[iI][nN]?)", content[position : position + 64]):
        return cut_short("it ends in the middle of a number")
    return damaged(f"{line_at(content, position)} has {word_at(content, position)} where a number belongs")


@contextmanager
def library_errors(what: str) -> Iterator[None]:
    """Turns whatever a library raises over bad input into a refusal. `what` is the format that it was reading."""
    try:
        yield
    except (ScanError, MemoryError):
        raise
    except Exception as error:
        raise damaged(f"it cannot be read as {what}: {str(error)[:120]!a}") from error


def moved_texture() -> ScanError:
    """The error for a texture that has a transform, which no reader applies."""
    return ScanError("a texture transform moves it; export it with that transform applied")
