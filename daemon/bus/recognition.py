"""Naming the faces that a worker described.

The bus does this itself, against the gallery as it is at that moment. So no worker holds anybody's template, an
enrolment counts from the very next result, and a frame that is under way cannot bring a forgotten person back.
"""

import hashlib

from msgspec.structs import replace

from nasion.daemon.bus.freezing import FROZEN_REASON
from nasion.daemon.bus.queues import Task
from nasion.daemon.bus.tracking import SAME_FACE_MARGIN, Observation, TrackedFrame, Tracker, left_event
from nasion.daemon.protocol.events import Event, Methods, Result
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.jobs import Setup, StreamHints
from nasion.daemon.settings.model import Settings
from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.station_state import StreamState
from nasion.drivers.capture import Origin
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.methods import VERIFICATION
from nasion.pipeline.report import Identity
from nasion.pipeline.support.packing import to_msgpack


class Recognition:
    """Holds the enrolled people's references and names, and each stream's tracks."""

    def __init__(self, settings: Settings, gallery: Gallery, journal: Journal) -> None:
        self._settings = settings
        self._gallery = gallery
        self._journal = journal
        self.methods = Methods(settings.recognition.detection, settings.recognition.verification)
        # Names by person id. It is edited in place, since other parts of the bus hold the same mapping.
        self.names: dict[str, str] = {}
        self.trackers: dict[str, Tracker] = {}
        VERIFICATION[self.methods.verification].preload()
        self.reload()

    def reload(self) -> None:
        """Read the whole gallery."""
        snapshot = self._gallery.snapshot(self.methods.verification)
        self.identifier = Identifier(snapshot, self._settings.recognition.false_accept_rate)
        self.trackers.clear()
        self.names.clear()
        self.names.update(self._gallery.names())

    def refresh(self) -> bool:
        """Take in edits to the gallery, and say whether there were any."""
        earlier = self.identifier
        self.identifier = earlier.refreshed(self._gallery, reuse=True)
        if self.identifier is earlier:
            return False
        self._gallery.update_names(self.names, after=earlier.snapshot.number)
        for tracker in self.trackers.values():
            for track in tracker.tracks:
                # Its last decision was made against the gallery as it was.
                track.identity = None
                if track.person_id and track.person_id not in self.names:
                    track.forget_person()
                if self.identifier.snapshot.model_id != earlier.snapshot.model_id:
                    track.clear_evidence()
        return True

    def setup(self) -> tuple[Setup, bytes]:
        """What workers need in order to make templates that fit the references, and the packed calibrations."""
        snapshot = self.identifier.snapshot
        calibrations = to_msgpack(snapshot.calibrations)
        values = self.methods, snapshot.model_id, self._settings.workers.timeout_s, self._settings.pictures
        return Setup(hashlib.sha256(calibrations + repr(values).encode()).hexdigest()[:16], *values), calibrations

    def name_faces(self, task: Task, origin: Origin, expected: str | None, seq: int) -> TrackedFrame | None:
        """Decide who a frame's faces are. None if the frame has to be described again in full."""
        frame = task.frame
        top = self._settings.recognition.candidates
        observations = self._observations(task)
        if task.is_frozen:
            frozen = Identity(decision="undecided", reason=FROZEN_REASON)
            faces = [replace(seen.report, identity=frozen, track=None) for seen in observations]
            return TrackedFrame(faces, self.end_tracks(frame.source_id), set(), set())
        if frame.tracked and task.analysis.error is None:
            tracker = self._tracker(frame.source_id)
            tracked = tracker.see(observations, frame.captured_at, origin, self.identifier, top, expected, seq)
            self._store_tracks(tracker)
            return tracked
        faces = [
            replace(report, identity=self.identifier.decide(template, report.quality, top, expected), track=None)
            for report, template, *_ in observations
        ]
        return TrackedFrame(faces, [], set(), set())

    def other_person_in(self, task: Task, expected: str) -> str | None:
        """The first enrolled person other than the expected one whom a frame shows."""
        found = (self.identifier.decide(seen.template, seen.report.quality, 0) for seen in self._observations(task))
        return next((identity.person_id for identity in found if identity.person_id not in (None, expected)), None)

    def is_same_face(self, face: DescribedFace, other: DescribedFace) -> bool:
        """Whether two faces match each other, as strictly as a frame has to match its track."""
        method = self.methods.verification
        verifier = self.identifier.verifier
        template = face.templates[method]
        _, (score,) = verifier.search(template, verifier.reference(other.templates[method][None])[None], 1)
        return bool(score >= verifier.threshold(template, self.identifier.false_accept_rate / SAME_FACE_MARGIN))

    def hints(self, task: Task) -> StreamHints:
        """Where a live camera's faces were last. A replay gets no hints, so that it gives the same scores each time."""
        frame = task.frame
        tracker = self.trackers.get(frame.source_id)
        return tracker.hints(frame.captured_at) if tracker and frame.policy == "latest" else StreamHints()

    def best_seqs(self, source_id: str) -> dict[int, int]:
        """The number of the best result of each of a source's open tracks, by the track's number."""
        tracker = self.trackers.get(source_id)
        return {track.number: track.best_seq for track in tracker.tracks if track.best_seq} if tracker else {}

    def drop_best_frames(self) -> None:
        """Have each open visit choose its best frame from those still to come."""
        for tracker in self.trackers.values():
            for track in tracker.tracks:
                track.drop_best()

    def count_skipped(self, frame: Frame) -> int:
        """How many frames of a stream got no result between the last one that did and this one."""
        if frame.policy != "latest":
            return 0
        stream = self._stream_state(frame.source_id)
        last_number = stream.number if stream.session == frame.session else 0
        stream.session = frame.session
        stream.number = frame.number
        return max(frame.number - 1 - last_number, 0)

    def end_tracks(self, source_id: str) -> list[Event]:
        if (tracker := self.trackers.get(source_id)) is None:
            return []
        events = tracker.end_all()
        self._store_tracks(tracker)
        return events

    def end_stored_tracks(self) -> list[Event]:
        """Record the visits that were going on when the last bus was killed. Their best results say who they were."""
        events: list[Event] = []
        for source_id, stream in self._journal.state.streams.items():
            for track in stream.open_tracks:
                best = self._journal.event(track.best_seq) if track.best_seq else None
                faces = best.faces if isinstance(best, Result) else []
                face = next((face for face in faces if face.track == track.number), None)
                person_id = face.identity.person_id if face and face.identity else None
                if person_id and person_id not in self.names:
                    continue
                events.append(left_event(source_id, stream.origin, track, person_id, face))
            stream.open_tracks = []
        return events

    def _observations(self, task: Task) -> list[Observation]:
        method = self.methods.verification
        uses_pictures = VERIFICATION[method].uses_pictures
        return [
            Observation(
                face.report, face.templates[method], face.has_picture and uses_pictures, task.analysis.short_cuts.get(n)
            )
            for n, face in enumerate(task.faces)
        ]

    def _tracker(self, source_id: str) -> Tracker:
        if source_id not in self.trackers:
            self.trackers[source_id] = Tracker(source_id, self._stream_state(source_id).tracks_so_far)
        return self.trackers[source_id]

    def _store_tracks(self, tracker: Tracker) -> None:
        stream = self._stream_state(tracker.source_id)
        stream.tracks_so_far = tracker.tracks_so_far
        stream.origin = tracker.origin
        stream.open_tracks = [track.stored() for track in tracker.tracks]

    def _stream_state(self, source_id: str) -> StreamState:
        return self._journal.state.streams.setdefault(source_id, StreamState())
