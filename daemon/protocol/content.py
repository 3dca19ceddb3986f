"""Scans on the wire: a description in the header, and little-endian arrays in the buffers."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from nasion.daemon.protocol.wire import Buffer, Label, MalformedError, as_text, snake_case
from nasion.drivers.capture import Content, RawDepth, ScanFile, Unreadable
from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh

Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class _Layout(msgspec.Struct, frozen=True, tag_field="kind", tag=lambda name: snake_case(name).split("_")[0]):
    pass


class DepthLayout(_Layout, frozen=True):
    """One buffer, row by row, 0 where nothing was measured. `transform` is a 4 × 4 from the camera, row by row."""

    rows: Side
    columns: Side
    dtype: Literal["uint16", "float32"]
    mm_per_unit: Positive
    fx: Positive
    fy: Positive
    cx: float
    cy: float
    transform: Annotated[list[float], msgspec.Meta(min_length=16, max_length=16)] | None = None


class MeshLayout(_Layout, frozen=True):
    """Two buffers: float64 points (n, 3) in millimetres, and int32 triangles (m, 3), which may be none."""

    units: Label = "mm"
    view: Label = "auto"


class FileLayout(_Layout, frozen=True):
    """The file's bytes, then a buffer for each sidecar."""

    sidecars: list[Label] = []
    units: Label = "auto"
    view: Label = "auto"


class UnreadableLayout(_Layout, frozen=True):
    """No buffer."""

    cause: Label


Layout = DepthLayout | MeshLayout | FileLayout | UnreadableLayout


def raw(array: Any, dtype: str) -> memoryview:
    return np.ascontiguousarray(array, np.dtype(dtype).newbyteorder("<")).reshape(-1).view(np.uint8).data


def pack_depth(image: RangeImage | RawDepth) -> tuple[DepthLayout, memoryview]:
    fx, fy, cx, cy = map(float, astuple(image.camera))
    if isinstance(image, RawDepth):
        rows, columns = image.depth.shape
        return DepthLayout(rows, columns, "uint16", float(image.mm_per_unit), fx, fy, cx, cy), raw(image.depth, "u2")
    rows, columns = image.depth_mm.shape
    transform = image.transform.ravel().tolist()
    return DepthLayout(rows, columns, "float32", 1.0, fx, fy, cx, cy, transform), raw(image.depth_mm, "f4")


def pack(content: Content) -> tuple[Layout, list[Buffer]]:
    match content:
        case RangeImage() | RawDepth():
            layout, buffer = pack_depth(content)
            return layout, [buffer]
        case Mesh():
            return MeshLayout(content.units, content.view), [raw(content.points, "f8"), raw(content.triangles, "i4")]
        case ScanFile():
            layout_of_file = FileLayout([*map(as_text, content.sidecars)], content.units, content.view)
            return layout_of_file, [content.data, *content.sidecars.values()]
        case Unreadable():
            return UnreadableLayout(as_text(content.cause)[:4096]), []


def check(layout: Layout, sizes: Sequence[int]) -> None:
    """Refuse buffers that cannot be what the layout says, without touching them."""
    match layout:
        case DepthLayout():
            fits = list(sizes) == [layout.rows * layout.columns * np.dtype(layout.dtype).itemsize]
        case MeshLayout():
            fits = len(sizes) == 2 and sizes[0] % 24 == sizes[1] % 12 == 0
        case FileLayout():
            fits = len(sizes) == 1 + len(layout.sidecars)
        case UnreadableLayout():
            fits = not sizes
    if not fits:
        raise MalformedError("the buffers do not fit the scan's layout")


def unpack_depth(layout: DepthLayout, buffer: Buffer) -> RangeImage:
    check(layout, [len(buffer)])
    stored = np.frombuffer(buffer, np.dtype(layout.dtype).newbyteorder("<")).reshape(layout.rows, layout.columns)
    depth_mm = stored.astype(np.float32)
    if layout.mm_per_unit != 1:
        depth_mm *= np.float32(layout.mm_per_unit)
    transform = np.eye(4) if layout.transform is None else np.reshape(layout.transform, (4, 4))
    return RangeImage(depth_mm, Camera(layout.fx, layout.fy, layout.cx, layout.cy), transform)


def unpack(layout: Layout, buffers: Sequence[Buffer]) -> RangeImage | Mesh | ScanFile | Unreadable:
    """Compiled loops check no bounds, so nothing leaves here that they could trip over."""
    check(layout, [len(buffer) for buffer in buffers])
    match layout:
        case DepthLayout():
            return unpack_depth(layout, buffers[0])
        case MeshLayout():
            points = np.frombuffer(buffers[0], "<f8").reshape(-1, 3).copy()
            triangles = np.frombuffer(buffers[1], "<i4").reshape(-1, 3).copy()
            if not len(points) or not np.isfinite(points).all():
                return Unreadable("the mesh has no points, or some that are not finite")
            if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(points):
                return Unreadable("a triangle names a point that does not exist")
            return Mesh(points, triangles, layout.units, layout.view)
        case FileLayout():
            sidecars = dict(zip(layout.sidecars, map(bytes, buffers[1:]), strict=True))
            return ScanFile(bytes(buffers[0]), sidecars, layout.units, layout.view)
        case UnreadableLayout():
            return Unreadable(layout.cause)
