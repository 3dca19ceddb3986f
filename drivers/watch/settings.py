"""A watched folder's table in the settings file."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from nasion.drivers.source import SourceSettings
from nasion.pipeline.conventions import UNITS, VIEWS

Seconds = Annotated[float, Meta(ge=0, le=86400)]


class WatchSettings(SourceSettings, frozen=True, kw_only=True):
    folder: Path
    units: Literal[UNITS] = "auto"  # type: ignore[valid-type]
    view: Literal[VIEWS] = "auto"  # type: ignore[valid-type]
    settle_s: Seconds = 1.0
    stall_s: Seconds = 20.0
    events: bool = True
    spool_mb: Annotated[int, Meta(ge=1, le=2**40)] = 2048
    keep_free_mb: Annotated[int, Meta(ge=0, le=2**40)] = 256
