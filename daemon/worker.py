"""A worker asks the bus for one frame at a time, and finds and describes its faces.

It keeps nothing between frames, so it can be killed at any moment.
"""

import gc
import math
import os
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import structlog
import zmq
from numpy.typing import NDArray

from nasion.daemon.client.address import Address
from nasion.daemon.protocol.content import pack_depth
from nasion.daemon.protocol.frames import FRAME_DECODER, scan_of
from nasion.daemon.protocol.jobs import (
    Analysis,
    Job,
    Preview,
    Ready,
    Setup,
    StreamHints,
    ToWorker,
    WorkerExit,
)
from nasion.daemon.protocol.wire import Buffer, Failure, Message, as_text, decode, encode
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.drivers.formats.errors import IncompleteScanError, ScanError
from nasion.pipeline.analysis import Analyser, DescribedFace
from nasion.pipeline.calibration import Calibration
from nasion.pipeline.camera import Camera
from nasion.pipeline.detection.face_crop import with_crop
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.identifier import is_fit_to_name
from nasion.pipeline.methods import ShortCut
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.rendering.scans import best_view
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.packing import from_msgpack

log = structlog.get_logger()
READY_EVERY_S = 1.0
LONGEST_PREVIEW_PX = 1280
# A face this near to where the bus last saw one is taken for the same. The bus then checks that by its shape.
_SAME_PLACE_MM = 80.0
_from_bus = msgspec.json.Decoder[Message](ToWorker)
_analyses = msgspec.json.Decoder(Analysis)


def work(address: Address, worker_id: str, predecessor: WorkerExit | None = None) -> None:
    """Run until told to stop. The frame in hand is finished first."""
    stop = Stop()
    notifier = Notifier()
    with address.dealer("worker") as link:
        worker = Worker(link, Ready(worker_id, socket.gethostname(), os.getpid(), predecessor=predecessor))
        poller = zmq.Poller()
        poller.register(stop.fileno(), zmq.POLLIN)
        notifier.ready()
        while not stop:
            notifier.progress()
            # While the bus is away nothing can be sent, so the poll also ends as soon as something can.
            poller.register(link, zmq.POLLIN | (0 if worker.ask_for_work() else zmq.POLLOUT))
            if dict(poller.poll(int(READY_EVERY_S * 1000))).get(link, 0) & zmq.POLLIN:
                worker.handle(*(part.buffer for part in link.recv_multipart(copy=False)))
        link.linger = 500


