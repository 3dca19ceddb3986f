"""Following faces from frame to frame of one stream, so that the evidence on each adds up and its visit is recorded."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nasion.daemon.protocol.events import Entered, Event, Identified, Left, Visit
from nasion.daemon.protocol.jobs import StreamHints, TrackedFace
from nasion.daemon.storage.station_state import OpenTrack
from nasion.drivers.capture import Origin
from nasion.pipeline.face import Pose
from nasion.pipeline.gallery.identifier import Identifier, is_fit_to_name
from nasion.pipeline.methods import ShortCut
from nasion.pipeline.report import FaceReport, Identity
from nasion.pipeline.support.arrays import Floats, Point

# A face has left once frames have shown it absent for ABSENCE_S, or once there has been no frame for SILENCE_S.
ABSENCE_S = 1.0
SILENCE_S = 3.0
# How far a face may be from its track: a fixed reach, and what a person covers at this speed.
REACH_MM = 120.0
SPEED_MM_PER_S = 1500.0
FUSED_FRAMES = 12
# Someone else has stepped in if the face is less like the track than this share of strangers would be.
UNLIKE_RATE = 0.05
# A face is its track's if it passes at the false-accept rate divided by this. Without its picture, more is asked.
SAME_FACE_MARGIN = 10
SAME_SHAPE_MARGIN = 1000
# A look-alike's picture can pass that, but scores far less than the last frame's. So this share of that is asked.
LEAST_SHARE_OF_LAST_SCORE = 0.6
# Once a track holds this many frames, most later frames skip the picture model.
PICTURE_FRAMES = 4
PICTURE_EVERY_S = {"named": 1.0, "unnamed": 0.2}
PICTURES_AFTER_DOUBT_S = 0.5
# While faces are tracked, a newcomer is looked for this often.
SEARCH_EVERYWHERE_EVERY_S = 0.15
# A track's reference is made again after this many frames, or after this long.
_REFERENCE_EVERY = 4
_REFERENCE_EVERY_S = 0.5


class Observation(NamedTuple):
    """One face in a frame. `short_cut` says how much of its picture the template leaves out, if any."""

    report: FaceReport
    template: Floats
    has_picture: bool = False
    short_cut: ShortCut | None = None

    @property
    def picture_skipped(self) -> bool:
        return self.short_cut == "no_picture"

    @property
    def is_fit(self) -> bool:
        return is_fit_to_name(self.report.quality, self.has_picture)


@dataclass(eq=False)
class Track:
    """One face over consecutive frames. Its times are those at which the frames were captured."""

    number: int
    nose_tip: Point
    pose: Pose
    entered_at: float
    seen_at: float
    frames: int = 0
    person_id: str | None = None
    # The templates of recent frames that are surely of this face, and the reference made from them.
    evidence: deque[Floats] = field(default_factory=lambda: deque(maxlen=FUSED_FRAMES))
    reference: Floats | None = None
    # The last decision on that evidence, which frames that skip the picture model repeat.
    identity: Identity | None = None
    frames_added: int = 0
    # What the last frame that joined the evidence scored against the reference.
    last_score: float = -math.inf
    # Since when its frames could not be told to be of this face.
    doubted_since: float | None = None
    # When the last frame joined the evidence.
    described_at: float = -math.inf
    # When a frame last had to be described again, since its short cut did not show whose it was.
    unproven_at: float = -math.inf
    # The result that shows the face best, and the face in it.
    best_seq: int | None = None
    best_face: FaceReport | None = None

    def clear_evidence(self) -> None:
        self.evidence.clear()
        self.reference = None
        self.identity = None
        self.frames_added = 0
        self.last_score = -math.inf

    def forget_person(self) -> None:
        self.person_id = None
        self.drop_best()
        self.clear_evidence()

    def drop_best(self) -> None:
        self.best_seq = None
        self.best_face = None

    def short_cut(self, captured_at: float) -> ShortCut | None:
        """How much of its picture a frame of this face may leave out."""
        if self.identity is None or self.doubted_since is not None or captured_at <= self.unproven_at:
            return None
        is_settled = len(self.evidence) >= PICTURE_FRAMES and captured_at - self.unproven_at > PICTURES_AFTER_DOUBT_S
        every_s = PICTURE_EVERY_S["named" if self.person_id else "unnamed"]
        if is_settled and 0 <= captured_at - self.described_at < every_s:
            return "no_picture"
        # The track's evidence is an average, so views that take turns do what several views of one frame would.
        return "mirrored_view" if self.frames_added % 2 else "plain_view"

    def offer_best(self, face: FaceReport, seq: int) -> None:
        if self.best_face is None or _merit(face) > _merit(self.best_face):
            self.best_seq = seq
            self.best_face = face

    def stored(self) -> OpenTrack:
        """What the next bus needs to record the visit, if this one is killed."""
        return OpenTrack(self.number, self.entered_at, self.seen_at, self.frames, self.best_seq)


class Pairing(NamedTuple):
    """The track that a face is nearest to. `is_same` says whether it is that track's face, or None if unsure."""

    track: Track
    is_same: bool | None
    score: float = -math.inf
    # The face passed for the track's, but with a score far below the last frame's.
    has_dropped: bool = False


