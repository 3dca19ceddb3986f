"""The processes of a station and what joins them."""

from typing import TYPE_CHECKING

from nasion.pipeline.lazy import lazy_names

if TYPE_CHECKING:
    from nasion.daemon.position import Gap as Gap
    from nasion.daemon.protocol.events import Entered as Entered
    from nasion.daemon.protocol.events import Erased as Erased
    from nasion.daemon.protocol.events import Event as Event
    from nasion.daemon.protocol.events import Identified as Identified
    from nasion.daemon.protocol.events import Left as Left
    from nasion.daemon.protocol.events import PersonChanged as PersonChanged
    from nasion.daemon.protocol.events import Result as Result
    from nasion.daemon.publisher import Publisher as Publisher
    from nasion.daemon.subscriber import subscribe as subscribe

__getattr__ = lazy_names(
    __name__,
    {
        **dict.fromkeys(
            ["Entered", "Erased", "Event", "Identified", "Left", "PersonChanged", "Result"], "protocol.events"
        ),
        "Gap": "position",
        "Publisher": "publisher",
        "subscribe": "subscriber",
    },
)
