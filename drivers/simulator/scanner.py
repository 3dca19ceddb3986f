"""Puts a scene together and scans it."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from nasion.drivers.simulator import props
from nasion.drivers.simulator.people import Population
from nasion.drivers.simulator.primitives import Material, Solid
from nasion.drivers.simulator.scene import Scene, SimulatedScan, Subject, TrueFace
from nasion.drivers.simulator.sensors import SENSORS, measure
from nasion.pipeline.camera import Camera
from nasion.pipeline.face import LANDMARKS, Pose
from nasion.pipeline.geometry.head_model import landmarks_of
from nasion.pipeline.geometry.zbuffer import draw_triangles
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Floats, inverted, rigid, transformed

_NECK_PIVOT = np.array([0, -70, -125.0])
# In a scene without people, clutter stands at the distance where the view is this wide.
_EMPTY_VIEW_MM = 700


class Simulator:
    """A virtual scanner.

    `heads` is a folder of ICT-FaceKit arrays. Without it, people are drawn from the shipped head model.
    """

    def __init__(self, heads: Path | None = None) -> None:
        self.population = Population(heads)

    def head(self, person: int) -> Mesh:
        """A whole bald head in face axes."""
        vertices = self.population.vertices(person)
        return Mesh(vertices[: -len(LANDMARKS)] - landmarks_of(vertices)[0], self.population.model.triangles)

    def scan(self, scene: Scene, seed: int) -> SimulatedScan:
        """Scan a scene. The same scene and seed always give the same scan."""
        rng = np.random.default_rng(seed)
        camera = Camera(scene.focal_px, scene.focal_px, (scene.columns - 1) / 2, (scene.rows - 1) / 2)
        depth = np.zeros((scene.rows, scene.columns), np.float32)
        materials = np.zeros(depth.shape, np.uint8)
        faces = []
        parts = []
        for subject in scene.subjects:
            face, body = self._person(subject, scene.movement_mm, rng)
            faces.append(face)
            parts += body
        # A laser gets no return from glasses' lenses, while most depth cameras see through them.
        clear_lenses = scene.sensor != "laser" and rng.random() < 0.7
        for part in parts + self._surroundings(scene, rng):
            if not (clear_lenses and part.material == Material.LENS):
                draw_triangles(depth, camera, part.points, part.triangles, materials, part.material.value)
        sensor = SENSORS[scene.sensor] if isinstance(scene.sensor, str) else scene.sensor
        measured = measure(depth, materials, scene.focal_px, sensor, scene.faults, scene.holes, rng)
        return SimulatedScan(RangeImage(measured, camera), tuple(faces), materials)

    def _person(self, subject: Subject, movement_mm: float, rng: Generator) -> tuple[TrueFace, list[Solid]]:
        head = self.population.vertices(subject.person, subject.expression, rng)
        hair = None
        head = (head - landmarks_of(head)[0]) * np.float32(subject.size)
        landmarks = landmarks_of(head).copy()
        worn = props.teeth(landmarks)
        own = np.random.default_rng([subject.person, 2])
        head += self.population.throat * np.float32(own.uniform(0, 10))
        if subject.hair:
            head, hair = self.population.grow_hair(subject.person, head, rng)
            worn += props.long_hair(own) if own.random() < 0.3 else []
            worn += props.tufts(own) if own.random() < 0.3 else []
        if subject.glasses:
            worn += props.glasses(rng, landmarks)
        for wanted, make in (subject.hat, props.hat), (subject.scarf, props.scarf), (subject.hand, props.hand_at_face):
            worn += make(rng) if wanted else []
        pose = Pose(subject.yaw, subject.pitch, subject.roll)
        to_camera = rigid(pose.rotation(), subject.nose_tip)
        if subject.shoulders:
            lag = np.clip(rng.uniform([0, 0.5], 1) * np.array([subject.yaw, subject.pitch]), [-65, -35], [65, 35])
            facing = Pose(subject.yaw - lag[0], subject.pitch - lag[1], subject.roll + rng.normal(0, 4))
            twist = pose.rotation().T @ facing.rotation()
            to_face = rigid(twist, _NECK_PIVOT - twist @ _NECK_PIVOT).astype(np.float32)
            head += self.population.neck[:, None] * (transformed(head, to_face) - head)
            worn += [part.moved(to_face) for part in props.torso(rng)]
        head = transformed(head, to_camera.astype(np.float32))
        if movement_mm:
            head += _sway(head[:, 1] - subject.nose_tip[1], movement_mm, rng)
        points = dict(zip(LANDMARKS, map(tuple, transformed(landmarks, to_camera).tolist()), strict=True))
        parts = self.population.parts(head, hair) + [part.moved(to_camera) for part in worn]
        return TrueFace(subject, points, pose, to_camera), parts

    def _surroundings(self, scene: Scene, rng: Generator) -> list[Solid]:
        tips = np.array([subject.nose_tip for subject in scene.subjects]).reshape(-1, 3)
        distance = tips[:, 2].max() if len(tips) else _EMPTY_VIEW_MM * scene.focal_px / scene.columns
        parts = props.wall(rng, distance + 230 + rng.exponential(250)) if scene.wall else []
        for index in range(scene.clutter + scene.figurines):
            ray = np.r_[rng.uniform(-0.5, 0.5, 2) * (scene.columns, scene.rows) / scene.focal_px, 1]
            if index < scene.clutter:
                turn, pieces = Rotation.from_quat(rng.normal(size=4)).as_matrix(), props.thing(rng)
            else:
                doll = Subject(int(rng.integers(2**40, 2**41)), yaw=rng.normal(0, 20), pitch=rng.normal(0, 10))
                face, pieces = self._person(doll, 0, rng)
                pieces = [piece.moved(inverted(face.transform)) for piece in pieces]
                turn = face.transform[:3, :3] * rng.uniform(0.25, 0.6)
            corners = np.concatenate([piece.points for piece in pieces]) @ turn.T
            place = _clear_of_faces(ray * distance * rng.uniform(0.8, 1.3), corners, tips)
            parts += [piece.moved(rigid(turn, place)) for piece in pieces]
        return parts


def _clear_of_faces(place: Floats, points: Floats, nose_tips: Floats) -> Floats:
    """`place`, or further along its ray if a thing with these `points` would hide a face or touch a head there."""
    sights = nose_tips[:, :2] * place[2] / nose_tips[:, 2:] - place[:2]
    near = ((sights > points[:, :2].min(axis=0) - 170) & (sights < points[:, :2].max(axis=0) + 170)).all(axis=1)
    behind_mm = nose_tips[:, 2].max() + 160 - points[:, 2].min() if near.any() else 0
    return place * max(behind_mm / place[2], 1)


def _sway(below_nose_mm: Floats, movement_mm: float, rng: Generator) -> Floats:
    """Where a moving head is as the stripe passes each of its points, (n, 3)."""
    direction = rng.normal(size=3)
    phase = rng.uniform(0, 2 * np.pi)
    swing = np.sin(below_nose_mm / rng.uniform(12, 40) + phase) - np.sin(phase)
    return (swing[:, None] * direction * (movement_mm / 2 / np.linalg.norm(direction))).astype(np.float32)