class Worker:
    """One worker's side of the conversation with the bus."""

    _setup: Setup
    _analyser: Analyser

    def __init__(self, link: "zmq.Socket[bytes]", ready: Ready) -> None:
        self._link = link
        self._ready = ready
        self._asked = -math.inf

    def ask_for_work(self) -> bool:
        """Say `Ready` about once a second. False if the bus cannot be reached."""
        if time.monotonic() - self._asked >= READY_EVERY_S * 0.9:
            if not self._send(self._ready):
                return False
            self._asked = time.monotonic()
        return True

    def handle(self, data: memoryview, frame: memoryview | None = None) -> None:
        """Act on a message from the bus."""
        message, buffers = decode(_from_bus, data)
        if isinstance(message, Setup):
            self._set_up(message, bytes(buffers[0]))
        elif isinstance(message, Job) and frame is not None:
            # The signal's default action ends the process even inside a compiled loop, where no handler would run.
            signal.setitimer(signal.ITIMER_REAL, self._setup.timeout_s)
            self._do(message, frame)
            signal.setitimer(signal.ITIMER_REAL, 0)
            # The collector counts objects and not bytes, and one cycle left by a reader can hold a whole file.
            # Freezing what is left keeps the next collection short.
            gc.collect()
            gc.freeze()
        elif isinstance(message, Failure):
            log.warning("the bus refused a message", cause=message.error)

    def _set_up(self, setup: Setup, packed_calibrations: bytes) -> None:
        self._asked = -math.inf
        if setup.setup_id == self._ready.setup_id:
            return
        self._setup = setup
        self._ready.setup_id = setup.setup_id
        self._ready.problem = None
        methods = setup.methods
        calibrations = from_msgpack(packed_calibrations, dict[str, Calibration])
        try:
            # The pictures are cropped in `describe_faces`, for only those faces that need them.
            self._analyser = Analyser(methods.detection, [methods.verification], calibrations, pictures=False)
            if not self._analyser.agrees_with(methods.verification, setup.model_id):
                raise NasionError("its model differs from the bus's: install the same release on every host")
        except NasionError as error:
            self._ready.problem = str(error)
            log.error("cannot work for this bus", cause=self._ready.problem)

    def _do(self, job: Job, data: memoryview) -> None:
        started = time.perf_counter()
        buffers: list[Buffer] = []
        scan: Scan | None = None
        faces: list[Face] = []
        try:
            scan = scan_of(*decode(FRAME_DECODER, data))
            faces = self._analyser.detector.detect(scan, job.hints.near)
            analysis, buffers = self._describe(job, scan, faces)
        except NasionError as error:
            cause = as_text(error.cause if isinstance(error, ScanError) else str(error))
            analysis = Analysis(job.ticket, error=cause[:4096], incomplete=isinstance(error, IncompleteScanError))
        except Exception as error:
            log.exception("a scan could not be examined")
            analysis = Analysis(job.ticket, error=f"the scan could not be examined ({type(error).__name__})")
        analysis.work_ms = (time.perf_counter() - started) * 1000
        self._send(analysis, buffers)
        if job.preview:
            self._send_preview(job.ticket, None if analysis.error else scan, faces)

    def _describe(self, job: Job, scan: Scan, faces: list[Face]) -> tuple[Analysis, list[Buffer]]:
        analysis = Analysis(
            job.ticket, warnings=[as_text(text)[:4096] for text in self._analyser.warnings(scan, faces)]
        )
        described, analysis.short_cuts = describe_faces(self._analyser, scan, faces, job.hints, self._setup.pictures)
        buffers = analysis.pack_faces(described, self._setup.methods.verification)
        # The bus would drop an answer with a number that is not finite, and then wait for another.
        decode(_analyses, encode(analysis))
        return analysis, buffers

    def _send_preview(self, ticket: int, scan: Scan | None, faces: list[Face]) -> None:
        preview = Preview(ticket)
        buffers: Sequence[Buffer] = []
        with suppress(NasionError):
            if scan is not None and (image := best_view(scan, faces)).depth_mm.size:
                preview.layout, buffers = pack_depth(_thinned(image))
        self._send(preview, buffers)

    def _send(self, message: Message, buffers: Sequence[Buffer] = ()) -> bool:
        try:
            self._link.send(encode(message, buffers), zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return False
        return True


def describe_faces(
    analyser: Analyser, scan: Scan, faces: Sequence[Face], hints: StreamHints, pictures: bool = True
) -> tuple[list[DescribedFace], dict[int, ShortCut]]:
    """Describe faces that have no crops yet. Also gives the short cuts that were taken, by the face's number."""
    described = []
    short_cuts = {}
    runs_picture_model = analyser.uses_pictures and isinstance(scan, RangeImage) and scan.picture is not None
    for number, face in enumerate(faces):
        short_cut = _short_cut(face, hints) if runs_picture_model else None
        if short_cut:
            short_cuts[number] = short_cut
        needs_crop = pictures and short_cut != "no_picture"
        described.append(analyser.describe(with_crop(face, scan) if needs_crop else face, short_cut))
    return described, short_cuts


def _short_cut(face: Face, hints: StreamHints) -> ShortCut | None:
    near = [tracked for tracked in hints.faces if math.dist(tracked.nose_tip, face.nose_tip) <= _SAME_PLACE_MM]
    return near[0].short_cut if len(near) == 1 and is_fit_to_name(face.quality) else None


def _thinned(image: RangeImage) -> RangeImage:
    """The image and its picture, each at most `LONGEST_PREVIEW_PX` long."""
    depth_mm, camera = _thinned_pixels(image.depth_mm, image.camera)
    picture = image.picture
    if picture:
        pixels, picture_camera = _thinned_pixels(picture.pixels, picture.camera)
        picture = replace(picture, pixels=pixels, camera=picture_camera)
    return RangeImage(depth_mm, camera, image.transform, picture)


def _thinned_pixels(pixels: NDArray[Any], camera: Camera) -> tuple[NDArray[Any], Camera]:
    step = math.ceil(max(pixels.shape[:2]) / LONGEST_PREVIEW_PX)
    return pixels[::step, ::step], Camera(*(camera.as_array() / step).tolist())
