"""`nasion enroll`."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions, expanded, person_of, scans_of_people
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import gallery_folder, operator
from nasion.daemon.cli.output import counted, print_outcomes
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers.formats.files import is_scan_file
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import Enrolled, Enroller
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name


@click.command()
@click.argument("name", required=False)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Enrol everyone in this folder, which holds a folder of scans for each person.",
)
@click.option("--result", type=click.IntRange(1), metavar="SEQ", help="Enrol a running station's recent result.")
@click.option("--face", type=click.IntRange(0), metavar="N", help="Which face of that result, counting from 0.")
@click.option("--force", is_flag=True, help="Take each scan's best face, past every gate.")
@options.reading_options
@options.many_file_options
@options.state_option
@options.gallery_option
@options.json_option
def enroll(
    name: str | None,
    files: tuple[str, ...],
    folder: Path | None,
    result: int | None,
    face: int | None,
    force: bool,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Add scans to the gallery as NAME, who may be new or enrolled already.

    A scan is refused if it is poor, shows several faces, or shows someone else who is enrolled. A running station
    knows the person at once.
    """
    if [bool(files), bool(folder), bool(result)].count(True) != 1 or (name is None) != bool(folder):
        raise click.UsageError("give NAME with FILE..., or NAME with --result SEQ, or --folder DIR alone")
    if (face is not None and not result) or (result and gallery):
        raise click.UsageError("--face goes with --result, which enrols into the station's own gallery")
    if name and is_scan_file(name) and os.access(name, os.F_OK):
        raise click.UsageError(f"the person's name comes first, and {name!r} is a scan: nasion enroll NAME FILE...")
    name = None if name is None else clean_name(name)
    if name and result:
        outcomes = iter([_from_result(state, name, result, face, force)])
    else:
        sources = scans_of_people(folder) if folder else expanded(files)
        found = run_files(FindFaces.of(reading, keep_surfaces=True), sources, Found, batch)
        outcomes = _from_files(found, gallery_folder(state, gallery), name or folder or "", force)
    print_outcomes(outcomes, as_json, _lines, {"person": None})


def _from_files(
    outcomes: Iterator[FileResult[Found]], gallery_folder: Path, name_or_folder: str | Path, force: bool
) -> Iterator[FileResult[Enrolled]]:
    with Gallery(gallery_folder) as gallery:
        enroller, by = Enroller(gallery), operator()

        def enrol(source: str, found: Found) -> Enrolled:
            name = person_of(source, name_or_folder) if isinstance(name_or_folder, Path) else name_or_folder
            return enroller.enrol(name, found.faces, force, Path(source).name, by)

        for outcome in outcomes:
            yield outcome.then(partial(enrol, outcome.source))


def _from_result(state: Path, name: str, seq: int, face: int | None, force: bool) -> FileResult[Enrolled]:
    """The bus holds recent results' surfaces, so it does the enrolling."""
    from nasion.daemon.client.address import Address
    from nasion.daemon.client.connection import Client
    from nasion.daemon.protocol.requests import Enroll

    source, station = f"result {seq}", StateFolder(state)
    if not station.is_running():
        return FileResult(source, f"no station is running on {state}: start it, or enrol from the scan's file")
    with Client(Address(state), timeout_s=60) as client, Gallery(station.gallery) as gallery:
        number = gallery.number
        try:
            person_id = client.ask(Enroll(name=name, seq=seq, face=face, force=force, by=operator())).person_id
        except NasionError as error:
            return FileResult(source, str(error))
        samples, added = gallery.samples(person_id), gallery.number != number
        return FileResult(
            source, value=Enrolled(gallery.name_of(person_id), person_id, samples[-1].id, len(samples), added)
        )


def _lines(enrolled: Enrolled) -> list[str]:
    done = "enrolled" if enrolled.added else "already enrolled"
    return [f"{done} as {enrolled.person}, who has {counted(enrolled.samples, 'sample')}"]
