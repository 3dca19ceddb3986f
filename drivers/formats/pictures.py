"""The colour or infrared picture that lies beside a depth image."""

from io import BytesIO

import numpy as np

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.companions import picture_names
from nasion.drivers.formats.errors import ScanError, library_errors
from nasion.drivers.formats.files import INFRARED_WORDS, holds_depth, words_of
from nasion.drivers.formats.intrinsics import CameraFile, own_camera_file
from nasion.drivers.formats.lens import undistorted_picture
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.camera import Camera
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Ints
from nasion.pipeline.support.images import opened_image
from nasion.pipeline.views.false_colour import is_false_colour


def picture_of(file: ReaderInput, image: RangeImage, camera_file: CameraFile) -> Picture | None:
    """The first usable picture among a depth image's companions. `image` still has its lens's distortion."""
    for name in picture_names(file.name):
        if name in file.companions:
            with file.optional(f"its picture {name!r}"):
                return _picture(file, name, file.companions[name], image, camera_file)
    return None


def _picture(file: ReaderInput, name: str, content: bytes, image: RangeImage, camera_file: CameraFile) -> Picture:
    named_infrared = _is_named_infrared(name)
    pixels = decoded_pixels(content, named_infrared)
    own = own_camera_file(file, name) or camera_file.section("infrared" if named_infrared else "colour")
    registered = Picture.registered(pixels, image.depth_mm.shape, image.camera)
    shows_same_view = _has_proportions(pixels.shape, image.depth_mm.shape)
    if shows_same_view and is_false_colour(image.depth_mm, pixels):
        raise ScanError("it is a rendering of the depth in false colours, not a photograph")
    if not own.has_camera():
        if not shows_same_view:
            rows, columns = image.depth_mm.shape
            raise ScanError(
                f"it is {pixels.shape[1]} × {pixels.shape[0]} pixels, which is no multiple of the depth's {columns} × "
                f"{rows}; align it to the depth, or give its own camera and offset in the camera file"
            )
        return undistorted_picture(registered, camera_file.lens())
    camera = _camera_for(own, pixels.shape)
    from_depth = own.from_depth()
    if from_depth is None and not named_infrared:
        from_depth = camera_file.from_depth()
    if from_depth is None:
        # A depth camera measures through its infrared lens, and an aligned picture states the depth's camera.
        if not (named_infrared or np.allclose(camera.as_array(), registered.camera.as_array(), atol=1)):
            file.warnings.append(
                f"its picture {name!r} has a camera of its own but no offset, so it may not line up with the depth; "
                "align it to the depth, or give from_depth in the camera file"
            )
        from_depth = np.eye(4)
    return undistorted_picture(Picture(pixels, camera, from_depth), own.lens())


def _is_named_infrared(name: str) -> bool:
    folder, _, file = name.rpartition("/")
    return any(word in INFRARED_WORDS for word in (words_of(folder) or words_of(file.rpartition(".")[0]))[-1:])


def _has_proportions(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(shape[0] * other[1] / (shape[1] * other[0]) - 1) < 0.01


def _camera_for(camera_file: CameraFile, shape: tuple[int, ...]) -> Camera:
    rows, columns = camera_file.size() or shape[:2]
    if not _has_proportions(shape, (rows, columns)):
        raise ScanError(f"it is {shape[1]} × {shape[0]} pixels, but {camera_file.title} is for {columns} × {rows}")
    return camera_file.camera().resized(shape[1] / columns, shape[0] / rows)


def decoded_pixels(content: bytes, as_grey: bool) -> Ints:
    """A picture file's pixels: colour as (rows, columns, 3) uint8, and grey as (rows, columns) uint8 or uint16."""
    with library_errors("a picture"):
        if content.startswith(b"\x93NUMPY"):
            pixels = np.load(BytesIO(content), allow_pickle=False)
        else:
            with opened_image(content) as picture:
                limits.PICTURE_PIXELS.check(picture.width * picture.height)
                mode = "L" if as_grey or picture.mode in ("1", "L", "LA") else "RGB"
                keeps_mode = picture.mode == mode or holds_depth(picture.mode)
                pixels = np.asarray(picture if keeps_mode else picture.convert(mode))
        if pixels.ndim == 2 and pixels.dtype not in (np.uint8, np.uint16):
            # An infrared camera's gain is arbitrary, so any scale will do.
            pixels = np.nan_to_num(pixels, posinf=0).clip(0)
            pixels = (pixels * (65535 / (float(pixels.max()) or 1))).astype(np.uint16)
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise ValueError("it has no rows and columns")
    return pixels
