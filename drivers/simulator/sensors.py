"""Adds a real sensor's faults to a perfect depth image."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special

from nasion.drivers.simulator.primitives import Material
from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.arrays import Flags, Floats, Ints

_JUMP_MM = 25


@dataclass(frozen=True)
class Sensor:
    """The faults of one kind of sensor. Each is off by default."""

    # The standard deviation of each pixel's noise, and the width over which neighbours share it.
    noise_mm: float
    noise_blur_px: float = 0.0
    # The blur of the depths themselves, and the step to which they are rounded.
    blur_px: float = 0.0
    step_mm: float = 0.0
    # How strongly light that bounces twice makes hollows read too deep.
    multipath: float = 0.0
    # A smooth random error over the whole image.
    warp_mm: float = 0.0
    # The share of edge pixels that land between two surfaces, and the share of all pixels that are far off.
    flying: float = 0.0
    spikes: float = 0.0
    # The share of hair and brows that is lost, and the slope beyond which everything is.
    dark_holes: float = 0.0
    steepest_degrees: float = 90.0
    # The distance between a triangulating sensor's two viewpoints, which casts shadows.
    baseline_mm: float = 0.0
    # How much deeper a slope reads if it faces away from a lamp beside the lens.
    side_light_mm: float = 0.0
    # The share of pixels just outside an outline that read as specks, and the share lost in patches anywhere.
    haze: float = 0.0
    dropouts: float = 0.0
    # How much deeper a time-of-flight camera reads a 60° slope, the eyes, and what lies in its lamp's shadow.
    slant_mm: float = 0.0
    eyes_mm: float = 0.0
    shade_mm: float = 0.0
    # A stereo camera's error in matching its two images. It gives noise that grows with the square of distance.
    disparity_px: float = 0.0

    def __post_init__(self) -> None:
        if self.disparity_px and not self.baseline_mm:
            raise NasionError("a sensor with `disparity_px` needs a `baseline_mm`")


SENSORS = {
    "laser": Sensor(0.2, spikes=4e-4, dark_holes=0.5, steepest_degrees=78, baseline_mm=150),
    "depth-camera": Sensor(1.3, 0.5, 0.6, 2.0, multipath=0.2, warp_mm=0.3, flying=0.4, dark_holes=0.05),
    "stereo": Sensor(0.1, 1.3, 1.2, 1.0, dark_holes=0.05, steepest_degrees=82, baseline_mm=50, disparity_px=0.08),
}


def measure(
    depth: Floats, materials: Ints, focal_px: float, sensor: Sensor, faults: float, holes: bool, rng: Generator
) -> Floats:
    """The depth image (rows, columns) that the sensor reports of a perfect one. `faults` scales its errors."""
    seen = depth > 0
    if not faults or not seen.any():
        return depth
    skin = depth[seen & (materials == Material.SKIN)]
    pitch_mm = float(np.median(skin if skin.size else depth[seen])) / focal_px

    def field(blur_px: float) -> Floats:
        return _smooth_noise(rng, depth.shape, blur_px)

    def spread(values: Floats, blur_mm: float) -> Floats:
        return ndimage.gaussian_filter(values, blur_mm / pitch_mm, truncate=2)

    def beside_slopes(values: Floats) -> Floats:
        return np.roll(values, round(rng.uniform(0, 5) / pitch_mm), axis=1)

    filled = np.where(seen, depth, depth.max() + 300)
    nearest, farthest = ndimage.minimum_filter(filled, 3), ndimage.maximum_filter(filled, 3)
    edge = farthest - nearest > _JUMP_MM + 4 * pitch_mm
    fall, run = np.gradient(filled) * (focal_px / filled)
    slope = np.where(edge, 3, np.hypot(fall, run))
    hair, lens = materials == Material.HAIR, materials == Material.LENS
    dark = hair | (materials == Material.BROW) | (materials == Material.EYE)
    error = field(sensor.noise_blur_px) * sensor.noise_mm * (1 + 0.3 * np.minimum(slope, 4) + hair + 2 * lens)
    if sensor.disparity_px:
        error += field(sensor.noise_blur_px) * sensor.disparity_px * depth**2 / (focal_px * sensor.baseline_mm)
    error += hair * field(2.5 / pitch_mm) * rng.uniform(0.5, 2.5)
    if sensor.blur_px:
        error += ~edge * _blur_shift(filled, seen & ~edge, sensor.blur_px)
    if sensor.multipath:
        # Light that bounces inside a hollow travels further, so hollows read deeper and slopes recede.
        hollow = np.clip(-_blur_shift(filled, seen & ~edge, 9 / pitch_mm), -3, 12)
        error += sensor.multipath * (hollow + rng.uniform(0, 5) * np.minimum(slope, 2) + rng.normal(0, 2) * dark)
    if sensor.side_light_mm:
        error += sensor.side_light_mm * spread(beside_slopes(np.clip(run, 0, 1.5)), 2.5)
    if sensor.shade_mm:
        error += sensor.shade_mm * spread(beside_slopes(np.clip(run - rng.uniform(0.5, 1.1), 0, 0.6) / 0.6), 2)
    if sensor.slant_mm:
        dimness = np.minimum(np.hypot(1, slope) - 1, 3) ** rng.uniform(0.6, 1.1)
        error += sensor.slant_mm * spread(dimness, rng.uniform(0.5, 3))
    if sensor.eyes_mm:
        soaked = (materials == Material.EYE) + np.float32(rng.uniform(0, 0.7)) * (materials == Material.BROW)
        error += sensor.eyes_mm * spread(soaked, rng.uniform(3, 9))
    if sensor.warp_mm:
        error += sensor.warp_mm * field(25 / pitch_mm)
    chance = rng.random(depth.shape, np.float32)
    error += (edge & (chance < sensor.flying)) * np.minimum(farthest - filled, 200) * rng.random(depth.shape) ** 3
    spiked = chance > 1 - sensor.spikes * (1 + 30 * (lens | (materials == Material.EYE)))
    error[spiked] += rng.normal(0, 15, spiked.sum())
    measured = depth + faults * error
    if sensor.haze:
        beside = ndimage.minimum_filter(filled, 2 * int(rng.uniform(4, 25) / pitch_mm) + 3)
        specks = (filled - beside > 150) & (rng.random(depth.shape) < sensor.haze)
        measured[specks] = beside[specks] + rng.uniform(0, 1, specks.sum()) * rng.uniform(40, 150)
        seen |= specks
    if step := sensor.step_mm * faults:
        measured = np.round(measured / step) * step
    if holes:
        seen &= slope < np.tan(np.radians(min(sensor.steepest_degrees, 89.9))) * (1 + 0.2 * field(1))
        share = faults * np.where(lens, 0.3 + sensor.dark_holes, dark * sensor.dark_holes * rng.uniform(0.3, 1.7))
        seen &= special.ndtr(field(3 / pitch_mm)) >= share
        if sensor.dropouts:
            seen &= special.ndtr(field(rng.uniform(4, 20) / pitch_mm)) >= sensor.dropouts
        if sensor.baseline_mm:
            seen &= ~_shadows(filled, focal_px * sensor.baseline_mm)
    return np.where(seen & (measured > 0), measured, 0).astype(np.float32)


def _smooth_noise(rng: Generator, shape: tuple[int, ...], blur_px: float) -> Floats:
    """Gaussian noise of unit variance. Wide blurs are drawn small and enlarged, which is far quicker."""
    zoom = max(int(blur_px / 1.5), 1)
    noise = rng.standard_normal((shape[0] // zoom + 2, shape[1] // zoom + 2), np.float32)
    if blur_px > 0.3:
        noise = ndimage.gaussian_filter(noise, blur_px / zoom, mode="wrap", truncate=2.5)
        noise /= np.sqrt(np.mean(noise**2))
    if zoom > 1:
        noise = ndimage.uniform_filter(noise.repeat(zoom, 0).repeat(zoom, 1), zoom)
    return noise[: shape[0], : shape[1]]


def _blur_shift(depth: Floats, inside: Flags, blur_px: float) -> Floats:
    """How far a blur would move each pixel, leaving out the background and capped where surfaces meet."""
    total, weight = ndimage.gaussian_filter(np.stack([depth * inside, inside]), blur_px, axes=(1, 2), truncate=2.5)
    shift = total / np.maximum(weight, 1e-6) - depth
    return np.where(np.abs(shift) < _JUMP_MM, shift, 0)


def _shadows(depth: Floats, disparity_at_1mm: float) -> Flags:
    """Pixels that a light below the camera cannot reach."""
    lit_row = np.arange(len(depth))[:, None] - disparity_at_1mm / depth
    return lit_row > np.minimum.accumulate(lit_row[::-1], axis=0)[::-1] + 1
