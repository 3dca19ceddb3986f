"""Small helpers for working with files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nasion.pipeline.errors import NasionError


@contextmanager
def file_errors(path: Path | str, problem: str = "") -> Iterator[None]:
    """Turn an `OSError` into a message that names the file: "PATH: PROBLEM: the system's cause"."""
    try:
        yield
    except OSError as error:
        parts = [str(path), problem, error.strerror or str(error)]
        raise NasionError(": ".join(filter(None, parts))) from error


def natural_key(name: str) -> list[str | int]:
    """A sort key that puts scan2 before scan10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))]
