"""The gallery that a command's `--state` and `--gallery` name together."""

import getpass
import os
from pathlib import Path

from nasion.daemon.cli.output import print_lines
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.calibration import Calibration, shipped_model_id
from nasion.pipeline.gallery.database import FILE_NAME
from nasion.pipeline.gallery.gallery import Gallery


def gallery_folder(state: Path, gallery: Path | None) -> Path:
    """The folder of `--gallery`, or else the station's. Before its first run, only its settings say where that is."""
    station = StateFolder(state)
    if gallery is None and station.settings.exists() and not station.journal.exists():
        from nasion.daemon.settings.model import load_settings

        gallery = load_settings(state=state).gallery
    return gallery or station.gallery


def existing_gallery(state: Path, gallery: Path | None) -> Gallery:
    """Open the gallery. A `--gallery` that does not exist is refused, since an empty one calls everybody a stranger."""
    return Gallery(gallery_folder(state, gallery), create=gallery is None or gallery.is_dir())


def site_calibrations(state: Path, gallery: Path | None, *methods: str) -> dict[str, Calibration]:
    """The calibrations of these methods, with a warning for each that no longer fits."""
    if gallery is None and not os.access(gallery_folder(state, None) / FILE_NAME, os.F_OK):
        return {}
    with existing_gallery(state, gallery) as opened:
        stored = {method: fitted for method, fitted in opened.calibrations().items() if method in methods}
    stale = [method for method, fitted in stored.items() if fitted.fitted_to != shipped_model_id(method)]
    for method in stale:
        warning = f"The {method} method's calibration is for an earlier model and is not used: run `nasion calibrate`."
        print_lines([warning], err=True)
    return {method: fitted for method, fitted in stored.items() if method not in stale}


def warn_of_damage(gallery: Gallery) -> None:
    """Say which samples and calibrations are damaged, and so are not used."""
    if damage := gallery.damage():
        print_lines([f"Warning: {sentence}." for sentence in damage], err=True)


def operator() -> str:
    """Who is at the keyboard, for the gallery's record of changes."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
