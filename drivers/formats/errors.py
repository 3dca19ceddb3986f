"""Why a file is not read."""

from pathlib import Path

from nasion.pipeline.errors import NasionError


class ScanError(NasionError):
    """`cause` never holds the scan's path, so whoever reads a copy can set `path` to the original."""

    def __init__(self, cause: str, path: Path | str | None = None) -> None:
        super().__init__(cause)
        self.cause, self.path = cause, path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"


class IncompleteScanError(ScanError):
    """The file is empty or cut short, or lacks a file beside it. Its writer may not have finished."""


def cut_short(evidence: str) -> IncompleteScanError:
    return IncompleteScanError(f"the file is cut short ({evidence}); export or copy it again")


def damaged(evidence: str) -> ScanError:
    return ScanError(f"the file is damaged ({evidence}); export it again")


def line_at(content: bytes, position: int) -> str:
    """Names the line that holds a byte."""
    breaks = content.count(b"\n", 0, position) or content.count(b"\r", 0, position)
    return f"line {breaks + 1}"


def word_at(content: bytes, position: int) -> str:
    """The start of the text at a byte, quoted and safe to print."""
    return ascii(b"".join(content[position : position + 24].split()[:1]).decode("latin-1"))


def not_a_number(content: bytes, position: int) -> ScanError:
    if len(content[position : position + 64].split()) == 1 and len(content) - position < 64 and content[-1] > ord(" "):
        return cut_short("it ends in the middle of a number")
    return damaged(f"{line_at(content, position)} has {word_at(content, position)} where a number belongs")
