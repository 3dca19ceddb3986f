"""`nasion identify` and `nasion verify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from nasion.daemon.batch.inputs import ReadOptions, expanded
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import existing_gallery, site_calibrations, warn_of_damage
from nasion.daemon.cli.method_options import detector_option, verifier_option
from nasion.daemon.cli.output import Faces, print_faces, print_lines
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.report import FaceReport

NOT_VERIFIED = 1

naming_options = options.together(
    options.files_argument,
    verifier_option,
    detector_option("--detector"),
    options.rate_option,
    options.reading_options,
    options.many_file_options,
    options.state_option,
    options.gallery_option,
    options.json_option,
)


@click.command()
@click.option("--top", type=click.IntRange(0), default=3, show_default=True, metavar="N", help="Candidates to list.")
@naming_options
def identify(as_json: bool, **settings: Any) -> None:
    """Name the faces in scan files. A stranger is unknown, and a scan too poor to tell is undecided."""
    print_faces(_named_faces(**settings), as_json)


@click.command()
@click.argument("name")
@naming_options
def verify(as_json: bool, **settings: Any) -> None:
    """Check that scan files show NAME.

    The exit status is 0 if every file shows one face and it matches, 2 if a file is refused, and otherwise 1.
    """
    failed = []

    def noted(outcome: FileResult[Faces]) -> FileResult[Faces]:
        faces = outcome.value.faces if outcome.value else []
        if [face.identity and face.identity.decision for face in faces] != ["match"]:
            failed.append(outcome.source)
        if len(faces) > 1:
            print_lines([f"{outcome.source} shows {len(faces)} faces: scan the person alone"], err=True)
        return outcome

    print_faces(map(noted, _named_faces(**settings)), as_json)
    if failed:
        raise click.exceptions.Exit(NOT_VERIFIED)


def _named_faces(
    files: Sequence[str],
    method: str,
    detector: str,
    false_accept_rate: float,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    top: int = 1,
    name: str | None = None,
) -> Iterator[FileResult[Faces]]:
    with existing_gallery(state, gallery) as opened:
        expected = None if name is None else opened.find(name)
        job = FindFaces.of(reading, detector, [method], site_calibrations(state, gallery, method, detector))
        identifier = Identifier(opened.snapshot(method), false_accept_rate, job.verifier(method))
        names = opened.names()
        warn_of_damage(opened)
    if not names:
        print_lines([f"Nobody is enrolled in {opened.folder}, so every face is unknown."], err=True)

    checked: set[str | None] = {None}

    def named(face: DescribedFace) -> FaceReport:
        nonlocal identifier
        identity = identifier.decide(face.templates[method], face.quality, top, expected)
        if identity.person_id in checked:
            return replace(face.report, identity=identity.named(names))
        # Opening a large gallery checks only some samples, so a person's own are checked before their name is given.
        checked.add(identity.person_id)
        with existing_gallery(state, gallery) as opened:
            known = opened.damage()
            opened.check_samples(person_id=identity.person_id)
            if opened.damage() != known:
                warn_of_damage(opened)
                identifier = identifier.refreshed(opened)
        return named(face)

    for outcome in run_files(job, expanded(files), Found, batch):
        if identifier.verifier.model_id != identifier.snapshot.model_id:
            # This file made the command fetch the picture model, which now has to describe the gallery's crops.
            with existing_gallery(state, gallery) as opened:
                identifier = identifier.refreshed(opened)
                names = opened.names()
        yield outcome.then(lambda found: Faces(found.warnings, [named(face) for face in found.faces]))
