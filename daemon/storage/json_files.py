"""Small private files: each is replaced whole, and a JSON one carries a format version."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import msgspec

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors
from nasion.pipeline.support.ownership import make_private_file
from nasion.pipeline.support.storage import DamageError

Stored = TypeVar("Stored")


class _Versioned(msgspec.Struct):
    version: int


def write_private(path: Path, data: bytes) -> None:
    """Replace a file whole, so that no reader sees a part of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with file_errors(path), ExitStack() as cleanup:
        cleanup.callback(draft.unlink, missing_ok=True)
        make_private_file(draft)
        with draft.open("wb") as file:
            file.write(data)
            # A file system writes out a file that replaces another before the rename, but not a new one.
            if not path.exists():
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)


def write_stored(path: Path, value: msgspec.Struct) -> None:
    write_private(path, msgspec.json.encode(value) + b"\n")


def read_stored(path: Path, kind: type[Stored], what: str) -> Stored:
    """Read a file that `write_stored` wrote. `what` names its contents for the error message."""
    try:
        with file_errors(path):
            text = path.read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).version) > 1:
            raise NasionError(f"{path}: written by a newer release of nasion (format {version})")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise DamageError(f"{path}: not {what}: {error}") from error
