"""Carrying out what operators ask."""

import uuid

from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Envelope
from nasion.daemon.bus.queues import Task
from nasion.daemon.maintenance import backup, erasure
from nasion.daemon.protocol import requests
from nasion.daemon.protocol.content import check
from nasion.daemon.protocol.events import PersonChanged
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.wire import Done, Failure, Message, encode
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import enrol

_CHANGES_SHOWN = 50


class OperatorRequests:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._image_requests: list[Envelope] = []

    def serve(self, envelope: Envelope) -> None:
        request, grant = envelope.message, envelope.peer.grant
        if isinstance(request, requests.Edit) and grant:
            request.by = f"{request.by} (key {grant.name})".strip()
        if isinstance(request, requests.GetRangeImage):
            self._image_requests.append(envelope)
        elif isinstance(request, requests.Try):
            self._try(envelope)
        else:
            envelope.reply(self._carry_out(request, local=grant is None))

    def answer_image_requests(self) -> None:
        """A result is out before its picture is drawn, so a quick asker waits a moment."""
        waiting, self._image_requests = self._image_requests, []
        for envelope in waiting:
            if self._core.recent.is_being_drawn(envelope.message.seq):
                self._image_requests.append(envelope)
                continue
            try:
                layout, buffer = self._core.recent.picture(envelope.message.seq, envelope.message.keep)
                envelope.reply(requests.RangeImageReply(layout), [buffer])
            except NasionError as error:
                envelope.reply(Failure(str(error)))

    def _carry_out(self, request: Message, local: bool) -> Message:
        core, gallery = self._core, self._core.gallery
        reply: Message = Done()
        match request:
            case requests.ListPeople():
                return self._people(request.person_id)
            case requests.Enroll():
                reply = self._enroll(request)
            case requests.Rename():
                gallery.rename(request.person_id, request.name, request.by)
            case requests.RemoveSample():
                gallery.remove_sample(request.sample_id, request.by)
            case requests.Forget():
                name = gallery.name_of(request.person_id)
                gallery.forget(request.person_id, request.by)
                reply = self._follow(name)
            case requests.FollowGallery():
                reply = self._follow(request.forgotten_name)
            case requests.NoteCopy():
                erasure.note_copy(core.journal, request)
            case requests.Expect():
                self._known_source(request.source_id)
                core.recognition.expect(request)
            case requests.Retry():
                key = f"retries/{self._known_source(request.source_id) if request.source_id else ''}"
                core.journal.append([], notes={key: core.journal.notes.get(key, 0) + 1})
            case requests.Erase():
                reply = self._erase(request)
            case requests.Restore():
                self._restore(request, local)
        core.commit()
        core.follow_gallery()
        if core.write_error:
            raise NasionError(f"the station will finish this once it can write again: {core.write_error}")
        return reply

    def _follow(self, forgotten_name: str | None) -> requests.Copies:
        core = self._core
        core.follow_gallery()
        erasure.blank_file_names(core.journal, forgotten_name, core.progress)
        core.subscriptions.drop_cache()
        erasure.wipe_if_due(core.journal)
        return requests.Copies(erasure.copies(core.journal))

    def _known_source(self, source_id: str) -> str:
        known = sorted({*self._core.settings.sources, *self._core.queues.by_source})
        if source_id not in known:
            raise NasionError(f"there is no source {source_id}; the station has: {', '.join(known) or 'none'}")
        return source_id

    def _people(self, person_id: str | None) -> requests.People:
        gallery = self._core.gallery
        names = gallery.names()
        changes = [
            PersonChanged(c.kind, c.person_id, c.by, names.get(c.person_id), time=c.time)
            for c in reversed(gallery.changes())
            if c.kind != "calibrated" and c.person_id and person_id in (None, c.person_id)
        ][:_CHANGES_SHOWN]
        if person_id is None:
            return requests.People(
                [requests.PersonEntry(p.id, p.name, len(p.samples)) for p in gallery.people()], changes
            )
        samples = [requests.SampleEntry(s.id, s.enrolled_at, s.quality) for s in gallery.samples(person_id)]
        return requests.People(
            [requests.PersonEntry(person_id, gallery.name_of(person_id), len(samples), samples)], changes
        )

    def _enroll(self, request: requests.Enroll) -> requests.EnrollReply:
        faces = self._core.recent.sightings(request.seq)
        if request.face is not None:
            if request.face >= len(faces):
                raise NasionError(f"result {request.seq} has {len(faces)} faces, numbered from 0")
            faces = [faces[request.face]]
        origin = f"result {request.seq}" if request.seq > 0 else "upload"
        person_id = enrol(self._core.gallery, request.name, faces, request.force, origin, request.by).person_id
        self._core.journal.mark(request.seq, person_id)
        return requests.EnrollReply(person_id)

    def _try(self, envelope: Envelope) -> None:
        request, core = envelope.message, self._core
        check(request.layout, request.sizes)
        if core.halted or core.queues.trials.is_full():
            raise NasionError(core.halted or "too many scans are being tried; try again in a moment")
        # Nobody stands before a scanner for it, and it must not hold up those who do.
        frame = Frame("upload", uuid.uuid4().hex, core.started_at, request.layout, request.name, origin="backlog")
        task = Task(frame, memoryview(b""), envelope.buffers, envelope.peer, requester=envelope)
        frame.captured_at = task.received_at
        task.data = memoryview(encode(frame, envelope.buffers))
        core.queues.trials.add(task)

    def _erase(self, request: requests.Erase) -> requests.Counted:
        core = self._core
        core.commit()
        record = erasure.erase(core.state, core.journal, request, core.progress)
        if record is None:
            return requests.Counted(0)
        core.drop_scans()
        erasure.wipe_if_due(core.journal)
        core.subscriptions.announce([record])
        return requests.Counted(record.count)

    def _restore(self, request: requests.Restore, local: bool) -> None:
        if not local:
            raise NasionError("a backup is restored on the station's own host")
        core = self._core
        core.end_tracks(everywhere=True)
        core.commit()
        backup.take_over(core.state, core.state.path / request.folder, core.journal, core.gallery, core.progress)
        core.drop_scans()
        core.recognition.reload()
        core.set_up_workers()