class TrackedFrame(NamedTuple):
    """A frame's faces with their tracks and identities, and the events that follow from it."""

    faces: list[FaceReport]
    events: list[Event]
    # The tracks whose face this frame surely shows.
    confirmed: set[int]
    # The tracks whose evidence starts again with this frame, so that their earlier frames may show somebody else.
    restarted: set[int]


class Tracker:
    """Follows the faces of one stream, given its frames in order.

    It goes by capture times alone, so a replay is tracked as the original was.
    """

    def __init__(self, source_id: str, tracks_so_far: int = 0) -> None:
        self.source_id = source_id
        self.tracks_so_far = tracks_so_far
        self.tracks: list[Track] = []
        self.origin: Origin = "live"
        self._searched_at = -math.inf

    def hints(self, captured_at: float) -> StreamHints:
        """For the worker that is about to get a frame: where the faces were, and the short cut that each allows."""
        search_everywhere = not 0 <= captured_at - self._searched_at < SEARCH_EVERYWHERE_EVERY_S
        if search_everywhere:
            self._searched_at = captured_at
        faces = tuple(TrackedFace(track.nose_tip, track.pose, track.short_cut(captured_at)) for track in self.tracks)
        return StreamHints(faces, search_everywhere)

    def see(
        self,
        observations: Sequence[Observation],
        captured_at: float,
        origin: Origin,
        identifier: Identifier,
        top: int = 3,
        expected: str | None = None,
        seq: int = 0,
    ) -> TrackedFrame | None:
        """Take in the frame whose result will be numbered `seq`.

        None if a face took a short cut, and what is left does not prove it to be its track's. The frame then has
        to be described again in full, so that whoever steps into a named person's place is judged afresh.
        """
        broken = [t for t in self.tracks if origin != self.origin or not 0 <= captured_at - t.seen_at <= SILENCE_S]
        pairings = _pair(observations, [t for t in self.tracks if t not in broken], captured_at, identifier)
        for index, seen in enumerate(observations):
            is_proven = index in pairings and pairings[index].is_same and pairings[index].track.identity
            if seen.short_cut and (expected or not is_proven):
                for open_track in self.tracks:
                    open_track.unproven_at = max(open_track.unproven_at, captured_at)
                return None
        frame = TrackedFrame([], self._end(broken), set(), set())
        self.origin = origin

        def decide(track: Track | None, seen: Observation) -> Identity:
            """With a track, the face joins its evidence and is decided on all of it. Without, it stands alone."""
            if track is None:
                return identifier.decide(seen.template, seen.report.quality, max(top, 1), expected)
            frame.confirmed.add(track.number)
            if seen.picture_skipped and track.identity:
                return track.identity
            template = _fused_with(track, seen, captured_at, identifier)
            identity = identifier.decide(template, seen.report.quality, max(top, 1), expected)
            track.identity = None if expected else identity
            return identity

        for index, seen in enumerate(observations):
            track, is_same, score, has_dropped = pairings.get(index, (None, None, -math.inf, False))
            identity = None
            if track and is_same is not False:
                identity = decide(track if is_same else None, seen)
                may_go_on = track.person_id in (None, identity.person_id)
                if not is_same and may_go_on and (identity.person_id or has_dropped):
                    # The frame's own name, or lack of one, fits the track, but the earlier evidence does not fit it.
                    frame.restarted.add(track.number)
                    track.clear_evidence()
                    identity = decide(track, seen)
                elif is_same and not seen.picture_skipped:
                    track.last_score = score
                if not _stays_on(track, identity, bool(is_same), seen.is_fit, captured_at):
                    identity = None
            if track is None or identity is None:
                frame.events.extend(self._end([track] if track else []))
                track = self._begin(seen.report, captured_at)
                frame.events.append(Entered(*self._event_fields(track)))
                identity = decide(track if seen.is_fit else None, seen)
            track.nose_tip = seen.report.landmarks["nose_tip"]
            track.pose = seen.report.pose
            track.seen_at = captured_at
            track.frames += 1
            if identity.person_id and not track.person_id:
                track.person_id = identity.person_id
                frame.events.append(Identified(*self._event_fields(track)))
            if identity.person_id and track.last_score == -math.inf:
                # The next frame should be at least as like this one as this one is like the enrolled scans.
                track.last_score = identity.candidates[0].score
            identity = replace(identity, candidates=identity.candidates[:top])
            face = replace(seen.report, identity=identity, track=track.number)
            frame.faces.append(face)
            # The best frame is enrolled from, so it has to hold the picture and surely show this track's face.
            is_sure = track.number in frame.confirmed or identity.person_id or not track.evidence
            if is_sure and not seen.picture_skipped:
                track.offer_best(face, seq)
        frame.events.extend(self._end([t for t in self.tracks if captured_at - t.seen_at > ABSENCE_S]))
        return frame

    def end_all(self) -> list[Event]:
        return self._end(list(self.tracks))

    def _begin(self, face: FaceReport, captured_at: float) -> Track:
        self.tracks_so_far += 1
        self.tracks.append(Track(self.tracks_so_far, face.landmarks["nose_tip"], face.pose, captured_at, captured_at))
        return self.tracks[-1]

    def _end(self, tracks: list[Track]) -> list[Event]:
        self.tracks = [track for track in self.tracks if track not in tracks]
        return [left_event(self.source_id, self.origin, t.stored(), t.person_id, t.best_face) for t in tracks]

    def _event_fields(self, track: Track) -> tuple[str, int, Origin, float, str | None]:
        return self.source_id, track.number, self.origin, track.seen_at, track.person_id


