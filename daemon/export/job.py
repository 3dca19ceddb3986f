"""The work of exporting one scan, which is the same in this process, on another core and on a cluster."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from PIL import Image

from nasion.daemon.batch.job import FindFaces
from nasion.drivers.formats.encoders import ply_bytes
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.report import FaceReport
from nasion.pipeline.scan import Scan, without_pictures
from nasion.pipeline.support.arrays import Floats, Point, inverted, transformed
from nasion.pipeline.support.files import file_errors

METHOD = "default"
# Where each scan's files go, as a folder and a suffix.
OUTPUTS = {"aligned": ".ply", "template": ".ply", "depth": ".png", "previews": ".jpg"}
# A 16-bit depth map holds (z + DEPTH_OFFSET_MM) × DEPTH_STEPS_A_MM, and 0 where nothing was measured.
DEPTH_OFFSET_MM = 200
DEPTH_STEPS_A_MM = 100
_KEPT_SCAN_SUFFIX = ".frame"
_PREVIEW_PX = 340


class Measured(Struct, frozen=True):
    """What the table and the contact sheet need to know of one scan's best face.

    `landmarks` are in the scan's axes, and those in `estimated` lie where it has no data. `transform` is the 4 × 4
    from face axes to the scan's. `share` is the share of the template mesh's vertices that were measured.
    `noise_mm` is the standard deviation of the scan's depths on the face.
    `signature` is the verifier's template, by which faces are matched with each other.
    `digest` is of the scan's file, and tells a later run that the file was only moved.
    """

    report: FaceReport
    landmarks: dict[str, Point]
    estimated: list[str]
    transform: list[list[float]]
    share: float
    noise_mm: float
    face_count: int
    warnings: list[str]
    signature: Any
    model_id: str
    digest: str


class ScanFiles(Struct, frozen=True):
    """One scan's measurements, and the content of its file in each of the `OUTPUTS`.

    `model_warnings` say that its picture could not be used. That is no fault of the scan, so it is not kept as a doubt.
    """

    measured: Measured
    contents: dict[str, bytes]
    model_warnings: list[str]


@dataclass(frozen=True)
class ExportJob:
    """Turns a scan file into its exported files. It writes nothing, so a cluster's workers only read the scans."""

    finding: FindFaces
    equalisation: str | None

    def __call__(self, path: Path) -> ScanFiles:
        # These compile or load a good deal, which a run that finds everything done never needs.
        from nasion.pipeline.geometry.resolution import resolution
        from nasion.pipeline.morphometry.aligned import aligned_mesh, aligned_surface
        from nasion.pipeline.morphometry.depth_map import depth_map
        from nasion.pipeline.morphometry.template import fit_template, landmark_vertices

        scan = self._read(path)
        analyser = self.finding.analyser()
        faces = analyser.detector.detect(scan)
        warnings = [printable(warning) for warning in analyser.warnings(scan, faces)]
        if not faces:
            raise NasionError("; ".join(["the scan shows no face", *warnings]))
        face = faces[0]
        model_warnings = analyser.fetch_model_for([face])
        aligned = aligned_mesh(face)
        surface = aligned_surface(face, aligned)
        template = fit_template(surface)
        heights_mm = depth_map(surface)
        vertices = landmark_vertices()
        landmarks = template.points[list(vertices.values())]
        measured = Measured(
            report=FaceReport.of(face),
            landmarks=dict(zip(vertices, map(tuple, transformed(landmarks, face.transform).tolist()), strict=True)),
            estimated=[name for name, vertex in vertices.items() if not template.measured[vertex]],
            transform=face.transform.tolist(),
            share=float(template.measured.mean()),
            noise_mm=resolution(face.surface, inverted(face.surface.transform)).noise_mm,
            face_count=len(faces),
            warnings=warnings,
            signature=analyser.describe(face).templates[METHOD],
            model_id=analyser.verifiers[METHOD].model_id,
            digest=digest_of(path),
        )
        contents = {
            "aligned": ply_bytes(aligned.points, aligned.triangles, aligned.colours),
            "template": ply_bytes(template.points, template.triangles, measured=template.measured.astype(np.uint8)),
            "depth": self._depth_png(heights_mm),
            "previews": _preview(face, heights_mm, landmarks),
        }
        return ScanFiles(measured, contents, model_warnings)

    def _read(self, path: Path) -> Scan:
        if path.suffix != _KEPT_SCAN_SUFFIX:
            return self.finding.reading.read(path)
        from nasion.daemon.study import read_kept_scan

        scan = read_kept_scan(path)
        return scan if self.finding.reading.pictures else without_pictures(scan)

    def _depth_png(self, heights_mm: Floats) -> bytes:
        from nasion.pipeline.rendering.shading import encode

        if self.equalisation is None:
            pixels = np.nan_to_num((heights_mm + DEPTH_OFFSET_MM) * DEPTH_STEPS_A_MM).round().astype(np.uint16)
        else:
            from nasion.pipeline.verification.conde.depth_map import grey_levels
            from nasion.pipeline.verification.conde.equalisation import parse_equalisation

            levels = parse_equalisation(self.equalisation).table()[grey_levels(np.nan_to_num(heights_mm)).astype(int)]
            pixels = np.where(np.isnan(heights_mm), 0, levels.round().clip(1, 255)).astype(np.uint8)
        return encode(Image.fromarray(pixels), "PNG", compress_level=1)


def digest_of(path: Path) -> str:
    with file_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _preview(face: Face, heights_mm: Floats, landmarks: Floats) -> bytes:
    """The shaded face with its landmarks, and in a corner its picture if it has one."""
    from nasion.pipeline.morphometry.depth_map import shaded

    preview = shaded(heights_mm, _PREVIEW_PX)
    preview.draw_points(landmarks, radius_px=2.6)
    if face.surface.picture is not None and face.surface.picture.pixels.dtype == np.uint8:
        inset = Image.fromarray(face.surface.picture.pixels)
        inset.thumbnail((_PREVIEW_PX // 4,) * 2)
        preview.canvas.paste(inset, (0, preview.canvas.height - inset.height))
    return preview.jpeg()
