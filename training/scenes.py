"""Scenes far more varied than a station's, so that what is learned from them holds on real sensors."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from nasion.drivers.simulator import Scene, SimulatedScan, Simulator, Subject
from nasion.drivers.simulator.sensors import SENSORS, Sensor, measure
from nasion.pipeline.range_image import RangeImage


def any_sensor(rng: Generator) -> tuple[Sensor, float]:
    """A laser, time-of-flight, structured-light or stereo sensor, and its pixel pitch (mm) at the subject."""
    kind = rng.random()
    uniform = rng.uniform
    if kind < 0.24:
        laser = replace(SENSORS["laser"], noise_mm=uniform(0.02, 0.5), dark_holes=uniform(0, 1) ** 1.5)
        laser = replace(laser, steepest_degrees=uniform(68, 90), baseline_mm=rng.choice([0, 150, 250]))
        return laser, uniform(1.4, 3)
    pitch_mm = float(np.exp(rng.triangular(np.log(1.4), np.log(2.6), np.log(6.5))))
    step_mm = rng.choice([1, 2, 4, 4, 8, 8, 12]) * (0.5 if pitch_mm < 2.4 else 1)
    if kind < 0.8:
        flight = Sensor(uniform(0.6, 2.6), uniform(0, 0.9), uniform(0.3, 1.1), step_mm, uniform(0, 0.8), uniform(0, 1))
        flight = replace(flight, haze=max(uniform(-1, 0.5), 0), side_light_mm=max(uniform(-4, 6), 0))
        return replace(flight, flying=uniform(0, 1), dark_holes=uniform(0, 1) ** 5, spikes=uniform(0, 4e-4)), pitch_mm
    if kind > 0.93:
        # With coarser pixels than these, a stereo camera's noise hides the face.
        stereo = replace(SENSORS["stereo"], noise_blur_px=uniform(0.8, 2), blur_px=uniform(0.6, 1.7))
        return replace(stereo, disparity_px=uniform(0.03, 0.1), baseline_mm=uniform(50, 95)), min(pitch_mm, 3.0)
    light = Sensor(uniform(0.3, 2.2), uniform(0.8, 2), uniform(0.6, 1.7), step_mm * uniform(0, 1), 0, uniform(0, 1.5))
    light = replace(light, dropouts=rng.choice([0, 0, 0.08]) * rng.random())
    return replace(light, dark_holes=uniform(0, 1) ** 3, steepest_degrees=uniform(68, 88), baseline_mm=60), pitch_mm


def any_subject(rng: Generator, person: int, distance_mm: float) -> Subject:
    yaw = rng.choice([rng.normal(0, 27), rng.uniform(-100, 100), rng.uniform(-180, 180)], p=[0.45, 0.49, 0.06])
    chances = {"hair": 0.92, "shoulders": 0.85, "glasses": 0.2, "hat": 0.1, "scarf": 0.08, "hand": 0.13}
    return Subject(
        person,
        (*rng.normal(0, rng.choice([20, 20, 55]), 2), distance_mm),
        yaw,
        np.clip(rng.normal(0, 23), -65, 65),
        rng.uniform(-180, 180),
        expression=rng.choice([0, 1, 1]) * rng.uniform(0, 1.25),
        size=np.clip(rng.normal(0.99, rng.choice([0.015, 0.015, 0.06])), 0.82, 1.12),
        **{name: rng.random() < chance for name, chance in chances.items()},
    )


def detection_scan(simulator: Simulator, seed: int) -> SimulatedScan:
    """Mostly one person; else clutter, figurines, or a face seen from inside, with no true face."""
    rng = np.random.default_rng([seed, 7])
    sensor, pitch_mm = any_sensor(rng)
    distance_mm = float(np.exp(rng.uniform(np.log(280), np.log(3000))))
    kind = rng.random()
    if kind < 0.22:
        pitch_mm = max(pitch_mm, 3)
        if kind < 0.11:
            # Structured light across a room: deep steps, blotchy noise and large holes.
            pitch_mm, coarse = rng.uniform(3, 6), rng.uniform(1, 7)
            sensor = Sensor(coarse, rng.uniform(0.8, 2), rng.uniform(0.5, 1.5), coarse * rng.uniform(1, 4))
            sensor = replace(
                sensor, steepest_degrees=rng.uniform(70, 88), baseline_mm=75, dropouts=rng.random() ** 2 / 3
            )
        side = int(700 / pitch_mm)
        scene = Scene((), sensor, side, side, rng.uniform(300, 600), rng.random() < 0.7, rng.integers(4, 16))
        return simulator.scan(replace(scene, figurines=rng.choice([0, 0, 1, 2])), seed)
    columns, rows = (rng.uniform(280, 440, 2) / pitch_mm).astype(int)
    subject = any_subject(rng, seed, distance_mm)
    scene = Scene((subject,), sensor, columns, rows, distance_mm / pitch_mm, rng.random() < 0.4, rng.choice([0, 0, 2]))
    if kind < 0.26:
        return _from_inside(simulator, scene, sensor, seed, rng)
    scan = simulator.scan(replace(scene, movement_mm=rng.choice([0, 0, 0, 4]) * rng.random()), seed)
    if kind < 0.36:
        _cut_to_face(scan, rng)
    return scan


def _cut_to_face(scan: SimulatedScan, rng: Generator) -> None:
    """Scanning software often exports the face alone."""
    centre = scan.faces[0].transform[:3] @ (0, rng.uniform(-5, 20), -35, 1)
    scan.image.depth_mm[np.linalg.norm(scan.image.camera_grid() - centre, axis=2) > rng.uniform(68, 125)] = 0


def _from_inside(simulator: Simulator, scene: Scene, sensor: Sensor, seed: int, rng: Generator) -> SimulatedScan:
    """What a single-view scan looks like from the wrong side."""
    scan = simulator.scan(replace(scene, wall=False, clutter=0, faults=0), seed)
    if rng.random() < 0.5:
        _cut_to_face(scan, rng)
    depth, distance_mm = scan.image.depth_mm, scene.subjects[0].nose_tip[2]
    hollow = np.where((depth > 0) & (depth < distance_mm + 240), 2 * distance_mm + 80 - depth, 0).astype(np.float32)
    measured = measure(hollow, scan.materials, scene.focal_px, sensor, 1, True, rng)
    return SimulatedScan(RangeImage(measured, scan.image.camera), (), scan.materials)
