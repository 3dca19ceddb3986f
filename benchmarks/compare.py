"""What `compare` costs as a library call and as a command, at two sizes of scan. All scans are simulated.

python -m benchmarks.compare
"""

import tempfile
import timeit
from pathlib import Path

import numpy as np

from benchmarks.costs import command_cost, library_cost
from benchmarks.rig import report, simulator
from nasion.drivers import read_scan, write_scan
from nasion.drivers.simulator import Scene, Subject
from nasion.pipeline.comparison import compare
from nasion.pipeline.support.open3d_loader import load_open3d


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


def compare_files(files, with_difference):
    found = compare(*map(read_scan, files))
    assert found.same_person
    return found.difference().median_mm if with_difference else None


def quickest_s(call, *arguments):
    return round(min(timeit.repeat(lambda: call(*arguments), number=1, repeat=5)), 4)


def compare_speed(folder, side):
    files, points = [folder / "first.ply", folder / "second.ply"], f"{side} x {side}"
    for take, file in enumerate(files):
        scene = Scene((Subject(801, yaw=8 * take),), columns=side, rows=side, focal_px=3.75 * side)
        write_scan(file, simulator().scan(scene, take).image)
    for work, out in ("compare", []), ("compare with the difference", ["--out", folder / "difference.png"]):
        report(work=f"{work}, library", points=points, **library_cost(compare_files, files, bool(out), runs=5)[0])
        report(work=f"{work}, command", points=points, **command_cost("compare", *files, *out, "--state", folder))
    scans = [read_scan(file) for file in files]
    faces = [found[0] for found in compare(*scans).faces]
    tips = [face.landmarks["nose_tip"] for face in faces]
    report(
        work="compare, given the faces",
        points=points,
        nasion_s=quickest_s(compare, *faces),
        open3d_s=quickest_s(open3d_compare, [scan.points for scan in scans], tips),
    )


if __name__ == "__main__":
    for points_a_side in 200, 632:
        with tempfile.TemporaryDirectory() as scratch:
            compare_speed(Path(scratch), points_a_side)
