"""`nasion enroll`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import msgspec

from nasion.daemon.batch.inputs import ReadOptions, expanded, person_of, scans_of_people
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import gallery_folder, operator, warn_of_damage
from nasion.daemon.cli.output import counted, print_outcomes, warning_lines
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers.formats.files import is_scan_file
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import GATES, Enrolled, Enroller, EnrolmentRefusedError, Gate
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.names import clean_name


class EnrolledScan(Enrolled, frozen=True, kw_only=True):
    """An enrolment, with any doubts about how its file was read."""

    warnings: list[str]


@dataclass(frozen=True)
class Choices:
    """What the operator decided about the scans: which face to take, and which gates to override."""

    face: int | None
    force: bool
    override: list[Gate]


@click.command()
@click.argument("name", required=False)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Enrol everyone in this folder, which holds a folder of scans for each person.",
)
@click.option("--result", type=click.IntRange(1), metavar="SEQ", help="Enrol a station's recent result or visit.")
@click.option("--source", metavar="ID", help="Guide the person through a few poses at this camera of a station.")
@click.option("--face", type=click.IntRange(0), metavar="N", help="Which face of that result or file, counting from 0.")
@click.option("--override", type=click.Choice(GATES), multiple=True, help="Let scans fail this gate. May repeat.")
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
    source: str | None,
    face: int | None,
    override: tuple[Gate, ...],
    force: bool,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Add scans to the gallery as NAME, who may be new or enrolled already.

    A scan is refused if it is poor, shows several faces, or shows someone else. A running station knows the person at
    once.
    """
    if [bool(files), bool(folder), bool(result), bool(source)].count(True) != 1 or (name is None) != bool(folder):
        raise click.UsageError("give NAME with FILE..., --result SEQ or --source ID, or give --folder DIR alone")
    if (result or source) and gallery:
        raise click.UsageError("--result and --source enrol into the station's own gallery, so they take no --gallery")
    if source and (face is not None or override):
        raise click.UsageError("--source takes neither --face nor --override")
    if name and is_scan_file(name) and os.access(name, os.F_OK):
        raise click.UsageError(f"the person's name comes first, and {name!r} is a scan: nasion enroll NAME FILE...")
    name = None if name is None else clean_name(name)
    choices = Choices(face, force, list(override))
    if name and result:
        outcomes = iter([_from_result(state, name, result, choices)])
    elif name and source:
        outcomes = iter([_at_source(state, name, source, force)])
    else:
        sources = scans_of_people(folder) if folder else expanded(files)
        if face is not None and len(sources) > 1:
            raise click.UsageError("--face goes with one file, or with --result")
        found = run_files(FindFaces.of(reading, keep_surfaces=True), sources, Found, batch)
        outcomes = _from_files(found, gallery_folder(state, gallery), name or folder or "", choices)
    print_outcomes(outcomes, as_json, _lines, {"warnings": [], "person": None})


def _from_files(
    outcomes: Iterator[FileResult[Found]], gallery_folder: Path, name_or_folder: str | Path, choices: Choices
) -> Iterator[FileResult[EnrolledScan]]:
    with Gallery(gallery_folder) as gallery:
        enroller = Enroller(gallery)
        by = operator()
        warn_of_damage(gallery)

        def enrol(source: str, found: Found) -> EnrolledScan:
            name = person_of(source, name_or_folder) if isinstance(name_or_folder, Path) else name_or_folder
            if not found.faces:
                raise NasionError("; ".join(["the scan shows no face", *found.warnings]))
            faces = found.faces if choices.face is None else found.faces[choices.face :][:1]
            if not faces:
                raise NasionError(f"the scan shows {counted(len(found.faces), 'face')}, and --face counts from 0")
            try:
                enrolled = enroller.enrol(name, faces, choices.force, Path(source).name, by, override=choices.override)
            except EnrolmentRefusedError as refusal:
                raise NasionError(_with_remedy(refusal, [gate.gate for gate in refusal.gates])) from refusal
            return EnrolledScan(**msgspec.structs.asdict(enrolled), warnings=found.warnings)

        for outcome in outcomes:
            yield outcome.then(partial(enrol, outcome.source))


def _from_result(state: Path, name: str, seq: int, choices: Choices) -> FileResult[EnrolledScan]:
    """Ask the station to enrol one of its results, since only it holds their surfaces."""
    from nasion.daemon.client.address import Address
    from nasion.daemon.client.connection import Client, RefusedError
    from nasion.daemon.protocol.requests import Enroll

    source = f"result {seq}"
    if not StateFolder(state).is_running():
        return FileResult(source, f"no station is running on {state}: start it, or enrol from the scan's file")
    request = Enroll(name, seq, choices.face, choices.force, override=list(choices.override), by=operator())
    with Client(Address(state), timeout_s=60) as client:
        try:
            reply = client.ask(request)
        except RefusedError as refusal:
            return FileResult(source, _with_remedy(refusal, [gate.gate for gate in refusal.gates]))
    enrolled = EnrolledScan(reply.person, reply.person_id, reply.sample_id, reply.samples, reply.added, warnings=[])
    return FileResult(source, value=enrolled)


def _at_source(state: Path, name: str, source_id: str, force: bool) -> FileResult[EnrolledScan]:
    from nasion.daemon.cli.guided_enrolment import enrol_at_source

    try:
        enrolled = enrol_at_source(state, name, source_id, force)
    except NasionError as error:
        return FileResult(source_id, str(error))
    return FileResult(source_id, value=EnrolledScan(**msgspec.structs.asdict(enrolled), warnings=[]))


def _with_remedy(refusal: NasionError, gates: list[str]) -> str:
    """A refusal's message, with the options that would override the gates that it names."""
    overrides = " ".join(f"--override {gate}" for gate in gates)
    return f"{refusal} (to enrol it anyway: {overrides})" if gates else str(refusal)


def _lines(enrolled: EnrolledScan) -> list[str]:
    done = "enrolled" if enrolled.added else "already enrolled"
    lines = [f"{done} as {enrolled.person}, who has {counted(enrolled.samples, 'sample')}"]
    if enrolled.overridden:
        lines.append(f"overridden: {', '.join(enrolled.overridden)}")
    if enrolled.unclear_picture:
        lines.append("its picture is dark, blown out, covered or turned away: add a scan with a clear one")
    lines += [f"sample {sample} is unlike their others, so it is not used" for sample in enrolled.unlike_samples]
    return lines + warning_lines(enrolled.warnings)
