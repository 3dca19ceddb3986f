"""Carrying out what operators ask."""

import uuid

from nasion.daemon import backup, erasure
from nasion.daemon.bus.core import Core
from nasion.daemon.bus.gateway import Letter
from nasion.daemon.bus.lanes import Task
from nasion.daemon.protocol import requests as asked
from nasion.daemon.protocol.content import check
from nasion.daemon.protocol.events import PersonChanged
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.wire import Done, Failure, Message, encode
from nasion.pipeline.enrolment import enrol
from nasion.pipeline.errors import NasionError

_CHANGES_SHOWN = 50


class Desk:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._looks: list[Letter] = []

    def serve(self, letter: Letter) -> None:
        request, grant = letter.message, letter.peer.grant
        if isinstance(request, asked.Edit) and grant:
            request.by = f"{request.by} (key {grant.name})".strip()
        if isinstance(request, asked.Look):
            self._looks.append(letter)
        elif isinstance(request, asked.Try):
            self._try(letter)
        else:
            letter.reply(self._carry_out(request, local=grant is None))

    def answer_looks(self) -> None:
        """A result is out before its picture is drawn, so a quick asker waits a moment."""
        looks, self._looks = self._looks, []
        for letter in looks:
            if self._core.recent.is_being_drawn(letter.message.seq):
                self._looks.append(letter)
                continue
            try:
                layout, buffer = self._core.recent.picture(letter.message.seq, letter.message.keep)
                letter.reply(asked.Scene(layout), [buffer])
            except NasionError as error:
                letter.reply(Failure(str(error)))

    def _carry_out(self, request: Message, local: bool) -> Message:
        core, gallery = self._core, self._core.gallery
        reply: Message = Done()
        match request:
            case asked.ListPeople():
                return self._people(request.person_id)
            case asked.Enroll():
                reply = self._enroll(request)
            case asked.Rename():
                gallery.rename(request.person_id, request.name, request.by)
            case asked.RemoveSample():
                gallery.remove_sample(request.sample_id, request.by)
            case asked.Forget():
                name = gallery.name_of(request.person_id)
                gallery.forget(request.person_id, request.by)
                reply = self._follow(name)
            case asked.FollowGallery():
                reply = self._follow(request.forgotten_name)
            case asked.NoteCopy():
                erasure.note_copy(core.journal, request)
            case asked.Expect():
                self._known_source(request.source_id)
                core.recognition.expect(request)
            case asked.Retry():
                key = f"retries/{self._known_source(request.source_id) if request.source_id else ''}"
                core.journal.append([], notes={key: core.journal.notes.get(key, 0) + 1})
            case asked.Erase():
                reply = self._erase(request)
            case asked.Restore():
                self._restore(request, local)
        core.commit()
        core.follow_gallery()
        if core.write_error:
            raise NasionError(f"the station will finish this once it can write again: {core.write_error}")
        return reply

    def _follow(self, forgotten_name: str | None) -> asked.Copies:
        core = self._core
        core.follow_gallery()
        erasure.blank_file_names(core.journal, forgotten_name, core.progress)
        core.readers.drop_cache()
        erasure.wipe_if_due(core.journal)
        return asked.Copies(erasure.copies(core.journal))

    def _known_source(self, source_id: str) -> str:
        known = sorted({*self._core.settings.sources, *self._core.lanes.by_source})
        if source_id not in known:
            raise NasionError(f"there is no source {source_id}; the station has: {', '.join(known) or 'none'}")
        return source_id

    def _people(self, person_id: str | None) -> asked.People:
        gallery = self._core.gallery
        names = gallery.names()
        changes = [
            PersonChanged(c.kind, c.person_id, c.by, names.get(c.person_id), time=c.time)
            for c in reversed(gallery.changes())
            if c.kind != "calibrated" and c.person_id and person_id in (None, c.person_id)
        ][:_CHANGES_SHOWN]
        if person_id is None:
            return asked.People([asked.PersonEntry(p.id, p.name, len(p.samples)) for p in gallery.people()], changes)
        samples = [asked.SampleEntry(s.id, s.enrolled_at, s.quality) for s in gallery.samples(person_id)]
        return asked.People([asked.PersonEntry(person_id, gallery.name_of(person_id), len(samples), samples)], changes)

    def _enroll(self, request: asked.Enroll) -> asked.Enrolled:
        faces = self._core.recent.sightings(request.seq)
        if request.face is not None:
            if request.face >= len(faces):
                raise NasionError(f"result {request.seq} has {len(faces)} faces, numbered from 0")
            faces = [faces[request.face]]
        origin = f"result {request.seq}" if request.seq > 0 else "upload"
        person_id = enrol(self._core.gallery, request.name, faces, request.force, origin, request.by).person_id
        self._core.journal.mark(request.seq, person_id)
        return asked.Enrolled(person_id)

    def _try(self, letter: Letter) -> None:
        request, core = letter.message, self._core
        check(request.layout, request.sizes)
        if core.halted or core.lanes.trials.is_full():
            raise NasionError(core.halted or "too many scans are being tried; try again in a moment")
        # Nobody stands before a scanner for it, and it must not hold up those who do.
        frame = Frame("upload", uuid.uuid4().hex, core.started_at, request.layout, request.name, origin="backlog")
        task = Task(frame, memoryview(b""), letter.buffers, letter.peer, asker=letter)
        frame.captured_at = task.received_at
        task.data = memoryview(encode(frame, letter.buffers))
        core.lanes.trials.add(task)

    def _erase(self, request: asked.Erase) -> asked.Counted:
        core = self._core
        core.commit()
        record = erasure.erase(core.state, core.journal, request, core.progress)
        if record is None:
            return asked.Counted(0)
        core.drop_scans()
        erasure.wipe_if_due(core.journal)
        core.readers.announce([record])
        return asked.Counted(record.count)

    def _restore(self, request: asked.Restore, local: bool) -> None:
        if not local:
            raise NasionError("a backup is restored on the station's own host")
        core = self._core
        core.end_tracks(everywhere=True)
        core.commit()
        backup.take_over(core.state, core.state.path / request.folder, core.journal, core.gallery, core.progress)
        core.drop_scans()
        core.recognition.reload()
        core.brief_workers()
