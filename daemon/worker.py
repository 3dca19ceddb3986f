"""A process that asks the bus for one frame at a time. It holds nothing, so it can be killed at any moment."""

import gc
import os
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import structlog
import zmq

from nasion.daemon.client.address import Address
from nasion.daemon.examination import Examiner, picture_of, scan_in
from nasion.daemon.protocol.content import pack_depth
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.jobs import Analysis, Death, Job, Preview, Ready, Setup, ToWorker
from nasion.daemon.protocol.wire import Buffer, Failure, Message, decode, encode
from nasion.daemon.runtime.process import Notifier, Stop
from nasion.drivers.formats.errors import IncompleteScanError, ScanError
from nasion.pipeline.calibration import Calibration
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.packing import from_msgpack

log = structlog.get_logger()
READY_EVERY_S = 1.0
_orders = msgspec.json.Decoder(ToWorker)
_analyses = msgspec.json.Decoder(Analysis)
_frames = msgspec.json.Decoder(Frame)


def work(address: Address, worker_id: str, predecessor: Death | None = None) -> None:
    """Run until told to stop. The frame in hand is finished first."""
    stop, notifier = Stop(), Notifier()
    with address.dealer("worker") as link:
        worker = Worker(link, Ready(worker_id, socket.gethostname(), os.getpid(), predecessor=predecessor))
        poller = zmq.Poller()
        poller.register(stop.fileno(), zmq.POLLIN)
        notifier.ready()
        while not stop:
            notifier.progress()
            # While the bus is away there is nowhere to send to, and the poll ends as soon as there is.
            poller.register(link, zmq.POLLIN | (0 if worker.ask_for_work() else zmq.POLLOUT))
            if dict(poller.poll(int(READY_EVERY_S * 1000))).get(link, 0) & zmq.POLLIN:
                worker.obey(*(part.buffer for part in link.recv_multipart(copy=False)))
        link.linger = 500


class Worker:
    def __init__(self, link: "zmq.Socket[bytes]", ready: Ready) -> None:
        self._link, self._ready = link, ready
        self._asked = -READY_EVERY_S
        self._examiner: Examiner | None = None
        self._timeout_s = 0.0

    def ask_for_work(self) -> bool:
        """An answer to a job is credit for the next. Asking anew each second lets a new bus find this worker."""
        if time.monotonic() - self._asked >= READY_EVERY_S * 0.9:
            if not self._send(self._ready):
                return False
            self._asked = time.monotonic()
        return True

    def obey(self, data: memoryview, frame: memoryview | None = None) -> None:
        order, buffers = decode(_orders, data)
        if isinstance(order, Setup):
            self._set_up(order, bytes(buffers[0]))
        elif isinstance(order, Job) and frame is not None:
            # The signal's default action ends the process even inside a compiled loop, where no handler would run.
            signal.setitimer(signal.ITIMER_REAL, self._timeout_s)
            self._do(order, frame)
            signal.setitimer(signal.ITIMER_REAL, 0)
            # The collector counts objects, not bytes, and one cycle left by a reader can hold a whole file.
            # Freezing what is left keeps the next collection short.
            gc.collect()
            gc.freeze()
        elif isinstance(order, Failure):
            log.warning("the bus refused a message", cause=order.error)

    def _set_up(self, setup: Setup, calibrations: bytes) -> None:
        if setup.setup_id != self._ready.setup_id:
            self._ready.setup_id, self._ready.problem, self._timeout_s = setup.setup_id, None, setup.timeout_s
            self._examiner = Examiner(setup.methods, from_msgpack(calibrations, dict[str, Calibration]))
            if self._examiner.verifier.model_id != setup.model_id:
                self._ready.problem = "its model differs from the bus's: install the same release on every host"
                log.error("cannot work for this bus", cause=self._ready.problem)
        self._asked = -READY_EVERY_S

    def _do(self, job: Job, data: memoryview) -> None:
        assert self._examiner is not None
        started, buffers = time.perf_counter(), list[Buffer]()
        scan: Scan | None = None
        faces: list[Face] = []
        try:
            scan = scan_in(*decode(_frames, data))
            faces = self._examiner.detector.detect(scan)
            analysis, buffers = self._examiner.describe(job.ticket, faces)
            # The bus would drop an answer with a number that is not finite, and wait for another.
            decode(_analyses, encode(analysis))
        except NasionError as error:
            cause = error.cause if isinstance(error, ScanError) else str(error)
            analysis = Analysis(job.ticket, error=cause[:4096], incomplete=isinstance(error, IncompleteScanError))
        except Exception as error:
            log.exception("a scan could not be examined")
            analysis = Analysis(job.ticket, error=f"the scan could not be examined ({type(error).__name__})")
        analysis.work_ms = (time.perf_counter() - started) * 1000
        self._send(analysis, buffers if analysis.faces else [])
        if job.preview:
            self._send_preview(job.ticket, None if analysis.error else scan, faces)

    def _send_preview(self, ticket: int, scan: Scan | None, faces: list[Face]) -> None:
        preview, buffers = Preview(ticket), list[Buffer]()
        with suppress(NasionError):
            if scan is not None and (image := picture_of(scan, faces)):
                preview.layout, packed = pack_depth(image).without_picture()
                buffers = list(packed)
        self._send(preview, buffers)

    def _send(self, message: Message, buffers: Sequence[Buffer] = ()) -> bool:
        try:
            self._link.send(encode(message, buffers), zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return False
        return True
