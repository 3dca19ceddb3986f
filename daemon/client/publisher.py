"""Sending a device's scans to a station from any Python program."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from nasion.daemon.client.address import Address
from nasion.daemon.client.sender import Sender
from nasion.drivers.capture import Capture, Condition, Content, RawDepth, Unreadable
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline import conventions
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh, Scan
from nasion.pipeline.support.allocator import keep_freed_memory


class Publisher:
    """Sends your own device's scans to a station: the one in the folder `state`, or the one that `key_file` names.

    Every scan gets a result: it is held, and sent again, until that result is on the station's disk. Once 16 are
    held, the next call waits for up to `timeout_s`, or for ever if that is None. A `stream` never waits: its faces are
    tracked, and frames that the station has no time for are skipped and counted. `mirrored` says that the scans are
    mirror images, which the station then turns back.

    Each `publish` method returns the `frame_id` that the result will have. They take the keywords of `publish`.
    """

    def __init__(
        self,
        source_id: str,
        state: Path | str | None = None,
        key_file: Path | str | None = None,
        stream: bool = False,
        timeout_s: float | None = 60.0,
        mirrored: bool = False,
    ) -> None:
        keep_freed_memory()
        self._address = Address(state, key_file)
        self._stream = stream
        self._timeout_s = timeout_s
        self._sender = Sender(self._address, source_id, "latest" if stream else "every", mirrored)
        self._closed = False
        self._gave_up = False

    def publish_depth(
        self,
        depth: Any,
        fx: float,
        fy: float,
        cx: float,
        cy: float,
        mm_per_unit: float,
        picture: Any = None,
        **details: Any,
    ) -> str:
        """A (rows, columns) image of distances along the camera's axis, with 0 or NaN where none was measured.

        `picture` is an RGB or infrared array that shows the same view, at any resolution. For a picture from another
        viewpoint, give a `Picture` with its own camera.
        """
        depth = _numbers(depth, "depth")
        camera = Camera(fx, fy, cx, cy)
        depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
        if depth.ndim != 2 or depth.itemsize == 1:
            raise NasionError(f"depth is (rows, columns) of 16 bits or more, but this is {depth.shape} {depth.dtype}")
        if not 0 < mm_per_unit < np.inf:
            raise NasionError(f"mm_per_unit is above 0, such as 1 for millimetres or 1000 for metres: {mm_per_unit}")
        if picture is not None and not isinstance(picture, Picture):
            picture = _registered_picture(picture, depth.shape, camera)
        if depth.dtype.kind == "u" and depth.itemsize == 2:
            return self._send(RawDepth(depth, mm_per_unit, camera, picture), **details)
        depth_mm = np.multiply(depth, mm_per_unit, dtype=np.float32)
        return self._send(RangeImage(depth_mm, camera, picture=picture), **details)

    def publish_mesh(
        self,
        points: Any,
        triangles: Any = None,
        *,
        units: str | float,
        view: str = "auto",
        colours: Any = None,
        **details: Any,
    ) -> str:
        """Points (..., 3) in `units`, and triangles (m, 3) unless they are a cloud. Those not finite are dropped.

        `colours` are each point's red, green and blue, as integers up to 255 or as fractions up to 1.
        """
        from nasion.drivers.formats.base import Geometry
        from nasion.drivers.formats.parsing.polygons import checked
        from nasion.drivers.formats.units import in_millimetres

        _check_choices(units, view, units_may_be_guessed=False)
        points = _numbers(points, "points")
        triangles = _numbers(triangles, "triangles") if np.size(triangles) > 1 else np.empty((0, 3), np.int32)
        if points.shape[-1:] != (3,):
            raise NasionError(f"points are (n, 3), but these are {points.shape}")
        if triangles.shape[1:] != (3,) or triangles.dtype.kind == "f":
            raise NasionError(f"triangles are (m, 3) integers, but these are {triangles.shape} {triangles.dtype}")
        colours = None if colours is None else _point_colours(colours, points.shape)
        geometry = Geometry(points.reshape(-1, 3), checked(triangles, points.size // 3), colours=colours)
        return self._send(in_millimetres(geometry, str(units), view), **details)

    def publish_file(self, path: Path | str, units: str | float = "auto", view: str = "auto", **details: Any) -> str:
        """Send a scan file in any format, for the station to read. A `name` has to end in the file's suffix."""
        _check_choices(units, view, units_may_be_guessed=True)
        standing = self._sender.standing
        content = load_scan_file(Path(path), str(units), view, pictures=standing is None or standing.pictures)
        if isinstance(content, Unreadable):
            raise ScanError(content.cause, path)
        return self._send(content, **{"name": Path(path).name, **details})

    def publish(self, scan: Scan, name: str = "", captured_at: float | None = None, frame_id: str | None = None) -> str:
        """Send a scan from `read_scan` or `from_open3d`. `captured_at` is in seconds since 1970, and now if None.

        A `frame_id` of your own makes it safe to send a scan again after a crash: each id gets one result.
        """
        if not isinstance(scan, Mesh | RangeImage):
            raise NasionError(f"a {type(scan).__name__} is no scan: use publish_depth, publish_mesh or publish_file")
        return self._send(scan, name, captured_at, frame_id)

    def report(self, problem: str | None) -> None:
        """Show what is wrong with the device in `nasion status` and the dashboard. None says that it is well again."""
        self._sender.condition = Condition(problem)

    def flush(self) -> None:
        """Wait until every scan so far has its result, or until a stream's last frame has been sent."""
        self._wait(self._sender.flush)

    def close(self) -> None:
        """Wait for the remaining results, and disconnect.

        Raises `NasionError` if they do not come within `timeout_s`. A stream waits at most a second, and never raises.
        """
        if self._closed:
            return
        try:
            self._sender.flush(1.0) if self._stream else self.flush()
        finally:
            self._closed = True
            self._sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # Scans taken before an error are still sent, unless the error is Ctrl-C or that the station did not answer.
        if failure and (self._gave_up or not issubclass(failure, Exception)):
            self._closed = True
            self._sender.close()
        self.close()

    def _send(
        self, content: Content, name: str = "", captured_at: float | None = None, frame_id: str | None = None
    ) -> str:
        given: dict[str, Any] = {"captured_at": captured_at, "frame_id": frame_id}
        capture = Capture(content, name, tracked=self._stream, **{k: v for k, v in given.items() if v is not None})
        self._wait(lambda wait_s: self._sender.send(capture, wait_s))
        return capture.frame_id

    def _wait(self, attempt: Callable[[float], bool]) -> None:
        if self._closed:
            raise NasionError("the publisher is closed")
        deadline = time.monotonic() + (math.inf if self._timeout_s is None else self._timeout_s)
        while not (refusal := self._sender.refusal):
            if attempt(0.1):
                self._gave_up = False
                return
            if time.monotonic() > deadline:
                break
        self._gave_up = True
        why = f"refuses this source: {refusal}" if refusal else f"took no scan in {self._timeout_s} s: is it running?"
        raise NasionError(f"the station at {self._address} {why}")


