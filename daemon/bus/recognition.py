"""From a worker's templates to a result with names.

Deciding here, against the gallery as it is at that moment, means that no worker holds anybody's template, that an
enrolment counts from the very next result, and that a frame in flight cannot bring a forgotten person back.
"""

import hashlib
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from msgspec.structs import replace

from nasion.daemon.bus.queues import Task
from nasion.daemon.bus.tracking import Tracker
from nasion.daemon.protocol.events import Check, Event, Left, Methods, Result
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.jobs import Setup
from nasion.daemon.protocol.requests import Expect
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.file_names import speller, without_file_name
from nasion.daemon.storage.journal import Journal
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.support.packing import to_msgpack


class Recognition:
    """`notes` is what has to reach the journal with the next events, so that a restart carries on from there."""

    def __init__(self, settings: Settings, gallery: Gallery, journal: Journal) -> None:
        self._gallery, self._journal, self._settings = gallery, journal, settings.recognition
        self._timeout_s = settings.workers.timeout_s
        self.methods = Methods(self._settings.detection, self._settings.verification)
        self.names: dict[str, str] = {}
        self.notes: dict[str, Any] = {}
        self.trackers: dict[str, Tracker] = {}
        # When each was forgotten, for scans taken by then that still wait at their source. This is never stored.
        self._forgotten: list[tuple[float, Callable[[str], bool]]] = []
        if self.methods.verification == "conde":
            # Each track trains an SVM, and the first would stop the bus for as long as this takes.
            import_module("sklearn.svm")
        self.reload()

    def reload(self) -> None:
        self.identifier = Identifier(
            self._gallery.snapshot(self.methods.verification), self._settings.false_accept_rate
        )
        self._read_names()

    def refresh(self) -> bool:
        """Whether the gallery has been edited."""
        earlier, self.identifier = self.identifier, self.identifier.refreshed(self._gallery)
        if self.identifier is earlier:
            return False
        known = dict(self.names)
        self._read_names()
        self._forgotten += [(time.time(), speller(known[gone])) for gone in known.keys() - self.names.keys()]
        for track in (track for tracker in self.trackers.values() for track in tracker.tracks):
            if track.person_id and track.person_id not in self.names:
                track.person_id = None
                track.clear()
            if self.identifier.snapshot.model_id != earlier.snapshot.model_id:
                track.clear()
        return True

    def setup(self) -> tuple[Setup, bytes]:
        snapshot = self.identifier.snapshot
        calibrations = to_msgpack(snapshot.calibrations)
        digest = hashlib.sha256(calibrations + repr((self.methods, snapshot.model_id, self._timeout_s)).encode())
        return Setup(digest.hexdigest()[:16], self.methods, snapshot.model_id, self._timeout_s), calibrations

    def conclude(self, task: Task) -> tuple[Result, list[Event]]:
        """The frame's result, and the track events that follow from it."""
        frame, analysis, top = task.frame, task.analysis, self._settings.candidates
        assert analysis is not None
        started, frame.origin = time.perf_counter(), task.origin
        templates = [np.frombuffer(buffer, "<f4").copy() for buffer in task.found[: len(analysis.faces)]]
        expected = None if task.requester else self._expected_in(task)
        events: list[Event] = []
        if frame.tracked and analysis.error is None:
            tracker = self._tracker(frame.source_id)
            faces, events = tracker.see(
                analysis.faces, templates, frame.captured_at, frame.origin, self.identifier, top, expected
            )
            if events:
                self._note_tracks(tracker)
        else:
            faces = [
                replace(face, identity=self.identifier.decide(template, face.quality.score, top, expected), track=None)
                for face, template in zip(analysis.faces, templates, strict=True)
            ]
        identities = [face.identity for face in faces if face.identity]
        check = None
        # A scan that decides nothing leaves the expectation standing, so that the person can simply try again.
        if expected and any(identity.decision != "undecided" for identity in identities):
            check = Check(expected, passed=[identity.person_id for identity in identities] == [expected])
            self.expect(Expect(frame.source_id, None))
        result = Result(
            source=frame.name,
            error=analysis.error,
            faces=faces,
            source_id=frame.source_id,
            frame_id=frame.frame_id,
            origin=frame.origin,
            methods=self.methods,
            captured_at=frame.captured_at,
            received_at=task.received_at,
            work_ms=round(analysis.work_ms + (time.perf_counter() - started) * 1000, 3),
            person_id=identities[0].person_id if identities else None,
            skipped=self._skipped_before(frame),
            expected=check,
        )
        # Somebody was forgotten while this was under way, and a file is often named after its subject.
        spelled = any(frame.captured_at <= at and spells(frame.name) for at, spells in self._forgotten)
        task.crossed_forgetting |= spelled
        if spelled or (task.crossed_forgetting and not all(identity.person_id for identity in identities)):
            result = without_file_name(result)
        return result, events

    def expect(self, request: Expect) -> None:
        now = time.time()
        standing = {key: e for key, e in self._note("expectations", {}).items() if key != request.source_id}
        if request.person_id is not None:
            self._gallery.name_of(request.person_id)
            standing[request.source_id] = {"person_id": request.person_id, "from": now, "to": now + request.seconds}
        self.notes["expectations"] = {key: e for key, e in standing.items() if e["to"] > now}

    def expecting(self, source_id: str) -> str | None:
        standing = self._note("expectations", {}).get(source_id)
        return standing["person_id"] if standing and standing["to"] > time.time() else None

    def end_tracks(self, source_id: str) -> list[Event]:
        tracker = self.trackers[source_id]
        events = tracker.end_all()
        self._note_tracks(tracker)
        return events

    def end_tracks_of_last_run(self) -> list[Event]:
        """A bus that was killed could not say that its faces left."""
        events: list[Event] = []
        for key, note in self._journal.notes.items():
            if key.startswith("tracks/") and note["open"]:
                events += [Left(key.partition("/")[2], n, note["origin"], note["at"]) for n in note["open"]]
                self.notes[key] = {**note, "open": []}
        return events

    def _expected_in(self, task: Task) -> str | None:
        standing = self._note("expectations", {}).get(task.frame.source_id)
        if not standing or task.frame.origin != "live":
            return None
        in_time = (
            standing["from"] <= min(task.frame.captured_at, task.received_at) and task.received_at <= standing["to"]
        )
        return standing["person_id"] if in_time and standing["person_id"] in self.names else None

    def _skipped_before(self, frame: Frame) -> int:
        if frame.policy != "latest":
            return 0
        key = f"stream/{frame.source_id}"
        session, number = self._note(key, ("", 0))
        self.notes[key] = frame.session, frame.number
        return max(frame.number - 1 - (number if session == frame.session else 0), 0)

    def _tracker(self, source_id: str) -> Tracker:
        if source_id not in self.trackers:
            self.trackers[source_id] = Tracker(source_id, self._note(f"tracks/{source_id}", {"so_far": 0})["so_far"])
        return self.trackers[source_id]

    def _note_tracks(self, tracker: Tracker) -> None:
        self.notes[f"tracks/{tracker.source_id}"] = {
            "so_far": tracker.tracks_so_far,
            "open": [track.number for track in tracker.tracks],
            "origin": tracker.origin,
            "at": max((track.seen_at for track in tracker.tracks), default=0.0),
        }

    def _note(self, key: str, otherwise: Any) -> Any:
        return self.notes.get(key, self._journal.notes.get(key, otherwise))

    def _read_names(self) -> None:
        """In place, since the readers hold the same mapping."""
        self.names.clear()
        self.names.update(self._gallery.names())
