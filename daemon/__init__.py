"""A station's processes, and the clients that publish scans to it and subscribe to its events."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.daemon.client.cursor import Gap
    from nasion.daemon.client.publisher import Publisher
    from nasion.daemon.client.subscriber import subscribe
    from nasion.daemon.protocol.events import Entered, Erased, Event, Identified, Left, PersonChanged, Result

__all__ = [
    "Entered",
    "Erased",
    "Event",
    "Gap",
    "Identified",
    "Left",
    "PersonChanged",
    "Publisher",
    "Result",
    "subscribe",
]
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "client.cursor": ["Gap"],
        "client.publisher": ["Publisher"],
        "client.subscriber": ["subscribe"],
        "protocol.events": ["Entered", "Erased", "Event", "Identified", "Left", "PersonChanged", "Result"],
    },
)
