"""The contract between a station and a driver. Drivers are entry points of the group `nasion.drivers`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Self

from msgspec import Meta, Struct

from nasion.drivers.capture import Capture, Condition, Outcome, Policy


class SourceSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that every source takes. A driver adds its own, and a relative `Path` starts at the file's folder."""

    mirrored: Annotated[bool, Meta(description="The scans are mirror images, which the station turns back")] = False
    pictures: Annotated[bool, Meta(description="False reads and sends no colour or infrared picture")] = True


class Source(ABC):
    """The base class of drivers, which take scans from a device and hand them to the station.

    The station makes one as `Driver(settings, folder)`, where `folder` is private to the source and outlasts restarts.
    Every method is called from one thread.
    """

    Settings: ClassVar[type[SourceSettings]] = SourceSettings
    policy: Policy = "every"

    def __init__(self, settings: SourceSettings, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def take(self, timeout_s: float) -> Capture | None:
        """The next capture, or None if none came in time. Raises EOFError when there will be no more."""

    def settle(self, frame_id: str, outcome: Outcome) -> None:  # noqa: B027
        """Called under the policy `every` when the station is done with a capture, so the driver may drop it."""

    def condition(self) -> Condition:
        """What `nasion status` shows of the source. It is called between captures, so it must not block."""
        return Condition()

    def follow(self, journal_id: str, retries: int) -> None:  # noqa: B027
        """Called at the start, when the station's journal is replaced, and when `nasion retry` raises `retries`."""

    def close(self) -> None:  # noqa: B027
        """Release the device. Closing twice does no harm."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
