"""`nasion view`."""

from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import site_calibrations
from nasion.daemon.cli.method_options import detector_option
from nasion.daemon.cli.output import face_lines, print_lines, warning_lines
from nasion.daemon.viewer import check_screen, open_viewer
from nasion.pipeline.analysis import Analyser
from nasion.pipeline.errors import NasionError
from nasion.pipeline.methods import DETECTION
from nasion.pipeline.rendering.scans import picture_of
from nasion.pipeline.rendering.shading import Rendering
from nasion.pipeline.report import FaceReport
from nasion.pipeline.support.files import file_errors

_ENCODERS = {".png": Rendering.png, ".jpg": Rendering.jpeg, ".jpeg": Rendering.jpeg}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=options.FILE, help="Write a .png or .jpg picture instead of opening a window.")
@detector_option()
@options.reading_options
@options.state_option
@options.gallery_option
def view(file: Path, out: Path | None, method: str, reading: ReadOptions, state: Path, gallery: Path | None) -> None:
    """Show a scan with its faces in a window, where dragging turns it, or as a picture."""
    if out is None:
        check_screen()
    elif out.suffix.lower() not in _ENCODERS:
        raise NasionError(f"{out}: the picture's name has to end in .png or .jpg")
    elif out.exists() and file.exists() and out.samefile(file):
        raise NasionError(f"{out}: the picture would replace the scan")
    scan = reading.read(file)
    calibrations = site_calibrations(state, gallery, method) if DETECTION[method].fit else {}
    analyser = Analyser(method, (), calibrations, keep_surfaces=False)
    faces = analyser.detector.detect(scan)
    first, *others = face_lines([FaceReport.of(face) for face in faces]) + warning_lines(analyser.warnings(scan, faces))
    print_lines([f"{file}: {first}", *(f"  {line}" for line in others)])
    if out is None:
        open_viewer(scan, faces, file.name)
        return
    with file_errors(out):
        out.write_bytes(_ENCODERS[out.suffix.lower()](picture_of(scan, faces)))
