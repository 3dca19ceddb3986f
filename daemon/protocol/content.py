"""Scans on the wire: a layout in the header says what the buffers are. Arrays are little-endian and row by row."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from nasion.daemon.protocol.wire import Buffer, Label, MalformedError, as_text, doc, snake_case
from nasion.drivers.capture import Content, RawDepth, ScanFile, Unreadable
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Texture

_Rows = Annotated[int, msgspec.Meta(ge=1, le=8192), doc("The image's height in pixels")]
_Columns = Annotated[int, msgspec.Meta(ge=1, le=8192), doc("The image's width in pixels")]
_Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
_FocalLength = Annotated[_Positive, doc("The focal length in pixels")]
_Centre = Annotated[float, doc("The principal point in pixels")]
_Matrix = Annotated[list[float], msgspec.Meta(min_length=16, max_length=16)]
_View = Annotated[Label, doc("The way that the scanner looked, or auto")]
_Warnings = Annotated[list[Label], msgspec.Meta(max_length=32), doc("Doubts about how the scan was read")]
_ScaleIsGuessed = Annotated[bool, doc("Nothing stated the scan's units")]


class _Layout(msgspec.Struct, frozen=True, tag_field="kind", tag=lambda name: snake_case(name).split("_")[0]):
    pass


class PictureLayout(msgspec.Struct, frozen=True):
    """The colour or infrared picture that goes with a depth image, and the camera that took it."""

    rows: _Rows
    columns: _Columns
    format: Annotated[Literal["rgb8", "mono8", "mono16"], doc("rgb8 is colour, and the others are infrared")]
    fx: _FocalLength
    fy: _FocalLength
    cx: _Centre
    cy: _Centre
    from_depth: Annotated[
        _Matrix | None, doc("The 4 × 4 from the depth camera's axes to this camera's, in mm. Null if they are the same")
    ] = None


class DepthLayout(_Layout, frozen=True):
    """A depth image in one buffer, with 0 where nothing was measured. Its picture, if any, is a second buffer."""

    rows: _Rows
    columns: _Columns
    dtype: Annotated[Literal["uint16", "float32"], doc("The type of each depth")]
    mm_per_unit: Annotated[_Positive, doc("Millimetres for a depth of 1")]
    fx: _FocalLength
    fy: _FocalLength
    cx: _Centre
    cy: _Centre
    transform: Annotated[_Matrix | None, doc("The 4 × 4 from the camera's axes to the scan's, in mm")] = None
    picture: PictureLayout | None = None
    warnings: _Warnings = []
    scale_is_guessed: _ScaleIsGuessed = False


class MeshLayout(_Layout, frozen=True):
    """Float64 points (n, 3) in millimetres and int32 triangles (m, 3), which may be none. Colour buffers follow."""

    units: Annotated[Label, doc("The units that the mesh had before it was turned into millimetres")] = "mm"
    view: _View = "auto"
    colours: Annotated[bool, doc("The third buffer is each point's red, green and blue, as uint8 (n, 3)")] = False
    texture_images: Annotated[
        int,
        msgspec.Meta(ge=0, le=1024),
        doc(
            "Above 0, the last buffers are a texture: float32 coordinates (k, 2), each triangle's rows of those as "
            "int32 (m, 3), each triangle's image or -1 as int32 (m,), and then this many image files"
        ),
    ] = 0
    warnings: _Warnings = []
    scale_is_guessed: _ScaleIsGuessed = False


class FileLayout(_Layout, frozen=True):
    """A scan file's bytes, then a buffer for each of its companion files."""

    sidecars: Annotated[list[Label], doc("The companion files' paths from the scan's folder")] = []
    units: Annotated[Label, doc("A unit's name, millimetres per unit, or auto")] = "auto"
    view: _View = "auto"


class UnreadableLayout(_Layout, frozen=True):
    """A scan that its source could not read. It has no buffer, and is rejected."""

    cause: Annotated[Label, doc("Why it could not be read")]


Layout = DepthLayout | MeshLayout | FileLayout | UnreadableLayout
_PICTURE_DTYPES = {"rgb8": "u1", "mono8": "u1", "mono16": "<u2"}
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".webp", ".tga", ".gif")
_PIXEL_BYTES = {"rgb8": 3, "mono8": 1, "mono16": 2}