def _numbers(values: Any, what: str) -> Any:
    array = np.ma.filled(values, 0) if what == "depth" else np.asarray(values)
    if array.dtype.kind not in "uif":
        raise NasionError(f"{what} must be an array of numbers, not of {array.dtype}")
    return array


def _registered_picture(values: Any, depth_shape: tuple[int, ...], camera: Camera) -> Picture:
    pixels = _numbers(values, "picture")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    if pixels.ndim < 2 or not math.isclose(
        pixels.shape[0] * depth_shape[1], pixels.shape[1] * depth_shape[0], rel_tol=0.01
    ):
        raise NasionError(
            f"a picture of {pixels.shape} cannot show the same view as a depth image of {depth_shape}: "
            "align it to the depth, or give a Picture with its own camera"
        )
    return Picture.registered(pixels, depth_shape, camera)


def _point_colours(values: Any, points_shape: tuple[int, ...]) -> Any:
    colours = _numbers(values, "colours")
    if colours.shape != points_shape:
        raise NasionError(f"colours have the shape of the points, {points_shape}, but these are {colours.shape}")
    if colours.dtype.kind == "f":
        colours = np.rint(np.nan_to_num(colours) * 255)
    if colours.min(initial=0) < 0 or colours.max(initial=0) > 255:
        raise NasionError("colours are integers from 0 to 255, or fractions from 0 to 1")
    return colours.reshape(-1, 3).astype(np.uint8)


def _check_choices(units: str | float, view: str, units_may_be_guessed: bool) -> None:
    if not (units_may_be_guessed and units == "auto"):
        conventions.mm_per_unit(units)
    if view not in conventions.VIEWS:
        raise NasionError(f"view must be one of {', '.join(conventions.VIEWS)}, not {view!r}")
