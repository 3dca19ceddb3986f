"""`nasion detect`."""

from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions, expanded
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.method_options import detector_option
from nasion.daemon.cli.output import Faces, print_faces
from nasion.pipeline.methods import DETECTION
from nasion.pipeline.support.files import file_errors


@click.command()
@options.files_argument
@detector_option()
@click.option("--explain", type=options.FOLDER, help="Write each stage as a picture, in a folder for each scan.")
@options.reading_options
@options.many_file_options
@options.state_option
@options.gallery_option
@options.json_option
def detect(
    files: tuple[str, ...],
    method: str,
    explain: Path | None,
    reading: ReadOptions,
    batch: BatchOptions,
    state: Path,
    gallery: Path | None,
    as_json: bool,
) -> None:
    """Find the faces in scan files, or in folders of them."""
    calibrations = {}
    if DETECTION[method].fit:
        from nasion.daemon.cli.galleries import site_calibrations

        calibrations = site_calibrations(state, gallery, method)
    job = FindFaces.of(reading, method, calibrations=calibrations, explain=explain is not None)
    taken: set[str] = set()

    def report(outcome: FileResult[Found]) -> FileResult[Faces]:
        if explain and outcome.value:
            _write_pictures(explain / _free_name(Path(outcome.source).stem, taken), outcome.value.stages)
        return outcome.then(lambda found: Faces(found.warnings, [face.report for face in found.faces]))

    print_faces(map(report, run_files(job, expanded(files), Found, batch)), as_json)


def _free_name(stem: str, taken: set[str]) -> str:
    """A folder name for this scan that no earlier one took, since scans in different folders often share a name."""
    name, count = stem.strip(".") or "scan", 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    taken.add(name)
    return name


def _write_pictures(folder: Path, pictures: dict[str, bytes]) -> None:
    with file_errors(folder, "pictures cannot be written"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, png in pictures.items():
            (folder / name).write_bytes(png)
