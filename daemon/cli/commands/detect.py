"""`nasion detect`."""

from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions, expanded
from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.cli import options
from nasion.daemon.cli.output import Faces, print_faces
from nasion.pipeline.calibration import DETECTORS
from nasion.pipeline.errors import NasionError


@click.command()
@options.files_argument
@options.method_option(DETECTORS, "How faces are found.")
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
    if method != "default":
        from nasion.daemon.cli.galleries import site_calibrations

        calibrations = site_calibrations(state, gallery, method)
    job = FindFaces.of(reading, method, calibrations=calibrations, explain=explain is not None)
    taken: set[str] = set()

    def report(outcome: FileResult[Found]) -> FileResult[Faces]:
        if explain and outcome.value:
            _write_pictures(explain / _free_name(Path(outcome.source).stem, taken), outcome.value.pictures)
        return outcome.then(lambda found: Faces([face.report for face in found.faces]))

    print_faces(map(report, run_files(job, expanded(files), Found, batch)), as_json)


def _free_name(stem: str, taken: set[str]) -> str:
    """Scans in different folders often share a name."""
    name, count = stem.strip(".") or "scan", 1
    while name in taken:
        count += 1
        name = f"{stem}-{count}"
    taken.add(name)
    return name


def _write_pictures(folder: Path, pictures: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, png in pictures.items():
            (folder / name).write_bytes(png)
    except OSError as error:
        raise NasionError(f"pictures cannot be written to {folder}: {error.strerror}") from error
