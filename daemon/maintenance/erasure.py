"""The form that `replay` still calls."""

from pathlib import Path
from typing import Any

from nasion.daemon.storage import copies


def at_station(state: Any, copy: Any, _: Any) -> None:
    copies.note_copy(state, copy.kind, Path(copy.path))


note_copy: Any = None