class PackedImage(NamedTuple):
    """A depth image as it travels."""

    layout: DepthLayout
    buffers: Sequence[Buffer]

    def without_picture(self) -> "PackedImage":
        return PackedImage(replace(self.layout, picture=None), self.buffers[:1])


def raw(array: Any, dtype: str) -> memoryview:
    """An array's bytes as a buffer, without a copy where it already has that type."""
    return np.ascontiguousarray(array, np.dtype(dtype).newbyteorder("<")).reshape(-1).view(np.uint8).data


def pack(content: Content) -> tuple[Layout, Sequence[Buffer]]:
    """Any scan as a layout and its buffers."""
    match content:
        case RangeImage() | RawDepth():
            return pack_depth(content)
        case Mesh():
            return _pack_mesh(content)
        case ScanFile():
            layout = FileLayout([*map(as_text, content.sidecars)], content.units, content.view)
            return layout, [content.data, *content.sidecars.values()]
        case Unreadable():
            return UnreadableLayout(as_text(content.cause)[:4096]), []


def pack_depth(image: RangeImage | RawDepth) -> PackedImage:
    """A depth image and its picture as a layout and buffers, for a message."""
    picture, picture_buffers = _pack_picture(image.picture)
    camera = _camera_values(image.camera)
    if isinstance(image, RawDepth):
        rows, columns = image.depth.shape
        layout = DepthLayout(rows, columns, "uint16", float(image.mm_per_unit), *camera, picture=picture)
        return PackedImage(layout, [raw(image.depth, "u2"), *picture_buffers])
    rows, columns = image.depth_mm.shape
    layout = DepthLayout(
        rows,
        columns,
        "float32",
        1.0,
        *camera,
        transform=image.transform.ravel().tolist(),
        picture=picture,
        warnings=[*map(as_text, image.warnings)],
        scale_is_guessed=image.scale_is_guessed,
    )
    return PackedImage(layout, [raw(image.depth_mm, "f4"), *picture_buffers])


def check(layout: Layout, sizes: Sequence[int]) -> None:
    """Refuse buffers whose sizes do not fit the layout. Their bytes are not read."""
    match layout:
        case DepthLayout():
            expected = [layout.rows * layout.columns * np.dtype(layout.dtype).itemsize]
            if picture := layout.picture:
                expected.append(picture.rows * picture.columns * _PIXEL_BYTES[picture.format])
            fits = list(sizes) == expected
        case MeshLayout():
            count = 2 + layout.colours + (layout.texture_images and 3 + layout.texture_images)
            fits = len(sizes) == count and sizes[0] % 24 == sizes[1] % 12 == 0
        case FileLayout():
            fits = len(sizes) == 1 + len(layout.sidecars)
        case UnreadableLayout():
            fits = not sizes
    if not fits:
        raise MalformedError("the buffers do not fit the scan's layout")


def unpack(layout: Layout, buffers: Sequence[Buffer]) -> RangeImage | Mesh | ScanFile | Unreadable:
    """The scan that the buffers hold. A mesh's indices are checked here, since compiled loops check no bounds."""
    check(layout, [len(buffer) for buffer in buffers])
    match layout:
        case DepthLayout():
            return unpack_depth(layout, buffers)
        case MeshLayout():
            return _unpack_mesh(layout, buffers)
        case FileLayout():
            sidecars = dict(zip(layout.sidecars, map(bytes, buffers[1:]), strict=True))
            return ScanFile(bytes(buffers[0]), sidecars, layout.units, layout.view)
        case UnreadableLayout():
            return Unreadable(layout.cause)


def unpack_depth(layout: DepthLayout, buffers: Sequence[Buffer]) -> RangeImage:
    """The range image that a layout and its buffers describe."""
    check(layout, [len(buffer) for buffer in buffers])
    stored = np.frombuffer(buffers[0], np.dtype(layout.dtype).newbyteorder("<")).reshape(layout.rows, layout.columns)
    depth_mm = stored.astype(np.float32)
    if layout.mm_per_unit != 1:
        depth_mm *= np.float32(layout.mm_per_unit)
    return RangeImage(
        depth_mm,
        Camera(layout.fx, layout.fy, layout.cx, layout.cy),
        _matrix(layout.transform),
        picture=unpack_picture(layout.picture, buffers[1]) if layout.picture else None,
        warnings=tuple(layout.warnings),
        scale_is_guessed=layout.scale_is_guessed,
    )


