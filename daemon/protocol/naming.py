"""Adding people's present names to events, which the journal holds with ids only."""

from collections.abc import Mapping

from msgspec.structs import replace

from nasion.daemon.protocol.events import Check, Erased, Event, Left, Result


def named(event: Event, names: Mapping[str, str]) -> Event:
    """A copy with names. A result no longer mentions anybody who has left the gallery."""
    if isinstance(event, Erased):
        return event
    if isinstance(event, Result):
        return named_result(event, names)
    if isinstance(event, Left) and event.visit and event.visit.face:
        event = replace(event, visit=replace(event.visit, face=event.visit.face.named(names)))
    return replace(event, person=names.get(event.person_id or ""))


def named_result(result: Result, names: Mapping[str, str]) -> Result:
    """A result with people's names added, and without anybody who has been forgotten since."""
    return replace(
        result,
        faces=[face.named(names) for face in result.faces],
        person_id=result.person_id if result.person_id in names else None,
        expected=_named_check(result.expected, names),
    )


def _named_check(check: Check | None, names: Mapping[str, str]) -> Check | None:
    if check is None or check.person_id not in names:
        return None
    seen_id = check.seen_person_id if check.seen_person_id in names else None
    return replace(check, person=names[check.person_id], seen_person_id=seen_id, seen_person=names.get(seen_id or ""))
