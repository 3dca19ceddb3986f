"""Carrying out what operators ask about scans, checks, sittings and people."""

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.housekeeping import Housekeeping
from nasion.daemon.bus.people import gallery_log, list_people
from nasion.daemon.protocol import requests
from nasion.daemon.protocol.content import PackedImage, pack_depth
from nasion.daemon.protocol.enrolment import EnrollReply, EnrolmentProgress, FollowEnrolment, StartEnrolment
from nasion.daemon.protocol.sittings import GetStudy, SittingRequest, StartSitting, Study
from nasion.daemon.protocol.wire import Done, Failure, Message
from nasion.pipeline.errors import NasionError


class OperatorRequests:
    """Answers every operator's request except those for maintenance."""

    def __init__(self, core: Core, housekeeping: Housekeeping) -> None:
        self._core = core
        self._housekeeping = housekeeping
        self._image_requests: list[Envelope[requests.GetRangeImage]] = []

    def serve(self, envelope: Envelope[Message]) -> None:
        core = self._core
        match request := envelope.message:
            case requests.ListPeople():
                envelope.reply(list_people(core.gallery, request.person_id))
            case requests.ReadGalleryLog():
                envelope.reply(gallery_log(core.gallery, core.recognition.names, request))
            case requests.GetSample():
                self._send_image(envelope, pack_depth(core.gallery.surface(request.sample_id)), core.settings.pictures)
            case requests.RenewCheck():
                is_pending = core.checks.renew(request.source_id, request.check_id)
                # While the disk refuses writes, a check's result may exist and not be in the journal yet.
                envelope.reply(requests.CheckStatus(is_pending or core.write_error is not None))
            case _:
                reply = self._carry_out(request)
                core.commit()
                self._housekeeping.follow_gallery()
                if core.write_error:
                    raise NasionError(f"the station will finish this once it can write again: {core.write_error}")
                envelope.reply(reply)

    def try_scan(self, envelope: Envelope[requests.Try]) -> None:
        if self._core.halted:
            raise NasionError(self._core.halted)
        self._core.queues.take_trial(envelope)

    def ask_for_image(self, envelope: Envelope[requests.GetRangeImage]) -> None:
        self._image_requests.append(envelope)

    def answer_image_requests(self) -> None:
        """Answer the waiting requests for results' images. One whose image is still being drawn goes on waiting."""
        recent = self._core.recent
        waiting, self._image_requests = self._image_requests, []
        for envelope in waiting:
            request = envelope.message
            if recent.is_being_drawn(request.seq):
                self._image_requests.append(envelope)
                continue
            if request.keep:
                recent.keep(request.seq)
            try:
                self._send_image(envelope, recent.image(request.seq), request.picture)
            except NasionError as error:
                envelope.reply(Failure(str(error)))

    def _send_image(self, envelope: Envelope[Message], image: PackedImage, with_picture: bool) -> None:
        layout, buffers = image if with_picture else image.without_picture()
        envelope.reply(requests.RangeImageReply(layout), buffers)

    def _carry_out(self, request: Message) -> Message:
        """Do what may change the gallery or the station's state."""
        core = self._core
        match request:
            case requests.Enroll():
                return self._enrol(request)
            case StartEnrolment():
                return self._start_enrolment(request)
            case FollowEnrolment():
                return core.enrolments.follow(request)
            case requests.Rename():
                core.gallery.rename(request.person_id, request.name, request.by)
            case requests.RemoveSample():
                core.gallery.remove_sample(request.sample_id, request.by)
            case requests.Expect():
                self._expect(request)
            case requests.Retry():
                key = core.known_source(request.source_id) if request.source_id else ""
                core.journal.state.retries[key] = core.journal.state.retries.get(key, 0) + 1
            case _:
                assert isinstance(request, SittingRequest)
                return self._sitting(request)
        return Done()

    def _enrol(self, request: requests.Enroll) -> EnrollReply:
        faces = self._core.recent.faces(request.seq)
        if request.face is not None:
            if request.face >= len(faces):
                raise NasionError(f"that result has {len(faces)} faces, numbered from 0")
            faces = [faces[request.face]]
        return self._core.enroller.enrol(request, faces, request.override)

    def _start_enrolment(self, request: StartEnrolment) -> EnrolmentProgress:
        queue = self._core.queues.by_source.get(self._core.known_source(request.source_id))
        if not (queue and queue.connected):
            raise NasionError(f"the source {request.source_id} is not connected")
        if not queue.is_stream:
            raise NasionError(
                f"{request.source_id} is not a camera that streams: scan the person, and enrol that result"
            )
        return self._core.enrolments.start(request)

    def _expect(self, request: requests.Expect) -> None:
        core = self._core
        source_id = core.known_source(request.source_id)
        if request.person_id is None:
            core.checks.end(source_id, request.check_id)
            return
        if core.sittings.sitting_at(source_id):
            raise NasionError(f"{source_id} has a sitting, which checks every scan: end it first")
        # This refuses an id that nobody has.
        core.gallery.name_of(request.person_id)
        core.checks.begin(request, request.person_id)

    def _sitting(self, request: SittingRequest) -> Study:
        core = self._core
        if isinstance(request, GetStudy):
            return core.sittings.handle(request, is_stream=False)
        if isinstance(request, StartSitting) and core.checks.pending(core.known_source(request.source_id)):
            raise NasionError(f"{request.source_id} has a check that waits for its scan: cancel it first")
        queue = core.queues.by_source.get(request.source_id)
        return core.sittings.handle(request, is_stream=bool(queue and queue.is_stream))
