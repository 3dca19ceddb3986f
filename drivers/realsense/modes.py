"""Choosing a camera's depth mode, and the stream for its pictures."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from nasion.drivers.realsense.sdk import is_colour, is_infrared, projects_dots, rs
from nasion.drivers.source import SourceSettings
from nasion.pipeline.errors import NasionError

# The largest depth mode of the D400 cameras. A stereo camera's depth gets finer with its resolution.
BEST_PIXELS = 1280 * 720
BEST_RATE = 30
_Pixels = Annotated[int, Meta(ge=1, le=8192)]
_Rate = Annotated[int, Meta(ge=1, le=1000)]


class RealSenseSettings(SourceSettings, frozen=True, kw_only=True):
    """The settings of a source with `driver = "realsense"`."""

    serial: Annotated[str | None, Meta(description="Which camera; needed where there are several")] = None
    width: Annotated[_Pixels | None, Meta(description="The depth image's width; by default the largest to 1280")] = None
    height: Annotated[_Pixels | None, Meta(description="Its height; by default the largest to 720")] = None
    rate: Annotated[_Rate | None, Meta(description="Frames a second; by default the nearest to 30")] = None
    picture: Annotated[
        Literal["auto", "colour", "infrared"], Meta(description="The kind of picture; auto is colour if there is any")
    ] = "auto"
    recording: Annotated[Path | None, Meta(description="Play this .db3 or .bag file in place of a camera")] = None


class Mode(NamedTuple):
    """One of a camera's streams at one size and rate. `sensor` is its place among the camera's sensors."""

    width: int
    height: int
    rate: int
    sensor: int
    profile: Any

    def __str__(self) -> str:
        return f"{self.width}×{self.height} at {self.rate}/s"


def modes_of(sensors: list[Any]) -> list[Mode]:
    """Every video stream that a camera's sensors offer."""
    videos = (
        (number, profile, profile.as_video_stream_profile())
        for number, sensor in enumerate(sensors)
        for profile in sensor.get_stream_profiles()
        if profile.is_video_stream_profile()
    )
    return [Mode(video.width(), video.height(), video.fps(), number, profile) for number, profile, video in videos]


def depth_mode(modes: list[Mode], settings: RealSenseSettings) -> Mode:
    """The best depth mode among those that fit what the settings give."""
    offered = [m for m in modes if (m.profile.stream_type(), m.profile.format()) == (rs.stream.depth, rs.format.z16)]
    wanted = {"width": settings.width, "height": settings.height, "rate": settings.rate}
    given = {name: value for name, value in wanted.items() if value}
    fitting = [mode for mode in offered if all(getattr(mode, name) == value for name, value in given.items())]
    if not fitting:
        asked = "".join(f" {name} {value}" for name, value in given.items())
        listed = ", ".join(map(str, sorted(offered, key=lambda mode: mode[:3])))
        raise NasionError(f"the camera has no depth mode{asked and ' with'}{asked}; it has {listed or 'none'}")
    return min(fitting, key=lambda mode: (_distance_from_best(mode), abs(mode.rate - BEST_RATE), mode.rate))


def picture_mode(modes: list[Mode], depth: Mode, depth_sensor: Any, settings: RealSenseSettings) -> Mode | None:
    """The stream for pictures. Infrared needs a projector that is off, or that can be off for every other frame."""
    if not settings.pictures:
        return None
    colour = [mode for mode in modes if is_colour(mode.profile) and settings.picture != "infrared"]
    # A sensor that gives both streams gives them in one mode.
    colour = [mode for mode in colour if mode.sensor != depth.sensor or mode[:3] == depth[:3]]
    if colour:
        return min(
            colour,
            key=lambda m: (abs(m.rate - depth.rate), _distance_from_best(m), m.profile.format() != rs.format.rgb8),
        )
    infrared = [mode for mode in modes if is_infrared(mode.profile) and mode[:4] == depth[:4]]
    can_be_clean = depth_sensor.supports(rs.option.emitter_on_off) or not projects_dots(depth_sensor)
    if infrared and can_be_clean and settings.picture != "colour":
        return infrared[0]
    if settings.picture != "auto":
        lacking = "colour stream" if settings.picture == "colour" else "infrared stream without its projector's dots"
        raise NasionError(f'the camera has no {lacking}; set `picture` to "auto"')
    return None


def _distance_from_best(mode: Mode) -> tuple[bool, int]:
    pixels = mode.width * mode.height
    return pixels > BEST_PIXELS, abs(pixels - BEST_PIXELS)
