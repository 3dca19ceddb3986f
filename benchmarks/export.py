"""How exact and how fast the template mesh, `export` and `compare` are. All scans are simulated.

Give a folder of ICT-FaceKit arrays to draw the people from that model in place of the shipped one.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.rig import NASION, report
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.export import export
from nasion.drivers import read_scan, write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Detector, Mesh, models
from nasion.pipeline.comparison import compare
from nasion.pipeline.geometry.head_model import landmarks_of
from nasion.pipeline.morphometry.template import fit_template, landmark_vertices
from nasion.pipeline.support.arrays import inverted, transformed
from nasion.pipeline.support.open3d_loader import load_open3d

PEOPLE = 20
STUDY_SCANS = 12
YAWS = (0, 25, -25)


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


def command(*words):
    return subprocess.run([*NASION, *map(str, words)], check=True, capture_output=True)


def export_speed(simulator, folder):
    """A study, and one with ten times the scans."""
    state = folder / "state"
    for count in STUDY_SCANS, 10 * STUDY_SCANS:
        scans = folder / f"scans-{count}"
        for number in range(count):
            person, take = divmod(number, len(YAWS))
            file = scans / f"sim-{person:02}" / f"sim-{person:02}_{take}.wrl"
            file.parent.mkdir(parents=True, exist_ok=True)
            write_scan(file, simulator.scan(Scene((Subject(person, yaw=YAWS[take]),)), number).image)
        export(file, folder / "warm", state=state)
        out = folder / f"out-{count}"
        report(
            work=f"export, {count} scans",
            library_one_core_s=timed(export, scans, f"{out}-library", state=state, batch=BatchOptions(jobs=1))[0],
            command_all_cores_s=timed(command, "export", scans, "--out", out, "--state", state)[0],
            command_again_s=timed(command, "export", scans, "--out", out, "--state", state)[0],
        )
    load_open3d()
    own = sorted(file.parent.iterdir())
    export(own, folder / "merged", state=state)
    report(work="merge, 3 views", library_s=timed(export, own, folder / "merged", state=state, merge=True)[0])


def open3d_compare(scans, nose_tips):
    """The peer: Open3D's point-to-plane ICP on a crop of each scan's points. It cannot find the nose tips itself."""
    open3d = load_open3d()
    clouds = []
    for scan, tip in zip(scans, nose_tips, strict=True):
        points = scan - np.array(tip)
        near = points[np.linalg.norm(points, axis=1) < 110]
        clouds.append(open3d.geometry.PointCloud(open3d.utility.Vector3dVector(near)).voxel_down_sample(4))
    clouds[1].estimate_normals()
    registration = open3d.pipelines.registration
    return registration.registration_icp(*clouds, 15, np.eye(4), registration.TransformationEstimationPointToPlane())


def compare_speed(simulator, folder):
    """A pair of scans of the usual size, and a pair with ten times the points."""
    for side in 200, 632:
        files = [folder / f"{side}-{take}.ply" for take in range(2)]
        for take, file in enumerate(files):
            scene = Scene((Subject(1, yaw=8 * take),), columns=side, rows=side, focal_px=3.75 * side)
            write_scan(file, simulator.scan(scene, take).image)

        def read_and_compare(files=files):
            return compare(*map(read_scan, files))

        found = read_and_compare()
        first, second = (faces[0] for faces in found.faces)
        tips = first.landmarks["nose_tip"], second.landmarks["nose_tip"]
        points = [read_scan(file).points for file in files]
        report(
            work=f"compare, {side} x {side} points",
            library_s=min(timed(read_and_compare)[0] for _ in range(5)),
            library_given_faces_s=min(timed(compare, first, second)[0] for _ in range(5)),
            open3d_given_noses_s=min(timed(open3d_compare, points, tips)[0] for _ in range(5)),
            difference_s=min(timed(found.difference)[0] for _ in range(3)),
            template_s=min(timed(first.template_mesh)[0] for _ in range(3)),
            command_s=timed(command, "compare", *files, "--state", folder / "state")[0],
        )


if __name__ == "__main__":
    people = Simulator(Path(sys.argv[1]) if sys.argv[1:] else None)
    template_accuracy(people)
    template_peer(people)
    with tempfile.TemporaryDirectory() as scratch:
        compare_speed(people, Path(scratch))
        export_speed(people, Path(scratch))
