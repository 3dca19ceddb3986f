"""Finding the depth cameras among a bag's topics, and reading their frames."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nasion.drivers.capture import Capture, Content, RawDepth, Unreadable
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.files import COLOUR_WORDS, words_of
from nasion.drivers.formats.lens import Lens, undistorted, undistorted_picture
from nasion.drivers.pairing import with_nearest_picture
from nasion.drivers.ros.bag import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Bag
from nasion.drivers.ros.images import pixels_of
from nasion.drivers.ros.transforms import StaticTransforms
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

# These mark images that are not depth. A RealSense's `infra` images also show its projector's dots.
_NOT_DEPTH_WORDS = {"ir", "infra", "infrared", "amplitude", "intensity", "confidence", "disparity"}


@dataclass(frozen=True)
class ImageTopic:
    """An image topic, as its first message shows it. Without `camera_info` it has no `camera`."""

    name: str
    frame: str
    shape: tuple[int, ...]
    is_depth: bool
    camera: Camera | None
    lens: Lens

    @property
    def is_colour(self) -> bool:
        # Depth that is drawn in false colours is no picture. Colour that is aligned to the depth is one.
        words = words_of(self.name)
        about_depth = "depth" in words and not any(word in COLOUR_WORDS for word in words[: words.index("depth")])
        return len(self.shape) == 3 and not about_depth and _NOT_DEPTH_WORDS.isdisjoint(words)

    @property
    def namespace(self) -> str:
        """The part of the name that the camera's other topics share."""
        parts = self.name.strip("/").split("/")
        ends = (n for n, part in enumerate(parts) if {"depth", "image"} & set(words_of(part)) and "camera" not in part)
        return "/".join(parts[: next(ends, len(parts) - 1)])


@dataclass(frozen=True)
class DepthCamera:
    """A depth topic with the colour topic that goes with it, if any. `source_id` is made from its namespace."""

    bag: Bag
    depth: ImageTopic
    colour: ImageTopic | None = None
    from_depth: Floats | None = None

    @property
    def source_id(self) -> str:
        return re.sub(r"[^A-Za-z0-9_]+", ".", self.depth.namespace).strip("._")[:64] or "camera"

    def captures(self, mm_per_unit: float | None = None) -> Iterator[Capture]:
        """Each depth image. As ROS has it, integers are millimetres and floats are metres, unless `mm_per_unit`."""
        colours = self.bag.messages(self.colour.name) if self.colour else ()
        frames = with_nearest_picture(self.bag.messages(self.depth.name), colours)
        for number, (at, depth, colour) in enumerate(frames, 1):
            try:
                content = self._scan(depth, colour, mm_per_unit)
            except ScanError as error:
                content = Unreadable(error.cause)
            name = f"{self.bag.path.name}/{number}"
            yield Capture(content, name, captured_at=max(at, 0.0), origin="replay", tracked=True)

    def _scan(self, depth: Any, colour: Any, mm_per_unit: float | None) -> Content:
        pixels = pixels_of(depth)
        camera = self.depth.camera
        if camera is None or pixels.shape != self.depth.shape:
            raise ScanError("the image is not of the size that its topic began with")
        is_integer = pixels.dtype == np.uint16
        scale = mm_per_unit or (1.0 if is_integer else 1000.0)
        picture = None if colour is None else self._picture(colour)
        if is_integer and not self.depth.lens.distorts:
            return RawDepth(pixels, scale, camera, picture)
        depth_mm = np.nan_to_num(pixels * np.float32(scale), posinf=0, neginf=0)
        return undistorted(RangeImage(depth_mm, camera, picture=picture), self.depth.lens)

    def _picture(self, message: Any) -> Picture | None:
        """A picture that cannot be read leaves its frame to be named by shape."""
        topic = self.colour
        with suppress(NasionError):
            pixels = pixels_of(message)
            if topic and topic.camera and self.from_depth is not None and pixels.shape == topic.shape:
                return undistorted_picture(Picture(pixels, topic.camera, self.from_depth), topic.lens)
        return None


def depth_cameras(bag: Bag, pictures: bool = True) -> tuple[list[DepthCamera], list[str]]:
    """One camera for each namespace that has depth, and remarks on the topics that cannot be used."""
    remarks: list[str] = []
    topics = list(_image_topics(bag, remarks))
    depths = [topic for topic in topics if topic.is_depth]
    remarks += [f"{topic.name} has no camera_info of its size" for topic in depths if not topic.camera]
    depths = [topic for topic in depths if topic.camera]
    if not depths:
        names = ", ".join(sorted(bag.types)[:12]) or "none"
        why = "; ".join(remarks) or f"its topics are: {names}"
        raise NasionError(f"{bag.path}: it has no depth images with their camera_info; {why}")
    colours = [topic for topic in topics if topic.is_colour and pictures]
    transforms = StaticTransforms(bag)
    cameras = []
    for namespace in dict.fromkeys(topic.namespace for topic in depths):
        others = {topic.namespace for topic in depths} - {namespace}
        own = [colour for colour in colours if _belongs_to(colour, namespace, others)]
        choices = [_paired(bag, depth, own, transforms) for depth in depths if depth.namespace == namespace]
        # Depth that was aligned to the colour camera has been resampled, so the camera's own is better.
        cameras.append(min(choices, key=lambda c: (c.colour is None, _is_aligned(c.depth), len(c.depth.name))))
        if own and cameras[-1].colour is None:
            remarks.append(f"{own[0].name} is not used, since no camera_info and /tf_static relate it to the depth")
    return cameras, [f"{bag.path}: {remark}" for remark in remarks]


