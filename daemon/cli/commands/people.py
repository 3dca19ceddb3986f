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
from nasion.pipeline.gallery.gallery import Gallery, Person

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
        listed = opened.people() if name is None else [opened.person(opened.find(name))]
    if as_json:
        for person in listed:
            print_json({"person": person.name, "person_id": person.id, "samples": person.samples})
    elif name is not None:
        rows = [(s.id, _local(s.enrolled_at), f"{s.quality:.2f}", s.origin) for s in listed[0].samples]
        print_table([("Sample", "Enrolled", "Quality", "From"), *rows])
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
    from nasion.daemon.maintenance.erasure import follow_gallery

    with existing_gallery(state, gallery) as opened:
        person = opened.person(opened.find(name))
        if not yes and sys.stdin.isatty():
            click.confirm(f"Erase {person.name} and {counted(len(person.samples), 'sample')}?", abort=True, err=True)
        opened.forget(person.id, operator())
        copies = _fitted_models(opened)
    station = StateFolder(state)
    if station.gallery.resolve() == opened.folder.resolve():
        try:
            copies += follow_gallery(station, person.name)
        except NasionError as error:
            raise NasionError(
                f"{person.name} is out of the gallery, and leaves the station's results once it next starts: {error}"
            ) from error
    _say(
        as_json,
        {"person": person.name, "person_id": person.id, "forgotten": True, "out_of_reach": copies},
        f"Forgot {person.name}. These are out of reach, and may still hold their data:",
        *(f"  {copy}" for copy in copies),
        "  the scanner's own files, and any recordings, backups, --resume files or evaluation reports kept elsewhere",
    )


@people.command()
@gallery_options
def log(state: Path, gallery: Path | None, as_json: bool) -> None:
    """Show who changed the gallery, and when."""
    with existing_gallery(state, gallery) as opened:
        changes, names = opened.changes(), opened.names()
    rows = [("Time", "By", "Change", "Person")]
    for change in changes:
        time, name = (
            datetime.fromtimestamp(change.time, UTC).isoformat("T", "seconds"),
            names.get(change.person_id or ""),
        )
        rows.append((_local(time), change.by, change.kind.replace("_", " "), name or change.person_id or "everyone"))
        if as_json:
            print_json(
                {"time": time, "by": change.by, "change": change.kind, "person": name, "person_id": change.person_id}
            )
    if not as_json:
        print_table(rows)


def _fitted_models(gallery: Gallery) -> list[str]:
    return [
        f"the calibration, if it was fitted to their scans: `nasion calibrate --method {method} --reset` erases it"
        for method, calibration in gallery.calibrations().items()
        if calibration.arrays
    ]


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
