"""`nasion view`."""

from pathlib import Path

import click

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import site_calibrations
from nasion.daemon.cli.output import face_lines, print_lines
from nasion.daemon.viewer import check_screen, open_viewer, picture_of
from nasion.pipeline.calibration import DETECTORS, site_detector
from nasion.pipeline.errors import NasionError
from nasion.pipeline.rendering.shading import Rendering
from nasion.pipeline.report import FaceReport

_ENCODERS = {".png": Rendering.png, ".jpg": Rendering.jpeg, ".jpeg": Rendering.jpeg}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=options.FILE, help="Write a .png or .jpg picture instead of opening a window.")
@options.method_option(DETECTORS, "How faces are found.")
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
    calibrations = {} if method == "default" else site_calibrations(state, gallery, method)
    faces = site_detector(method, calibrations).detect(scan)
    first, *others = face_lines([FaceReport.of(face) for face in faces])
    print_lines([f"{file}: {first}", *(f"  {line}" for line in others)])
    if out is None:
        open_viewer(scan, faces, file.name)
        return
    try:
        out.write_bytes(_ENCODERS[out.suffix.lower()](picture_of(scan, faces)))
    except OSError as error:
        raise NasionError(f"{out}: {error.strerror}") from error