def _belongs_to(colour: ImageTopic, namespace: str, others: set[str]) -> bool:
    """Whether a colour topic is in this namespace and no closer one. A lone depth camera may have it anywhere."""
    containing = [each for each in (namespace, *others) if f"/{colour.name}".replace("//", "/").startswith(f"/{each}/")]
    return max(containing, key=len) == namespace if containing else not others


def _is_aligned(depth: ImageTopic) -> bool:
    return not {"aligned", "registered", *COLOUR_WORDS}.isdisjoint(words_of(depth.name))


def _paired(bag: Bag, depth: ImageTopic, colours: list[ImageTopic], transforms: StaticTransforms) -> DepthCamera:
    for colour in colours:
        from_depth = transforms.between(depth.frame, colour.frame) if depth.frame and colour.frame else None
        rows, columns = np.divide(colour.shape[:2], depth.shape)
        registered = depth.camera and depth.camera.resized(columns, rows)
        if colour.camera is None:
            # Without a camera of its own, a picture has to show the same view as the depth.
            if depth.frame == colour.frame and abs(rows / columns - 1) < 0.01:
                return DepthCamera(bag, depth, replace(colour, camera=registered, lens=depth.lens), np.eye(4))
        elif from_depth is not None:
            return DepthCamera(bag, depth, colour, from_depth)
        elif registered and np.allclose(registered.as_array(), colour.camera.as_array(), atol=1):
            return DepthCamera(bag, depth, colour, np.eye(4))
    return DepthCamera(bag, depth)


def _image_topics(bag: Bag, remarks: list[str]) -> Iterator[ImageTopic]:
    infos = {topic: bag.first(topic) for topic, kind in bag.types.items() if kind == CAMERA_INFO}
    for name in sorted(topic for topic, kind in bag.types.items() if kind in (IMAGE, COMPRESSED_IMAGE)):
        message = bag.first(name)
        try:
            pixels = pixels_of(message)
        except ScanError as error:
            remarks.append(f"{name} is not used: {error.cause}")
            continue
        if not pixels.size:
            continue
        words = words_of(name)
        says_depth = "depth" in words or getattr(message, "encoding", "").lower() in ("16uc1", "32fc1")
        is_depth = says_depth and pixels.ndim == 2 and pixels.itemsize > 1 and _NOT_DEPTH_WORDS.isdisjoint(words)
        info = _info_of(name, message.header.frame_id, infos)
        camera, lens = _optics(info, pixels.shape, "rect" in words) if info else (None, Lens())
        yield ImageTopic(name, message.header.frame_id, pixels.shape, is_depth, camera, lens)


def _info_of(topic: str, frame: str, infos: dict[str, Any]) -> Any:
    """The `camera_info` beside an image topic, as ROS places it, or else the nearest one of the same frame."""
    folder = posixpath.dirname(re.sub("/compressed(Depth)?$", "", topic))
    for beside in posixpath.join(topic, "camera_info"), posixpath.join(folder, "camera_info"):
        if beside in infos:
            return infos[beside]
    same_frame = [name for name, info in infos.items() if info.header.frame_id == frame]
    nearest = max(same_frame, key=lambda name: len(posixpath.commonprefix([name, topic])), default=None)
    return nearest and infos[nearest]


def _optics(info: Any, shape: tuple[int, ...], is_rectified: bool) -> tuple[Camera | None, Lens]:
    """A rectified image has the camera P and no distortion, and any other has K and D."""
    # ROS 1 writes these fields in capitals.
    k, p, d = (getattr(info, name) if hasattr(info, name) else getattr(info, name.upper()) for name in "kpd")
    values = [p[0], p[5], p[2], p[6]] if is_rectified and p[0] else [k[0], k[4], k[2], k[5]]
    lens = Lens() if is_rectified else Lens(info.distortion_model or "plumb_bob", tuple(map(float, d)))
    if not (np.isfinite(values).all() and min(values[:2]) > 0):
        return None, lens
    fx, fy, cx, cy = map(float, values)
    camera = Camera(fx, fy, cx - info.roi.x_offset, cy - info.roi.y_offset)
    across = shape[1] / (info.roi.width or info.width or shape[1])
    down = shape[0] / (info.roi.height or info.height or shape[0])
    return (camera.resized(across, down) if abs(across / down - 1) < 0.02 else None), lens
