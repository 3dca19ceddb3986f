"""`nasion people`."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import click

from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import existing_gallery, operator
from nasion.daemon.cli.output import counted, print_json, print_lines, print_table
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.database import Change
from nasion.pipeline.gallery.gallery import Person, Sample

gallery_options = options.together(options.state_option, options.gallery_option, options.json_option)


@click.group()
def people() -> None:
    """List, rename and forget enrolled people. A running station follows each change at once."""


@people.command("list")
@click.argument("name", required=False)
@gallery_options
def list_people(name: str | None, state: Path, gallery: Path | None, as_json: bool) -> None:
    """List everyone, or the samples of NAME."""
    with existing_gallery(state, gallery) as opened:
        opened.check_samples(person_id=name and opened.find(name))
        listed = opened.people() if name is None else [opened.person(opened.find(name))]
        print_lines(opened.damage(), err=True)
    if as_json:
        for person in listed:
            print_json({"person": person.name, "person_id": person.id, "samples": person.samples})
    elif name is not None:
        print_table([("Sample", "Enrolled", "Quality", "From", ""), *map(_sample_row, listed[0].samples)])
    elif listed:
        print_table([("Name", "Samples", "Best quality", "Enrolled"), *map(_summary, listed)])
    else:
        print_lines([f"Nobody is enrolled in {opened.folder}."], err=True)


@people.command()
@click.argument("name")
@click.argument("new_name")
@gallery_options
def rename(name: str, new_name: str, state: Path, gallery: Path | None, as_json: bool) -> None:
    """Give someone a new name, in past results too."""
    with existing_gallery(state, gallery) as opened:
        person = opened.person(opened.find(name))
        opened.rename(person.id, new_name, operator())
        new_name = opened.name_of(person.id)
    _say(as_json, {"person": new_name, "person_id": person.id}, f"Renamed {person.name} to {new_name}.")


@people.command("remove-sample")
@click.argument("sample", type=int)
@gallery_options
def remove_sample(sample: int, state: Path, gallery: Path | None, as_json: bool) -> None:
    """Remove one enrolled scan, by the number that `list NAME` shows."""
    with existing_gallery(state, gallery) as opened:
        person = opened.person(opened.remove_sample(sample, operator()))
    fields = {"person": person.name, "person_id": person.id, "removed_sample": sample}
    _say(as_json, fields, f"Removed sample {sample}. {person.name} has {counted(len(person.samples), 'sample')} left.")


@people.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Only a terminal is asked.")
@gallery_options
def forget(name: str, yes: bool, state: Path, gallery: Path | None, as_json: bool) -> None:
    """Erase someone from the gallery and from the station's results, for good."""
    from nasion.daemon.maintenance import people as forgetting

    with existing_gallery(state, gallery) as opened:
        person_id = None if opened.id_of(name) else forgetting.being_forgotten(opened, name)
        question = f"{name} is no longer enrolled. Erase what the station still holds of them?"
        if person_id is None:
            opened.wipe()
            person = opened.person(opened.find(name))
            person_id = person.id
            name = person.name
            question = f"Erase {name} and {counted(len(person.samples), 'sample')}?"
        if not yes and sys.stdin.isatty():
            click.confirm(question, abort=True, err=True)
        try:
            left = forgetting.forget(opened, person_id, operator(), StateFolder(state))
        except NasionError as error:
            raise NasionError(f"{name} is not fully forgotten, so run this again: {error}") from error
    fields = {"person": name, "person_id": person_id, "forgotten": True, "out_of_reach": left.out_of_reach}
    waiting = counted(left.waiting_scans, "scan")
    _say(
        as_json,
        fields | {"waiting_scans": left.waiting_scans},
        f"Forgot {name}. These are out of reach, and may still hold their data:",
        *(f"  {copy}" for copy in left.out_of_reach),
        *([f"  {waiting} of anybody in the spool, until they get their results"] if left.waiting_scans else []),
        "  the scanner's own files, and any recordings, backups, exports, --resume files or reports kept elsewhere",
    )


@people.command()
@gallery_options
def log(state: Path, gallery: Path | None, as_json: bool) -> None:
    """Show who changed the gallery, and when."""
    with existing_gallery(state, gallery) as opened:
        changes = opened.changes()
        names = opened.names()
    rows = [("Time", "By", "Change", "Person", "Details")]
    for change in changes:
        time = datetime.fromtimestamp(change.time, UTC).isoformat("T", "seconds")
        name = names.get(change.person_id or "")
        who = name or change.person_id or "everyone"
        rows.append((_local(time), change.by, change.kind.replace("_", " "), who, _details(change)))
        if as_json:
            fields = {"time": time, "by": change.by, "change": change.kind, "person": name}
            details = "person_id", "sample_id", "new_person", "overridden", "old_name"
            print_json(fields | {detail: getattr(change, detail) for detail in details})
    if not as_json:
        print_table(rows)


def _details(change: Change) -> str:
    details = [
        "new person" if change.new_person else "",
        f"sample {change.sample_id}" if change.sample_id else "",
        f"forced past {' and '.join(change.overridden).replace('_', ' ')}" if change.overridden else "",
        f"was {change.old_name}" if change.old_name else "",
    ]
    return ", ".join(filter(None, details))


def _sample_row(sample: Sample) -> tuple[object, ...]:
    unused = "damaged" if sample.damaged else "unlike the others" if sample.unlike else ""
    return (
        sample.id,
        _local(sample.enrolled_at),
        f"{sample.quality:.2f}",
        sample.origin,
        unused and f"not used: {unused}",
    )


def _summary(person: Person) -> tuple[object, ...]:
    best = max(sample.quality for sample in person.samples)
    return person.name, len(person.samples), f"{best:.2f}", _local(person.samples[0].enrolled_at)


def _local(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M")


def _say(as_json: bool, fields: dict[str, object], *lines: str) -> None:
    if as_json:
        print_json(fields)
    else:
        print_lines(lines)
