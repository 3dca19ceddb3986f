"""The backups, recordings and exports made of a station's data. Forgetting cannot reach them, and lists them."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from nasion.daemon.protocol.wire import as_text
from nasion.daemon.storage.json_files import read_stored, write_stored
from nasion.daemon.storage.state_folder import StateFolder, exclusive, private_folder
from nasion.pipeline.support.storage import DamageError

CopyKind = Literal["backup", "recording", "export"]
_LOCK_WAIT_S = 30.0


class _Copies(Struct):
    copies: list[str]
    version: int = 1


def note_copy(state: StateFolder, kind: CopyKind, path: Path) -> None:
    """Remember where a copy was written. Any process may call this, whether the station runs or not."""
    entry = f"{kind} {as_text(str(path.absolute()))}"
    private_folder(state.path)
    with exclusive(state.path / "copies.lock", f"{state.copies} is in use", _LOCK_WAIT_S):
        if entry not in (known := noted_copies(state)):
            write_stored(state.copies, _Copies([*known, entry]))


def noted_copies(state: StateFolder) -> list[str]:
    """The kind and path of each copy. A damaged list stops neither a forgetting nor a backup."""
    try:
        return read_stored(state.copies, _Copies, "a list of copies").copies if state.copies.exists() else []
    except DamageError:
        return ["earlier backups, recordings and exports, whose list was damaged"]
