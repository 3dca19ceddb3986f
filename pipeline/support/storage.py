"""What the gallery's and the journal's files share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from nasion.pipeline.errors import NasionError


class StorageError(NasionError):
    """A database cannot be read or written. What was being written is not in it."""


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StorageError(f"{what} cannot be used: {cause}") from error
