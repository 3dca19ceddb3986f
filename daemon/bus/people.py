"""Describing the gallery's people and edits to operators."""

from collections.abc import Mapping
from typing import cast

from nasion.daemon.protocol.events import PersonChanged, PersonEdit
from nasion.daemon.protocol.requests import GalleryLog, LogEntry, People, PersonEntry, ReadGalleryLog, SampleEntry
from nasion.pipeline.gallery.gallery import Gallery, Person

_CHANGES_SHOWN = 50


def list_people(gallery: Gallery, person_id: str | None) -> People:
    """Everybody, or one person with their samples."""
    people = gallery.people() if person_id is None else [gallery.person(person_id)]
    names = {person.id: person.name for person in people}
    changes = [
        PersonChanged(
            cast(PersonEdit, change.kind), change.person_id, change.by, names.get(change.person_id), time=change.time
        )
        for change in gallery.log(limit=_CHANGES_SHOWN, person_id=person_id)
        if change.person_id
    ]
    return People([_entry(person, with_samples=person_id is not None) for person in people], changes)


def gallery_log(gallery: Gallery, names: Mapping[str, str], request: ReadGalleryLog) -> GalleryLog:
    """One page of the gallery's log of changes, as the reply to an operator."""
    entries = [
        LogEntry(
            change.number,
            change.time,
            change.kind,
            change.person_id or "",
            names.get(change.person_id or ""),
            change.by,
            change.sample_id,
            change.new_person,
            list(change.overridden),
            change.old_name,
        )
        for change in gallery.log(request.before, request.limit, request.person_id)
    ]
    return GalleryLog(entries, entries[-1].number if entries and len(entries) == request.limit else 0)


def _entry(person: Person, with_samples: bool) -> PersonEntry:
    samples = [SampleEntry(s.id, s.enrolled_at, s.quality, s.origin, s.unlike, s.damaged) for s in person.samples]
    shown = max(samples, key=lambda sample: (not sample.damaged, not sample.unlike, sample.quality), default=None)
    shown_id = shown.sample_id if shown else None
    return PersonEntry(person.id, person.name, len(samples), samples if with_samples else [], shown_id)
