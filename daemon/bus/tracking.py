"""Following faces from frame to frame of one stream, so that the evidence on each adds up."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from nasion.daemon.protocol.events import Entered, Event, Identified, Left
from nasion.drivers.capture import Origin
from nasion.pipeline.gallery.identifier import FIT_TO_NAME, Identifier
from nasion.pipeline.report import FaceReport, Identity
from nasion.pipeline.support.arrays import Floats, Point

# A face has left once frames have shown it absent for this long, or when there were no frames for longer still.
ABSENCE_S = 1.0
SILENCE_S = 3.0
REACH_MM = 120.0
SPEED_MM_PER_S = 1500.0
FUSED_FRAMES = 12
# Someone else has stepped in if the face is less like the track than this share of strangers would be.
UNLIKE_RATE = 0.05
_REFERENCE_EVERY = 4


@dataclass
class Track:
    number: int
    nose_tip: Point
    seen_at: float
    person_id: str | None = None
    evidence: deque[Floats] = field(default_factory=lambda: deque(maxlen=FUSED_FRAMES))
    reference: Floats | None = None
    added: int = 0
    doubted_since: float | None = None

    def clear(self) -> None:
        self.evidence.clear()
        self.reference, self.added = None, 0


class Tracker:
    """Give it a source's frames in order. It goes by their capture times alone, so a replay tracks as the day did."""

    def __init__(self, source_id: str, tracks_so_far: int = 0) -> None:
        self.source_id, self.tracks_so_far = source_id, tracks_so_far
        self.tracks: list[Track] = []
        self.origin: Origin = "live"

    def see(
        self,
        faces: Sequence[FaceReport],
        templates: Sequence[Floats],
        captured_at: float,
        origin: Origin,
        identifier: Identifier,
        top: int = 3,
        expected: str | None = None,
    ) -> tuple[list[FaceReport], list[Event]]:
        """The faces with their tracks and identities, and the events that this frame brings about."""
        broken = [t for t in self.tracks if origin != self.origin or not 0 <= captured_at - t.seen_at <= SILENCE_S]
        events = self._end(broken)
        self.origin = origin
        paired = self._pair(faces, templates, captured_at, identifier)
        reports = []
        for index, (face, template) in enumerate(zip(faces, templates, strict=True)):
            (track, same), fit = paired.get(index, (None, None)), face.quality.score >= FIT_TO_NAME
            identity = None
            if track and same is not False:
                identity = _decide(track if same else None, face, template, identifier, top, expected)
                if same or identity.person_id:
                    track.doubted_since = None
                elif fit and track.doubted_since is None:
                    track.doubted_since = captured_at
                lapsed = fit and track.doubted_since is not None and captured_at - track.doubted_since > ABSENCE_S
                if track.person_id and (lapsed or identity.person_id not in (None, track.person_id)):
                    identity = None
            if track is None or identity is None:
                events += self._end([track] if track else [])
                self.tracks_so_far += 1
                track = Track(self.tracks_so_far, face.landmarks["nose_tip"], captured_at)
                self.tracks.append(track)
                events.append(self._event(Entered, track))
                identity = _decide(track if fit else None, face, template, identifier, top, expected)
            track.nose_tip, track.seen_at = face.landmarks["nose_tip"], captured_at
            if identity.person_id and not track.person_id:
                track.person_id = identity.person_id
                events.append(self._event(Identified, track))
            reports.append(replace(face, identity=identity, track=track.number))
        return reports, events + self._end([t for t in self.tracks if captured_at - t.seen_at > ABSENCE_S])

    def end_all(self) -> list[Event]:
        return self._end(list(self.tracks))

    def _pair(
        self, faces: Sequence[FaceReport], templates: Sequence[Floats], captured_at: float, identifier: Identifier
    ) -> dict[int, tuple[Track, bool | None]]:
        """By face, its track and whether it is that track's face. Likeness goes before nearness, as people cross."""
        pairs = []
        for index, (face, template) in enumerate(zip(faces, templates, strict=True)):
            for track in self.tracks:
                distance_mm = math.dist(face.landmarks["nose_tip"], track.nose_tip)
                if distance_mm <= REACH_MM + SPEED_MM_PER_S * min(captured_at - track.seen_at, 0.3):
                    same = _is_same_face(track, template, identifier) if face.quality.score >= FIT_TO_NAME else None
                    # Somebody else ends a track by taking its very place. From further off they may only hide it.
                    if same is not False or distance_mm <= REACH_MM:
                        pairs.append((not (same and track.reference is not None), distance_mm, index, track, same))
        chosen: dict[int, tuple[Track, bool | None]] = {}
        for _, _, index, track, same in sorted(pairs, key=lambda pair: pair[:2]):
            if index not in chosen and all(track is not taken for taken, _ in chosen.values()):
                chosen[index] = track, same
        return chosen

    def _end(self, tracks: list[Track]) -> list[Event]:
        ended = {track.number for track in tracks}
        self.tracks = [track for track in self.tracks if track.number not in ended]
        return [self._event(Left, track) for track in tracks]

    def _event(self, kind: type[Entered | Identified | Left], track: Track) -> Event:
        return kind(self.source_id, track.number, self.origin, track.seen_at, track.person_id)


def _is_same_face(track: Track, template: Floats, identifier: Identifier) -> bool | None:
    """None if the frame cannot tell. Position alone would hand a name to whoever stands there next."""
    if track.reference is None:
        return True
    verifier = identifier.verifier
    score = verifier.search(template, track.reference[None], 1)[1][0]
    if score >= verifier.threshold(template, identifier.false_accept_rate / 10):
        return True
    unlike = verifier.threshold(template, UNLIKE_RATE)
    return False if score < unlike and verifier.is_telling(template, unlike) else None


def _decide(
    track: Track | None, face: FaceReport, template: Floats, identifier: Identifier, top: int, expected: str | None
) -> Identity:
    """With a track, the frame joins its evidence. Without, it stands alone."""
    if track is not None:
        track.evidence.append(template)
        evidence = np.stack(track.evidence)
        if track.added % _REFERENCE_EVERY == 0:
            track.reference = identifier.verifier.reference(evidence)
        track.added += 1
        if len(evidence) > 1:
            template = identifier.verifier.fuse(evidence)
    return identifier.decide(template, face.quality.score, top, expected)
