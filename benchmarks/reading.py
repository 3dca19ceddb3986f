"""Reading scan files, side by side with the other readers of each format: python -m benchmarks.reading [PART]...

Parts: vrml (against VTK), name (a Vivid's 640 × 480 export to a name, plain and textured, against VTK only reading it),
formats (nasion's own PNG and mesh readers against the libraries that could replace them), and, only when asked for,
growth (time and memory by size).
Files are simulated and in the page cache. Times are the median CPU time of several runs, on one thread.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nasion.drivers import read_scan, write_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Picture, RangeImage
from nasion.pipeline.views import range_images
from nasion.pipeline.views.colouring import places_in_picture
from tests.support import exports

Row = dict[str, Any]
VIVID_AXES = (1, -1, -1)
# In a process of its own, where no freed memory is lying about.
PEAK_MEMORY = """
import pathlib, sys
from nasion.drivers.formats.read import read_scan, warm_up
peak = lambda: 1024 * int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
warm_up()
before = peak()
read_scan(sys.argv[1])
print(peak() - before)
"""


def usual_ms(work: Callable[[], object], runs: int = 12, clock: Callable[[], float] = time.process_time) -> float:
    times: list[float] = []
    while len(times) < runs and (len(times) < 3 or sum(times) < 0.5):
        start = clock()
        work()
        times.append(clock() - start)
    return round(1000 * statistics.median(times[1:]), 2)


def full_scan(points: int, person: int = 1) -> RangeImage:
    """A face before a wall, with a point in every pixel."""
    rows = round((points * 3 / 4) ** 0.5)
    scene = Scene((Subject(person),), columns=points // rows, rows=rows, focal_px=3.75 * rows, wall=True, holes=False)
    image = Simulator().scan(scene, seed=points).image
    return replace(image, depth_mm=np.where(image.depth_mm > 0, image.depth_mm, image.depth_mm.max()))


def vivid_points(image: RangeImage, distortion: float) -> Any:
    """A real lens's `distortion` takes the points off a pinhole's rays, so the scan has to be drawn again."""
    points = image.points() * VIVID_AXES
    points[:, :2] *= 1 + distortion * np.square(points[:, :2] / points[:, 2:]).sum(axis=1, keepdims=True)
    return points


def write_vrml2(path: Path, image: RangeImage, distortion: float = 0.0) -> Path:
    """VTK reads only version 2.0."""
    path.write_bytes(exports.vrml2(vivid_points(image, distortion), image.quads(), "%.6f", coloured=False))
    return path


def with_picture(image: RangeImage) -> RangeImage:
    """A scan with a picture of its own size: skin-coloured shading, with a camera's noise."""
    down, across = np.gradient(image.depth_mm)
    light = 1 / np.sqrt(1 + down**2 + across**2) + np.random.default_rng(0).normal(0, 0.03, down.shape)
    pixels = (light.clip(0, 1)[..., None] * (230, 180, 150)).astype(np.uint8)
    return replace(image, picture=Picture.registered(pixels, pixels.shape, image.camera))


def write_textured_vrml2(path: Path, image: RangeImage, inline: bool, distortion: float = 0.0) -> Path:
    places = places_in_picture(image, image.picture)
    mesh = vivid_points(image, distortion), image.quads(), places, image.picture.pixels
    files = exports.textured_vrml2(*mesh, inline=inline, number="%.6f")
    path.write_bytes(files.pop("a.wrl"))
    for name, content in files.items():
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / name).write_bytes(content)
    return path


def vtk_read(path: Path) -> None:
    from vtkmodules.vtkIOImport import vtkVRMLImporter

    importer = vtkVRMLImporter()
    importer.SetFileName(str(path))
    importer.Update()
    assert importer.GetRenderer().GetActors().GetLastActor().GetMapper().GetInput().GetNumberOfPoints()


def megabytes(path: Path) -> float:
    return round(path.stat().st_size / 1e6, 1)


def vrml(folder: Path) -> Iterator[Row]:
    for points in 15_000, 307_200:
        path = write_vrml2(folder / "scan.wrl", image := full_scan(points))
        write_scan(folder / "vivid.wrl", image)
        version1_ms = usual_ms(partial(read_scan, folder / "vivid.wrl"))
        ours, theirs = usual_ms(partial(read_scan, path), 15), usual_ms(partial(vtk_read, path), 15)
        row = {"points": points, "file_mb": megabytes(path), "nasion_ms": ours, "vtk_ms": theirs}
        yield row | {"times": round(theirs / ours, 1), "version1_ms": version1_ms}


