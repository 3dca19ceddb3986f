"""A watched folder's table in the settings file."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from nasion.drivers.source import SourceSettings
from nasion.pipeline.conventions import VIEWS, mm_per_unit
from nasion.pipeline.errors import NasionError

Seconds = Annotated[float, Meta(ge=0, le=86400)]
View = Literal[VIEWS]  # type: ignore[valid-type]


class WatchSettings(SourceSettings, frozen=True, kw_only=True):
    """The settings of a source with the driver `watch`."""

    folder: Annotated[Path, Meta(description="The folder that the scanner's software exports to")]
    units: Annotated[str | float, Meta(description="The files' unit by name, or as millimetres per unit")] = "auto"
    view: Annotated[View, Meta(description="The axis that the scanner looked along")] = "auto"
    intrinsics: Annotated[
        Path | None, Meta(description="The camera file of all depth images, in place of any beside them")
    ] = None
    settle_s: Annotated[
        Seconds, Meta(description="How long a file must stay unchanged where no event says that it was closed")
    ] = 1.0
    stall_s: Annotated[
        Seconds, Meta(description="How long a cut or locked file must stay unchanged before it is rejected")
    ] = 20.0
    events: Annotated[bool, Meta(description="Use the kernel's file events as well as polling")] = True
    spool_mb: Annotated[int, Meta(ge=1, le=2**40, description="The most that copies of waiting scans may take")] = 2048
    keep_free_mb: Annotated[
        int, Meta(ge=0, le=2**40, description="No copy is written that would leave the disk less free space")
    ] = 256

    def __post_init__(self) -> None:
        if self.units != "auto":
            try:
                mm_per_unit(self.units)
            except NasionError as error:
                # msgspec adds the setting's place to a ValueError.
                raise ValueError(str(error)) from error
