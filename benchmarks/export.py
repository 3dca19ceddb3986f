"""How exact and how fast the template mesh, `export` and `compare` are. All scans are simulated.

Give a folder of ICT-FaceKit arrays to draw the people from that model in place of the shipped one.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.rig import NASION, report
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.export import export
from nasion.drivers import read_scan, write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Detector, Mesh
from nasion.pipeline.comparison import compare
from nasion.pipeline.geometry.head_model import landmarks_of
from nasion.pipeline.morphometry.template import fit_template, landmark_vertices
from nasion.pipeline.support.arrays import transformed
from nasion.pipeline.support.open3d_loader import load_open3d

PEOPLE = 20
STUDY_SCANS = 15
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


def open3d_compare(files, nose_tips):
    """The peer: Open3D reads both meshes and runs point-to-plane ICP on a crop. It is given the nose tips."""
    open3d = load_open3d()
    clouds = []
    for file, tip in zip(files, nose_tips, strict=True):
        points = np.asarray(open3d.io.read_point_cloud(str(file)).points) - tip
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
        tips = [faces[0].landmarks["nose_tip"] for faces in found.faces]
        report(
            work=f"compare, {side} x {side} points",
            library_s=min(timed(read_and_compare)[0] for _ in range(5)),
            open3d_icp_s=min(timed(open3d_compare, files, tips)[0] for _ in range(5)),
            difference_s=min(timed(found.difference)[0] for _ in range(3)),
            template_s=min(timed(found.faces[0][0].template_mesh)[0] for _ in range(3)),
            command_s=timed(command, "compare", *files, "--state", folder / "state")[0],
        )


if __name__ == "__main__":
    people = Simulator(Path(sys.argv[1]) if sys.argv[1:] else None)
    template_accuracy(people)
    with tempfile.TemporaryDirectory() as scratch:
        compare_speed(people, Path(scratch))
        export_speed(people, Path(scratch))
