"""Joining today's names to journalled events."""

from collections.abc import Mapping

from msgspec.structs import replace

from nasion.daemon.protocol.events import Erased, Event, Result


def named(event: Event, names: Mapping[str, str]) -> Event:
    """A copy with names. Somebody who is not in the gallery is not mentioned by a result."""
    if isinstance(event, Erased):
        return event
    if isinstance(event, Result):
        return named_result(event, names)
    return replace(event, person=names.get(event.person_id or ""))


def named_result(result: Result, names: Mapping[str, str]) -> Result:
    check = result.expected
    return replace(
        result,
        faces=[face.named(names) for face in result.faces],
        person_id=result.person_id if result.person_id in names else None,
        expected=replace(check, person=names[check.person_id]) if check and check.person_id in names else None,
    )