def left_event(
    source_id: str, origin: Origin, track: OpenTrack, person_id: str | None, face: FaceReport | None
) -> Left:
    """The record of a visit. It mentions nobody but the visitor, so that forgetting another person need not edit it."""
    if face and face.identity:
        own = [candidate for candidate in face.identity.candidates if candidate.person_id == person_id]
        face = replace(face, identity=replace(face.identity, candidates=own))
    visit = Visit(track.entered_at, round(track.seen_at - track.entered_at, 3), track.frames, track.best_seq, face)
    return Left(source_id, track.number, origin, track.seen_at, person_id, visit=visit)


def _merit(face: FaceReport) -> tuple[int, float]:
    """A match is better than a stranger, and that is better than no decision. Then quality and a frontal pose count."""
    rank = ["undecided", "unknown", "match"].index(face.identity.decision) if face.identity else 0
    return rank, face.quality.score - math.hypot(face.pose.yaw, face.pose.pitch) / 500


def _pair(
    observations: Sequence[Observation], tracks: list[Track], captured_at: float, identifier: Identifier
) -> dict[int, Pairing]:
    """The track of each face that has one, by the face's index. Likeness goes before nearness, since people cross."""
    options = []
    for index, seen in enumerate(observations):
        for track in tracks:
            distance_mm = math.dist(seen.report.landmarks["nose_tip"], track.nose_tip)
            if distance_mm > REACH_MM + SPEED_MM_PER_S * min(captured_at - track.seen_at, 0.3):
                continue
            pairing = _compared(track, seen, identifier)
            # Somebody else ends a track by taking its very place. From further off they may only be hiding it.
            if pairing.is_same is not False or distance_mm <= REACH_MM:
                is_recognised = pairing.is_same and track.reference is not None
                options.append((not is_recognised, distance_mm, index, pairing))
    chosen: dict[int, Pairing] = {}
    for _, _, index, pairing in sorted(options, key=lambda option: option[:2]):
        if index not in chosen and all(pairing.track is not taken.track for taken in chosen.values()):
            chosen[index] = pairing
    return chosen


def _compared(track: Track, seen: Observation, identifier: Identifier) -> Pairing:
    """Whether a face is a track's. Going by position alone would hand a name to whoever stands there next."""
    if not seen.is_fit:
        return Pairing(track, None)
    if track.reference is None:
        return Pairing(track, True)
    verifier = identifier.verifier
    score = float(verifier.search(seen.template, track.reference[None], 1)[1][0])
    margin = SAME_SHAPE_MARGIN if seen.picture_skipped else SAME_FACE_MARGIN
    has_dropped = seen.has_picture and score < LEAST_SHARE_OF_LAST_SCORE * track.last_score
    if score >= verifier.threshold(seen.template, identifier.false_accept_rate / margin):
        return Pairing(track, None if has_dropped else True, score, has_dropped)
    unlike = verifier.threshold(seen.template, UNLIKE_RATE)
    return Pairing(track, False if score < unlike and verifier.is_telling(seen.template, unlike) else None, score)


def _stays_on(track: Track, identity: Identity, is_same: bool, is_fit: bool, captured_at: float) -> bool:
    """A named track ends when its face matches somebody else, or when good frames have long failed to confirm it."""
    if is_same or identity.person_id:
        track.doubted_since = None
    elif is_fit and track.doubted_since is None:
        track.doubted_since = captured_at
    has_lapsed = is_fit and track.doubted_since is not None and captured_at - track.doubted_since > ABSENCE_S
    return not (track.person_id and (has_lapsed or identity.person_id not in (None, track.person_id)))


def _fused_with(track: Track, seen: Observation, captured_at: float, identifier: Identifier) -> Floats:
    """Add a face to a track's evidence, and give one template for all of that evidence."""
    track.evidence.append(seen.template)
    templates = np.stack(track.evidence)
    if track.frames_added % _REFERENCE_EVERY == 0 or captured_at - track.described_at > _REFERENCE_EVERY_S:
        track.reference = identifier.verifier.reference(templates)
    track.described_at = captured_at
    track.frames_added += 1
    return identifier.verifier.fuse(templates) if len(templates) > 1 else seen.template
