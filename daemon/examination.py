"""What a worker does with one frame: read it, find its faces, and describe each."""

import math
from collections.abc import Mapping
from dataclasses import astuple

import numpy as np

from nasion.daemon.protocol.content import pack_depth, raw, unpack
from nasion.daemon.protocol.events import Methods
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.jobs import Analysis
from nasion.daemon.protocol.wire import Buffer
from nasion.drivers.capture import ScanFile, Unreadable
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.read import chosen, read_bytes
from nasion.pipeline.calibration import Calibration, site_detector, site_verifier
from nasion.pipeline.camera import Camera
from nasion.pipeline.conventions import VIEWS
from nasion.pipeline.face import Face
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import FaceReport
from nasion.pipeline.scan import Mesh, Scan
from nasion.pipeline.views import range_images

LONGEST_PICTURE_PX = 1280


class Examiner:
    def __init__(self, methods: Methods, calibrations: Mapping[str, Calibration]) -> None:
        self.detector = site_detector(methods.detection, calibrations)
        self.verifier = site_verifier(methods.verification, calibrations)

    def describe(self, ticket: int, faces: list[Face]) -> tuple[Analysis, list[Buffer]]:
        templates = [raw(self.verifier.template(face.surface), "f4") for face in faces]
        surfaces = [pack_depth(face.surface).without_picture() for face in faces]
        analysis = Analysis(ticket, faces=[FaceReport.of(face) for face in faces], surfaces=[s[0] for s in surfaces])
        return analysis, [*templates, *(surface[1][0] for surface in surfaces)]


def scan_in(frame: Frame, buffers: list[memoryview]) -> Scan:
    content = unpack(frame.layout, buffers)
    if isinstance(content, Unreadable):
        raise ScanError(content.cause)
    if isinstance(content, ScanFile):
        return read_bytes(frame.name, content.data, content.sidecars, content.units, content.view)
    if isinstance(content, Mesh):
        chosen(content.view, VIEWS, "view")
    return content


def picture_of(scan: Scan, faces: list[Face]) -> RangeImage | None:
    """Of a scan's views, the one that the best face looks into."""
    outward = faces[0].transform[:3, 2] if faces else np.zeros(3)
    image = min(range_images(scan), key=lambda image: float(image.transform[:3, 2] @ outward), default=None)
    if image is None or not image.depth_mm.size:
        return None
    step = math.ceil(max(image.depth_mm.shape) / LONGEST_PICTURE_PX)
    camera = Camera(*(value / step for value in astuple(image.camera)))
    return RangeImage(image.depth_mm[::step, ::step], camera, image.transform)
