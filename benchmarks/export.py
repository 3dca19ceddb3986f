"""How exact and how fast the template mesh and `export` are. All scans are simulated.

Give a folder of ICT-FaceKit arrays to draw the people from that model in place of the shipped one.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.costs import command_cost, library_cost
from benchmarks.rig import report
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.export import export
from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Detector, Mesh, models
from nasion.pipeline.geometry.head_model import landmarks_of
from nasion.pipeline.morphometry.template import fit_template, landmark_vertices
from nasion.pipeline.support.arrays import inverted, transformed
from nasion.pipeline.support.open3d_loader import load_open3d

PEOPLE = 20
STUDY_SCANS = 12
YAWS = (0, 25, -25)
# A usual scan, and one with ten times the points.
SIDES = (200, 632)


def closest_points(mesh, points):
    """Open3D's answer to where on a mesh each point is nearest, as arrays."""
    open3d = load_open3d()
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(np.array(mesh.points, np.float32), np.array(mesh.triangles, np.uint32))
    return {key: value.numpy() for key, value in scene.compute_closest_points(np.array(points, np.float32)).items()}


def distances_to(mesh, points):
    return np.linalg.norm(closest_points(mesh, points)["points"] - points, axis=1)


class TruePlaces:
    """Where the template's vertices truly lie on simulated people: where they lie on the simulator's average head."""

    def __init__(self, simulator):
        self._simulator = simulator
        average = Mesh(simulator.population.model.mean, simulator.population.model.triangles)
        found = closest_points(average, fit_template(average).points)
        self._corners = average.triangles[found["primitive_ids"]]
        self._weights = np.c_[1 - found["primitive_uvs"].sum(axis=1), found["primitive_uvs"]]

    def scan(self, subject, **scene):
        """A scan of the subject, and the true places (n, 3) in its axes."""
        scan = self._simulator.scan(Scene((subject,), **scene), seed=subject.person)
        # The simulator's first use of the scan's seed is to pick the expression.
        rng = np.random.default_rng(subject.person)
        head = self._simulator.population.vertices(subject.person, subject.expression, rng)
        head = (head - landmarks_of(head)[0]) * subject.size
        places = np.einsum("nc,ncd->nd", self._weights, head[self._corners])
        return scan.image, transformed(places, scan.faces[0].transform)


def timed(action, *arguments, **options):
    """The seconds that a call takes, and its value."""
    start = time.perf_counter()
    value = action(*arguments, **options)
    return round(time.perf_counter() - start, 4), value


def template_accuracy(simulator):
    truth = TruePlaces(simulator)
    detector = Detector()
    kinds = {
        "laser": ({}, {}),
        "laser, full expression": ({"expression": 1.0}, {}),
        "laser, turned 35 degrees": ({"yaw": 35}, {}),
        "depth camera": ({"nose_tip": (0, 0, 700)}, {"sensor": "depth-camera", "focal_px": 525}),
    }
    for kind, (subject, scene) in kinds.items():
        rows = []
        for person in range(500, 500 + PEOPLE):
            image, places = truth.scan(Subject(person, **subject), **scene)
            face = detector.detect(image)[0]
            seconds, template = timed(face.template_mesh)
            errors = np.linalg.norm(transformed(template.points, face.transform) - places, axis=1)
            to_surface = distances_to(face.aligned_mesh(), template.points)
            at_landmarks = errors[list(landmark_vertices().values())]
            rows.append((errors.mean(), np.median(errors), at_landmarks.mean(), np.median(to_surface), seconds))
        names = "mean_error_mm", "median_error_mm", "landmark_error_mm", "median_to_surface_mm", "seconds"
        report(work=f"template, {kind}", **dict(zip(names, np.mean(rows, axis=0).round(3).tolist(), strict=True)))


def template_peer(simulator):
    """trimesh's non-rigid ICP bends the same mesh, and is given five true landmarks, as MeshMonk's users place them."""
    image, places = TruePlaces(simulator).scan(Subject(500))
    face = Detector().detect(image)[0]
    places = transformed(places, inverted(face.transform))
    aligned, arrays = face.aligned_mesh(), models.load("template")
    source = trimesh.Trimesh(arrays["mean"], arrays["triangles"], process=False)
    target = trimesh.Trimesh(aligned.points, aligned.triangles, process=False)
    five = [
        landmark_vertices()[n] for n in ("nose_tip", "left_eye_inner", "right_eye_inner", "left_mouth", "right_mouth")
    ]
    fits = {
        "nasion": timed(lambda: face.template_mesh().points),
        "trimesh": timed(trimesh.registration.nricp_amberg, source, target, five, places[five], use_faces=False),
    }
    for name, (seconds, points) in fits.items():
        error_mm = round(float(np.linalg.norm(points - places, axis=1).mean()), 3)
        report(work=f"template, one face, {name}", seconds=seconds, mean_error_mm=error_mm)


def write_scans(simulator, folder, count, side=200):
    """Scans of `side` × `side` points in a folder for each person, who is seen from each of the `YAWS`."""
    files = []
    for number in range(count):
        person, take = 700 + number // len(YAWS), number % len(YAWS)
        scene = Scene((Subject(person, yaw=YAWS[take]),), columns=side, rows=side, focal_px=3.75 * side)
        files.append(folder / f"sim-{person}" / f"sim-{person}_{take}.wrl")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        write_scan(files[-1], simulator.scan(scene, number).image)
    return files


def export_afresh(scans, folder, merge=False):
    """Export on one core to a new folder, so that nothing is reused."""
    out = Path(tempfile.mkdtemp(dir=folder)) / "study"
    return len(export(scans, out, state=folder / "state", merge=merge, batch=BatchOptions(jobs=1)).rows)


def export_speed(simulator, folder, count, side):
    files = write_scans(simulator, folder / "scans", count, side)
    size = {"scans": count, "points": f"{side} x {side}"}
    cost, rows = library_cost(export_afresh, files, folder)
    assert rows == count
    report(work="export, library on one core", **size, **cost)
    for work in "export, command on all cores", "export, command again":
        cost = command_cost("export", folder / "scans", "--out", folder / "study", "--state", folder / "state")
        report(work=work, **size, **cost)
    if count == STUDY_SCANS:
        cost, _ = library_cost(export_afresh, files[: len(YAWS)], folder, True)
        report(work="export and merge three views, library", points=size["points"], **cost)


if __name__ == "__main__":
    people = Simulator(Path(sys.argv[1]) if sys.argv[1:] else None)
    template_accuracy(people)
    template_peer(people)
    for scans, points in (STUDY_SCANS, SIDES[0]), (10 * STUDY_SCANS, SIDES[0]), (STUDY_SCANS, SIDES[1]):
        with tempfile.TemporaryDirectory() as scratch:
            export_speed(people, Path(scratch), scans, points)