def unpack_picture(layout: PictureLayout, buffer: Buffer) -> Picture:
    """The picture that a layout and its buffer describe."""
    shape = (layout.rows, layout.columns, 3) if layout.format == "rgb8" else (layout.rows, layout.columns)
    pixels = _array(buffer, _PICTURE_DTYPES[layout.format], shape)
    return Picture(pixels, Camera(layout.fx, layout.fy, layout.cx, layout.cy), _matrix(layout.from_depth))


def without_pictures(layout: Layout, buffers: Sequence[Buffer]) -> tuple[Layout, Sequence[Buffer]]:
    """A packed scan without its picture, colours, texture or companion images."""
    match layout:
        case DepthLayout():
            return replace(layout, picture=None), buffers[:1]
        case MeshLayout():
            return replace(layout, colours=False, texture_images=0), buffers[:2]
        case FileLayout():
            sidecars = zip(layout.sidecars, buffers[1:], strict=True)
            kept = {name: data for name, data in sidecars if not name.lower().endswith(_IMAGE_SUFFIXES)}
            return replace(layout, sidecars=list(kept)), [buffers[0], *kept.values()]
        case UnreadableLayout():
            return layout, buffers


def _pack_mesh(mesh: Mesh) -> tuple[MeshLayout, list[Buffer]]:
    buffers: list[Buffer] = [raw(mesh.points, "f8"), raw(mesh.triangles, "i4")]
    if mesh.colours is not None:
        buffers.append(raw(mesh.colours, "u1"))
    images = mesh.texture.images if mesh.texture else ()
    if mesh.texture and images:
        texture = mesh.texture
        buffers += [
            raw(texture.coordinates, "f4"),
            raw(texture.corners, "i4"),
            raw(texture.image_numbers, "i4"),
            *images,
        ]
    warnings = [*map(as_text, mesh.warnings)]
    return MeshLayout(
        mesh.units, mesh.view, mesh.colours is not None, len(images), warnings, mesh.scale_is_guessed
    ), buffers


def _unpack_mesh(layout: MeshLayout, buffers: Sequence[Buffer]) -> Mesh | Unreadable:
    points = _array(buffers[0], "<f8", (-1, 3))
    triangles = _array(buffers[1], "<i4", (-1, 3))
    if not len(points) or not np.isfinite(points).all():
        return Unreadable("the mesh has no points, or some that are not finite")
    if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(points):
        return Unreadable("a triangle names a point that does not exist")
    try:
        colours = _array(buffers[2], "u1", (-1, 3)) if layout.colours else None
        texture = None
        if layout.texture_images:
            coordinates, corners, image_numbers, *images = buffers[2 + layout.colours :]
            texture = Texture(
                tuple(map(bytes, images)),
                _array(coordinates, "<f4", (-1, 2)),
                _array(corners, "<i4", (-1, 3)),
                _array(image_numbers, "<i4", (-1,)),
            )
        warnings = tuple(layout.warnings)
        return Mesh(points, triangles, layout.units, layout.view, warnings, layout.scale_is_guessed, colours, texture)
    except (NasionError, ValueError) as error:
        return Unreadable(f"the mesh's colours do not fit it: {error}")


def _array(buffer: Buffer, dtype: str, shape: tuple[int, ...]) -> Any:
    """A copy, because compiled loops would be compiled a second time for a read-only array."""
    return np.frombuffer(buffer, dtype).reshape(shape).copy()


def _pack_picture(picture: Picture | None) -> tuple[PictureLayout | None, list[Buffer]]:
    if picture is None:
        return None, []
    pixels = picture.pixels
    layout = PictureLayout(
        pixels.shape[0],
        pixels.shape[1],
        "rgb8" if picture.kind == "colour" else "mono8" if pixels.itemsize == 1 else "mono16",
        *_camera_values(picture.camera),
        from_depth=picture.from_depth.ravel().tolist(),
    )
    return layout, [raw(pixels, _PICTURE_DTYPES[layout.format])]


def _camera_values(camera: Camera) -> tuple[float, float, float, float]:
    return float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)


def _matrix(values: list[float] | None) -> Any:
    return np.eye(4) if values is None else np.reshape(values, (4, 4))
