"""Splitting an upload into a scan and its companions. They stay in memory, and only a worker parses them."""

import io
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated

from msgspec import Meta, field
from PIL import Image

from nasion.daemon.dashboard.routing import Input
from nasion.daemon.protocol.wire import doc
from nasion.drivers.capture import ScanFile
from nasion.drivers.formats.companions import as_sidecars
from nasion.drivers.formats.files import PICTURE_SUFFIXES, holds_depth, is_scan_file, suffix_of
from nasion.pipeline.errors import NasionError

LARGEST_UPLOAD_BYTES = 256 << 20
_Part = Annotated[str, Meta(pattern=r"^.{1,255}:[0-9]{1,10}$", description="NAME:BYTES")]


class Upload(Input, frozen=True):
    """What the body holds: the scan called `name` and then each `sidecar`, or else each `file` in turn."""

    name: Annotated[str, Meta(max_length=255), doc("The scan's file name, whose suffix tells its format")] = ""
    sidecar: Annotated[list[_Part], doc("Each companion that follows the scan in the body")] = field(
        default_factory=list
    )
    file: Annotated[list[_Part], doc("In place of those two: every file, of which one is the scan")] = field(
        default_factory=list
    )


def split_upload(body: bytearray, upload: Upload) -> tuple[str, ScanFile]:
    """The scan's name, and the scan with its companions."""
    if bool(upload.name) == bool(upload.file):
        raise NasionError("give either the scan's `name`, or `file` for each file in the body")
    files = {}
    for part in reversed(upload.file or upload.sidecar):
        name, _, size = part.rpartition(":")
        start = len(body) - int(size)
        if start < 0:
            raise NasionError("the files' sizes add up to more than was sent")
        files[name] = bytes(memoryview(body)[start:])
        del body[start:]
    if any("/" in name or "\0" in name or name in (".", "..") for name in (upload.name, *files)):
        raise NasionError("give each file's name without its folder")
    if upload.file and body:
        raise NasionError("the files' sizes add up to less than was sent")
    name = upload.name or _scan_among(files)
    scan = bytes(body) if upload.name else files.pop(name)
    return name, ScanFile(scan, as_sidecars(name, files))


def _scan_among(files: dict[str, bytes]) -> str:
    names = sorted(files)
    if len(names) == 1:
        return names[0]
    scans = [name for name in names if is_scan_file(name) and not _is_picture(name, files[name])]
    if not scans:
        raise NasionError("none of these files is a scan: add the mesh or the depth image")
    if len(scans) > 1:
        raise NasionError(f"{scans[0]} and {scans[1]} are both scans: choose one, with its picture or camera file")
    return scans[0]


def _is_picture(name: str, content: bytes) -> bool:
    """Whether an image's header says that it holds colour or 8 bits, and so no depth."""
    if suffix_of(PurePath(name)) in PICTURE_SUFFIXES:
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(io.BytesIO(content)) as image:
            return not holds_depth(image.mode)
    return False
