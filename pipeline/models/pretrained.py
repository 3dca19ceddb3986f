"""Where the pretrained picture model is kept, and how it is fetched. It is too large for the wheel.

The model is SFace (Zhong and colleagues, 2021), as OpenCV Zoo publishes it under the Apache License 2.0.
"""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.files import file_errors

REPOSITORY = "opencv/face_recognition_sface"
FILE_NAME = "face_recognition_sface_2021dec_int8bq.onnx"
SHA256 = "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee"
FOLDER_VARIABLE = "NASION_MODELS"
MISSING = "the picture model is not installed, so faces are named by shape alone (`nasion models fetch` installs it)"
SYSTEM_FOLDER = Path("/usr/local/share/nasion/models")
_ANSWER_WITHIN_S = 5


def model_file() -> Path | None:
    """The installed model, if there is a whole one. After the first time this costs a `stat` or two."""
    for folder in _folders():
        file = folder / FILE_NAME
        with suppress(OSError):
            status = file.stat()
            if _is_whole(file, (status.st_ino, status.st_size, status.st_mtime_ns)):
                return file
    return None


def is_available() -> bool:
    return model_file() is not None


def fetch() -> Path:
    """Download the model unless it is installed, and give its file. Progress shows if standard error is a terminal."""
    if installed := model_file():
        return installed
    file = _folders()[0] / FILE_NAME
    with file_errors(file.parent, "the picture model cannot be saved"):
        # The model is public, and a service's account has to read what an administrator fetched.
        for folder in reversed(file.parents):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                folder.chmod(0o755)
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".fetching-") as partial:
            downloaded = _download(Path(partial))
            if _sha256(downloaded) != SHA256:
                raise NasionError("the download of the picture model has the wrong SHA-256, so it was not installed")
            downloaded.chmod(0o644)
            downloaded.replace(file)
    return file


@cache
def fetch_on_first_need() -> str | None:
    """Try once in this process to fetch the model, and give the cause if that fails.

    Whoever sets `NASION_MODELS` looks after that folder themselves, so then nothing is downloaded.
    """
    if os.environ.get(FOLDER_VARIABLE):
        return f"{_folders()[0] / FILE_NAME} is missing or damaged"
    try:
        fetch()
    except NasionError as error:
        return str(error)
    return None


@cache
def fetch_in_background() -> None:
    """`fetch_on_first_need` for a station, whose scans may not wait for it."""
    threading.Thread(target=fetch_on_first_need, name="fetch the picture model", daemon=True).start()


def _folders() -> list[Path]:
    """Where the model is looked for, in order. It is fetched into the first."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return [Path(folder)]
    if data := os.environ.get("XDG_DATA_HOME"):
        return [Path(data, "nasion", "models"), SYSTEM_FOLDER]
    home = os.environ.get("HOME")
    return [Path(home, ".local/share/nasion/models"), SYSTEM_FOLDER] if home and os.geteuid() else [SYSTEM_FOLDER]


def _download(folder: Path) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # The download retries for a long time, so one short request first finds out whether the hub answers at all.
        get_hf_file_metadata(hf_hub_url(REPOSITORY, FILE_NAME), token=False, timeout=_ANSWER_WITHIN_S)
        return Path(hf_hub_download(REPOSITORY, FILE_NAME, local_dir=folder, token=False))
    except Exception as error:
        # The client raises its own errors and those of its HTTP library, which differs between its releases.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise NasionError(f"the picture model cannot be downloaded from {REPOSITORY}: {cause}") from error


@cache
def _is_whole(file: Path, _version: tuple[int, int, int]) -> bool:
    return _sha256(file) == SHA256


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