def name(folder: Path) -> Iterator[Row]:
    from nasion.pipeline import Detector
    from nasion.pipeline.gallery.enrolment import enrol
    from nasion.pipeline.gallery.gallery import Gallery
    from nasion.pipeline.gallery.identifier import Identifier

    detector, simulator = Detector(), Simulator()
    with Gallery(folder / "gallery", create=True) as gallery:
        for person in range(1, 11):
            faces = detector.detect(with_picture(simulator.scan(Scene((Subject(person),)), seed=person).image))
            enrol(gallery, f"sim-{person:02}", faces[:1], force=True)
        identifier = Identifier(gallery.snapshot("default"))
        names = gallery.names()

    def to_name(path: Path) -> str | None:
        return names.get(identifier.identify(detector.detect(read_scan(path))[0]).person_id or "")

    image = full_scan(307_200)
    writers = {
        "plain": partial(write_vrml2, image=image),
        "plain, distorted lens": partial(write_vrml2, image=image, distortion=0.5),
        "inline texture": partial(write_textured_vrml2, image=with_picture(image), inline=True),
        "texture beside": partial(write_textured_vrml2, image=with_picture(image), inline=False),
        "texture beside, distorted lens": partial(
            write_textured_vrml2, image=with_picture(image), inline=False, distortion=0.5
        ),
    }
    for export, write in writers.items():
        path = write(folder / "scan.wrl")
        ours, theirs = usual_ms(partial(to_name, path)), usual_ms(partial(vtk_read, path))
        stages = {
            "read_ms": usual_ms(partial(read_scan, path)),
            "view_ms": usual_ms(partial(range_images, read_scan(path))),
        }
        row = {"export": export, "file_mb": megabytes(path), "right_name": to_name(path) == "sim-01", **stages}
        row["evidence"] = identifier.identify(detector.detect(read_scan(path))[0]).evidence
        yield row | {"to_name_ms": ours, "vtk_read_ms": theirs, "times": round(theirs / ours, 1)}


def growth(folder: Path) -> Iterator[Row]:
    for points in 307_200, 1_000_000, 3_072_000:
        path = write_vrml2(folder / "scan.wrl", full_scan(points))
        spent_ms = usual_ms(partial(read_scan, path), 5)
        # A large allocation gets fresh pages, which cost system time; a small one reuses freed memory.
        user_ms = usual_ms(partial(read_scan, path), 5, lambda: resource.getrusage(resource.RUSAGE_SELF).ru_utime)
        command = [sys.executable, "-c", PEAK_MEMORY, path]
        peak = int(subprocess.run(command, capture_output=True, check=True).stdout)
        row = {"points": points, "file_mb": megabytes(path), "nasion_ms": spent_ms, "user_ms": user_ms}
        yield row | {"ns_per_point": round(1e6 * spent_ms / points), "peak_bytes_per_point": peak // points}


def formats(folder: Path) -> Iterator[Row]:
    import open3d
    import trimesh
    from PIL import Image
    from pypcd4 import PointCloud

    by_trimesh = partial(trimesh.load, process=False, skip_materials=True)
    meshes = {"open3d": open3d.io.read_triangle_mesh, "trimesh": by_trimesh}
    clouds = {"open3d": open3d.io.read_point_cloud}
    pcd = clouds | {"pypcd4": lambda path: PointCloud.from_path(path).numpy(("x", "y", "z"))}
    pillow = {"pillow": lambda path: np.asarray(Image.open(path), np.float32)}
    peers: dict[str, dict[str, Any]] = dict.fromkeys(["scan.obj", "scan.off", "text.ply", "text.stl"], meshes)
    peers |= dict.fromkeys(["little.ply", "big.ply", "binary.stl"], meshes)
    peers |= {"scan.glb": {"trimesh": by_trimesh}, "scan.xyz": clouds | {"trimesh": by_trimesh}, "scan.pts": clouds}
    peers |= dict.fromkeys(["text.pcd", "binary.pcd", "compressed.pcd"], pcd) | {"depth.png": pillow}
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    for points in 15_000, 307_200:
        image = full_scan(points)
        for file, readers in peers.items():
            # The libraries take seconds over large text files, where their rate is the same as over small ones.
            if points > 15_000 and file not in ("little.ply", "binary.stl", "binary.pcd", "depth.png"):
                continue
            if export := (exports.MESHES | exports.CLOUDS).get(file):
                (folder / file).write_bytes(export(image.points(), image.triangles()))
            else:
                write_scan(folder / file, image)
            # The others work out no units, so the fair race is with the units given.
            ours = usual_ms(partial(read_scan, folder / file, units="mm"))
            theirs = {f"{peer}_ms": usual_ms(partial(read, str(folder / file))) for peer, read in readers.items()}
            row = {"file": file, "points": points, "nasion_ms": ours, **theirs}
            yield row | {
                "times": round(min(theirs.values()) / ours, 1),
                "auto_units_ms": usual_ms(partial(read_scan, folder / file)),
            }


def main() -> None:
    parts = {part.__name__: part for part in (vrml, name, growth, formats)}
    for part in sys.argv[1:] or ["vrml", "name", "formats"]:
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[part](Path(folder)):
                print(json.dumps({"benchmark": f"reading.{part}", **row}), flush=True)


if __name__ == "__main__":
    main()
