"""Finding and naming faces, side by side with the peers on one core: python -m benchmarks.faces [REAL_DEPTH_PNG]...

Simulated frames use a fresh seed each run. Times are the median CPU time a frame.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from benchmarks import peers
from benchmarks.reading import Row, usual_ms
from nasion.drivers import read_scan
from nasion.drivers.simulator import Scene, Simulator, Subject, random_scene
from nasion.pipeline import Detector, RangeImage
from nasion.pipeline.verification import load_verifier

FRAMES, PEOPLE = 6, 100
rng, simulator, detector = np.random.default_rng(time.time_ns()), Simulator(), Detector()


def room(faces: int, columns: int = 640, rows: int = 480) -> RangeImage:
    """A depth camera's view of people before a wall and clutter. Ten stand in two rows, further off."""
    distance_mm, across = (1500, 5) if faces > 2 else (750, max(faces, 1))
    places = [divmod(place, across) for place in range(faces)]
    tips = [(330 * (x - (across - 1) / 2), 480 * (y - 0.5) * (faces > 2), distance_mm - 150 * y) for y, x in places]
    subjects = [
        Subject(int(rng.integers(99_999)), tip, *rng.normal(0, (12, 6, 8)), shoulders=faces < 3) for tip in tips
    ]
    scene = Scene(tuple(subjects), "depth-camera", columns, rows, 0.82 * max(columns, 300), wall=True, clutter=6)
    return simulator.scan(scene, int(rng.integers(2**32))).image


def frame_ms(work: Callable[[RangeImage], object], frames: list[RangeImage]) -> float:
    return round(median(usual_ms(partial(work, frame), 7) for frame in frames), 2)


def detection(sets: dict[str, list[RangeImage]]) -> Iterator[Row]:
    others = {"dlib": peers.Dlib().detect, "mediapipe": peers.MediaPipe().detect}
    for name, frames in sets.items():
        ours = frame_ms(detector.detect, frames)
        row = {"frames": name, "found": median(len(detector.detect(frame)) for frame in frames), "nasion_ms": ours}
        for peer, detect in others.items():
            theirs = frame_ms(detect, frames)
            found = median(len(detect(frame)) for frame in frames)
            row |= {f"{peer}_found": found, f"{peer}_ms": theirs, f"times_{peer}": round(theirs / ours, 1)}
        yield row


def identification(sets: dict[str, list[RangeImage]]) -> Iterator[Row]:
    verifier, by_dlib = load_verifier(), peers.Dlib()
    scans = [simulator.scan(replace(random_scene(rng, [n], "depth-camera"), wall=False), n) for n in range(PEOPLE)]
    surfaces = [face.surface for scan in scans for face in detector.detect(scan.image)]
    references = np.array([verifier.reference(verifier.template(surface)[None]) for surface in surfaces])
    clouds = [peers.icp_cloud(scan.image, np.array(scan.faces[0].landmarks["nose_tip"])) for scan in scans]
    embeddings = np.array([found for scan in scans for found in by_dlib.embeddings(scan.image)])

    def by_nasion(frame: RangeImage) -> object:
        return [verifier.search(verifier.template(face.surface), references, 3) for face in detector.detect(frame)]

    def by_embedding(frame: RangeImage) -> object:
        return [np.linalg.norm(embeddings - found, axis=1).argmin() for found in by_dlib.embeddings(frame)]

    for name, frames in sets.items():
        # ICP finds no faces, so it is handed the nose tips for nothing.
        tips, start = [np.array(face.landmarks["nose_tip"]) for face in detector.detect(frames[0])], time.process_time()
        for probe in (peers.icp_cloud(frames[0], tip) for tip in tips):
            min(peers.icp_distance(probe, cloud) for cloud in clouds)
        icp_ms = round(1000 * (time.process_time() - start))
        ours, theirs = frame_ms(by_nasion, frames), frame_ms(by_embedding, frames)
        row = {"frames": name, "people": PEOPLE, "nasion_ms": ours, "dlib_ms": theirs, "icp_ms": icp_ms}
        yield row | {"times_dlib": round(theirs / ours, 1), "times_icp": round(icp_ms / ours)}
    crowd, template = np.resize(references, (10_000, references.shape[1])), verifier.template(surfaces[0])
    yield {"people": len(crowd), "search_ms": usual_ms(partial(verifier.search, template, crowd, 3))}


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    sizes = [(0, 640, 480), (1, 640, 480), (2, 640, 480), (10, 640, 480), (1, 116, 88), (1, 2024, 1518)]
    sets = {f"simulated {w} x {h}, {n} faces": [room(n, w, h) for _ in range(FRAMES)] for n, w, h in sizes}
    named = dict(list(sets.items())[1:3])
    if real := [read_scan(path) for path in sys.argv[1:]]:
        sets["real"] = named["real"] = real
    for part, rows in ("detect", detection(sets)), ("identify", identification(named)):
        for row in rows:
            print(json.dumps({"benchmark": f"faces.{part}", **row}), flush=True)


if __name__ == "__main__":
    main()
