"""The MQTT payloads that make each source an event entity in Home Assistant."""

import hashlib
from importlib.metadata import version
from typing import Any

from nasion.daemon.protocol.events import Entered, Event, Identified, Left, Result

_EVENT_TYPES = ["recognised", "unknown", "entered", "left"]


def discovery(prefix: str, source_id: str, state_topic: str, availability_topic: str) -> tuple[str, dict[str, Any]]:
    """The topic and the configuration that announce a source. The broker retains them, and they name nobody."""
    # A source's id may hold dots, which Home Assistant's ids may not.
    unique_id = f"nasion_{hashlib.sha256(state_topic.encode()).hexdigest()[:16]}"
    return f"{prefix}/event/{unique_id}/config", {
        "name": "Face",
        "unique_id": unique_id,
        "state_topic": state_topic,
        "availability_topic": availability_topic,
        "event_types": _EVENT_TYPES,
        "device": {"identifiers": [unique_id], "name": f"nasion {source_id}", "sw_version": version("nasion")},
    }


def entity_events(event: Event) -> list[dict[str, Any]]:
    """What the entity fires for one of the station's events: nothing, or one event for each face."""
    happenings: list[tuple[str, str | None]] = []
    match event:
        case Entered():
            happenings = [("entered", None)]
        case Identified():
            happenings = [("recognised", event.person)]
        case Left():
            happenings = [("left", event.person)]
        case Result() if not event.stream:
            decided = [face.identity for face in event.faces if face.identity and face.identity.decision != "undecided"]
            happenings = [("recognised" if identity.person else "unknown", identity.person) for identity in decided]
    return [{"event_type": kind, "person": person, "seq": event.seq} for kind, person in happenings]
