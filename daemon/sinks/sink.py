"""The contract between a station and a sink. Sinks are entry points of the group `nasion.sinks`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from nasion.daemon.protocol.events import Event
from nasion.daemon.settings.sinks import SinkSettings
from nasion.pipeline.errors import NasionError

# An event that is older than this when it is sent says nothing of who is there now.
LIVE_WITHIN_S = 10


class RefusedEventError(NasionError):
    """The receiver will never take this one event. It is reported and skipped."""


@dataclass(frozen=True)
class SinkContext:
    """What a sink knows of its station: its own `name`, a private `folder`, and the configured sources."""

    name: str
    folder: Path
    source_ids: tuple[str, ...] = ()


class Sink(ABC):
    """Delivers events to one receiver. It is made as `Kind(settings, context)`, and used from one thread.

    After any error but `RefusedEventError` the sink is closed, made again after a pause, and given the same event.
    The messages of `NasionError` and `OSError` are shown to the operator, so they must hold no secret.
    """

    Settings: ClassVar[type[SinkSettings]] = SinkSettings

    def __init__(self, settings: SinkSettings, context: SinkContext) -> None:
        self.context = context

    @abstractmethod
    def send(self, event: Event, event_id: str) -> None:
        """Return once the receiver has the event, within 20 seconds. `event_id` is the same on every attempt."""

    def send_past(self, event: Event, event_id: str) -> None:
        """As `send`, for an event that does not say who is there now: it is late or not live, or its visit is over."""
        self.send(event, event_id)

    def keep_alive(self, station_answers: bool) -> None:  # noqa: B027
        """Called about once a second. Raise if the connection has been lost."""

    def close(self) -> None:  # noqa: B027
        """Release the connection."""
