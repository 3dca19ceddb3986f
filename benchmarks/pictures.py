"""Naming with pictures, beside OpenCV's YuNet + SFace on one core: python -m benchmarks.pictures [DATA]

DATA is the folder of real scans, `../shared/data` unless given. Times are the median CPU time. Each 640 × 480 frame
is a real face, with its colour picture, set into a simulated room.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.reading import Row, usual_ms
from benchmarks.rig import ROOT, report
from nasion.daemon.bus.tracking import Observation, Tracker
from nasion.daemon.worker import describe_faces
from nasion.drivers import read_scan
from nasion.drivers.simulator import Scene, Simulator, Subject
from nasion.pipeline import Camera, Identifier, Picture, RangeImage
from nasion.pipeline.analysis import Analyser, DescribedFace
from nasion.pipeline.models import pretrained
from nasion.pipeline.verification.picture import embedding

FRAMES = 12
FRONTAL_DEGREES = 25
COLUMNS = 640
ROWS = 480
RATE = 30
STREAM_S = 4
NOISE_MM = 1.0


class OpenCv:
    """What a user with an RGB-D camera would otherwise pick."""

    def __init__(self, models: Path) -> None:
        import cv2

        cv2.setNumThreads(1)
        detector = models / "face_detection_yunet_2023mar_int8bq.onnx"
        self._detector = cv2.FaceDetectorYN.create(str(detector), "", (COLUMNS, ROWS), 0.7)
        self._recogniser = cv2.FaceRecognizerSF.create(str(models / pretrained.FILE_NAME), "")

    def embeddings(self, bgr: np.ndarray) -> list[np.ndarray]:
        faces = self._detector.detect(bgr)[1]
        crops = [self._recogniser.alignCrop(bgr, face) for face in ([] if faces is None else faces)]
        return [self._recogniser.feature(crop)[0] for crop in crops]


def in_a_room(scan: RangeImage, seed: int) -> RangeImage:
    """A small real frame in the middle of a full-sized one, before a wall and clutter."""
    # The room is furnished around a simulated person, whom the real frame then covers.
    stand_in = Subject(0, (0, 0, 800), shoulders=False)
    scene = Scene((stand_in,), "depth-camera", COLUMNS, ROWS, scan.camera.fx, wall=True, clutter=6)
    depth = Simulator().scan(scene, seed).image.depth_mm
    colour = np.random.default_rng(seed).integers(90, 140, (ROWS, COLUMNS, 3), np.uint8)
    rows, columns = scan.depth_mm.shape
    top = (ROWS - rows) // 2
    left = (COLUMNS - columns) // 2
    depth[top : top + rows, left : left + columns] = scan.depth_mm
    colour[top : top + rows, left : left + columns] = scan.picture.pixels
    camera = Camera(scan.camera.fx, scan.camera.fy, scan.camera.cx + left, scan.camera.cy + top)
    return RangeImage(depth, camera, picture=Picture(colour, camera))


def on_named_track(identifier: Identifier, frame: RangeImage) -> tuple[float, int]:
    """The mean CPU time of a stream's frames after its first second, and the percentage of them that are named.

    It is all that a worker and the tracker do: the whole-frame searches, the pictures and any frame done twice.
    The stream repeats one frame, each time with fresh noise.
    """
    analyser, tracker, rng = Analyser(pictures=False), Tracker("camera"), np.random.default_rng(0)
    times, named = [], []
    for number in range(STREAM_S * RATE):
        noise = rng.standard_normal(frame.depth_mm.shape, np.float32) * NOISE_MM * (frame.depth_mm > 0)
        scan, seen = replace(frame, depth_mm=frame.depth_mm + noise), None
        start = time.process_time()
        while seen is None:
            hints = tracker.hints(number / RATE)
            faces, short_cuts = describe_faces(analyser, scan, analyser.detector.detect(scan, hints.near), hints)
            observations = [
                Observation(face.report, face.templates["default"], face.has_picture, short_cuts.get(index))
                for index, face in enumerate(faces)
            ]
            seen = tracker.see(observations, number / RATE, "live", identifier)
        times.append(time.process_time() - start)
        named.append(any(face.identity.person_id for face in seen.faces))
    return 1000 * mean(times[RATE:]), round(100 * mean(named[RATE:]))


def frame_to_name(analyser: Analyser, identifier: Identifier, probes: list[Path], models: Path) -> Row:
    def by_nasion(frame: RangeImage) -> list[str | None]:
        faces = analyser.analyse(frame).faces
        return [identifier.decide(face.templates["default"], face.quality).person_id for face in faces]

    peer = OpenCv(models)
    enrolled = np.ascontiguousarray(identifier.snapshot.references[:, embedding.DIRECTION])

    def by_opencv(bgr: np.ndarray) -> list[int]:
        return [int((enrolled @ found).argmax()) for found in peer.embeddings(bgr)]

    frames = [in_a_room(read_scan(file), seed) for seed, file in enumerate(probes)]
    pictures = [np.ascontiguousarray(frame.picture.pixels[..., ::-1]) for frame in frames]
    ours = [usual_ms(partial(by_nasion, frame), 7) for frame in frames]
    theirs = [usual_ms(partial(by_opencv, picture), 7) for picture in pictures]
    streams = [on_named_track(identifier, frame) for frame in frames if any(by_nasion(frame))]
    tracked = [ms for ms, _ in streams]
    return {
        "work": f"a {COLUMNS} x {ROWS} colour and depth frame to a name, among {len(enrolled)} people",
        "frames": len(frames),
        "named": sum(any(by_nasion(frame)) for frame in frames),
        "opencv_found": sum(bool(by_opencv(picture)) for picture in pictures),
        "nasion_ms": round(median(ours), 2),
        "nasion_slowest_ms": round(max(ours), 2),
        "opencv_ms": round(median(theirs), 2),
        "times_opencv": round(median(theirs) / median(ours), 1),
        "on_named_track_ms": round(median(tracked), 2),
        "on_named_track_slowest_ms": round(max(tracked), 2),
        "on_named_track_least_named_pct": min(named for _, named in streams),
        "on_named_track_times_opencv": round(median(theirs) / median(tracked), 1),
    }


def described(analyser: Analyser, data: Path, name: str, role: str) -> list[tuple[str, Path, DescribedFace]]:
    """The person, file and face of each scan of a set that has this role and shows a face."""
    labels = [row for row in json.loads((data / "truth.json").read_text()) if row["set"] == name]
    files = [(row["person"], data / row["file"]) for row in labels if row["role"] == role]
    return [(person, file, face) for person, file in files for face in analyser.analyse(read_scan(file)).faces[:1]]


def knowing(analyser: Analyser, enrolled: list[tuple[str, Path, DescribedFace]]) -> Identifier:
    templates = {person: [face.templates["default"]] for person, _, face in enrolled}
    return Identifier.of_templates(analyser.verifiers["default"], templates)


def borrowed_pictures(analyser: Analyser, data: Path, name: str) -> Row:
    """How often a stranger's depth passes with an enrolled person's picture, perfectly aligned, in place of its own."""
    identifier = knowing(analyser, described(analyser, data, name, "enrol")[::2])
    frontal = [
        (person in identifier.snapshot.person_ids, face)
        for person, _, face in described(analyser, data, name, "probe")
        if math.hypot(face.report.pose.yaw, face.report.pose.pitch) < FRONTAL_DEGREES
    ]
    pictures = [face.templates["default"][: embedding.LENGTH] for is_enrolled, face in frontal if is_enrolled]
    passed = [
        identifier.decide(np.r_[picture, face.templates["default"][embedding.LENGTH :]], face.quality).person_id
        for is_enrolled, face in frontal
        if not is_enrolled
        for picture in pictures
    ]
    return {
        "work": f"an enrolled person's picture on a stranger's depth, frontal, in {name}",
        "trials": len(passed),
        "passed_pct": round(100 * sum(map(bool, passed)) / len(passed), 1),
    }


def rows(data: Path) -> Iterator[Row]:
    analyser = Analyser()
    identifier = knowing(analyser, described(analyser, data, "colour-near", "enrol"))
    probes = described(analyser, data, "colour-near", "probe")
    probes = probes[:: len(probes) // FRAMES][:FRAMES]
    yield frame_to_name(analyser, identifier, [file for _, file, _ in probes], data / "models")
    for name in "colour-near", "colour-far":
        yield borrowed_pictures(analyser, data, name)


def run_on_real_scans(benchmark: str, rows_of: Callable[[Path], Iterator[Row]]) -> None:
    """Report the rows for the folder that the command line names, on one core."""
    data = Path(sys.argv[1]) if sys.argv[1:] else ROOT.parent / "shared" / "data"
    os.environ.setdefault(pretrained.FOLDER_VARIABLE, str(data / "models"))
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for row in rows_of(data):
        report(benchmark=benchmark, **row)


if __name__ == "__main__":
    run_on_real_scans("pictures", rows)
