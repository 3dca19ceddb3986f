"""What differs between a frame's recorded result and its new one."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from nasion.daemon.protocol.events import Result
from nasion.pipeline.report import Candidate, FaceReport, Identity

# Two nose tips further apart than this belong to different faces.
SAME_FACE_MM = 40.0
MOVED_MM = 1.0
TURNED_DEGREES = 1.0
SCORE_STEP = 0.1

Kind = Literal["rejection", "face_lost", "face_found", "identity", "score", "landmarks", "pose", "advice"]


class ResultChange(Struct, frozen=True):
    """One change, by kind and in words."""

    kind: Kind
    text: str


class Scores(Struct, frozen=True):
    """One person's scores for one face, as recorded and now. A score is None where they were no candidate."""

    face: int
    person: str | None
    recorded: float | None
    now: float | None


def changes(before: Result, after: Result) -> list[ResultChange]:
    """The differences that matter. Times, the numbers of results and tracks, and a rejection's wording do not."""
    if (before.error is None) != (after.error is None):
        text = f"now rejected: {after.error}" if after.error else f"now read; it was rejected: {before.error}"
        return [ResultChange("rejection", text)]
    pairs, lost, found = _paired_faces(before, after)
    same_method = before.methods.verification == after.methods.verification
    listed = [change for old, new in pairs for change in _face_changes(old, new, same_method)]
    listed += [ResultChange("face_lost", f"a face is no longer found ({_verdict(face.identity)})") for face in lost]
    return listed + [ResultChange("face_found", f"a new face is found ({_verdict(face.identity)})") for face in found]


def scores(before: Result, after: Result) -> list[Scores]:
    """The recorded and new scores of each face that both results have, for the best candidate of each result."""
    listed = []
    for old, new in _paired_faces(before, after)[0]:
        was, now = (face.identity.candidates if face.identity else [] for face in (old, new))
        best = now[:1] + [candidate for candidate in was[:1] if _score_of(candidate, now[:1]) is None]
        number = after.faces.index(new) + 1
        listed += [Scores(number, each.person, _score_of(each, was), _score_of(each, now)) for each in best]
    return sorted(listed, key=lambda each: each.face)


def _paired_faces(
    before: Result, after: Result
) -> tuple[list[tuple[FaceReport, FaceReport]], list[FaceReport], list[FaceReport]]:
    """The faces that both results have, then those that only the first has, and those that only the second has."""
    lost = list(before.faces)
    found = list(after.faces)
    pairs = []
    for old, new in sorted(((old, new) for old in lost for new in found), key=lambda pair: _apart_mm(*pair)):
        if _apart_mm(old, new) <= SAME_FACE_MM and old in lost and new in found:
            lost.remove(old)
            found.remove(new)
            pairs.append((old, new))
    return pairs, lost, found


def _score_of(person: Candidate, candidates: list[Candidate]) -> float | None:
    return next((c.score for c in candidates if c.person_id == person.person_id or c.person == person.person), None)


def _face_changes(old: FaceReport, new: FaceReport, scores_compare: bool) -> Iterator[ResultChange]:
    if old.identity and new.identity:
        yield from _identity_changes(old.identity, new.identity, scores_compare)
    shared = old.landmarks.keys() & new.landmarks.keys()
    moved_mm, name = max((math.dist(old.landmarks[name], new.landmarks[name]), name) for name in shared)
    if moved_mm > MOVED_MM:
        yield ResultChange("landmarks", f"{name} moved by {moved_mm:.1f} mm")
    turns = {axis: getattr(new.pose, axis) - getattr(old.pose, axis) for axis in ("yaw", "pitch", "roll")}
    degrees, axis = max((abs(math.remainder(turn, 360)), axis) for axis, turn in turns.items())
    if degrees > TURNED_DEGREES:
        yield ResultChange("pose", f"{axis} differs by {degrees:.1f}°")
    if old.quality.advice != new.quality.advice:
        was, now = (", ".join(face.quality.advice) or "none" for face in (old, new))
        yield ResultChange("advice", f"advice: {was} → {now}")


def _identity_changes(old: Identity, new: Identity, scores_compare: bool) -> Iterator[ResultChange]:
    """A person is the same by id, as after a renaming, or by name, as in a gallery that was enrolled afresh."""
    if old.decision != new.decision or (old.person_id != new.person_id and old.person != new.person):
        yield ResultChange("identity", f"{_verdict(old)} → {_verdict(new)}")
    elif scores_compare and old.candidates:
        best = old.candidates[0]
        score = _score_of(best, new.candidates)
        if score is not None and abs(score - best.score) > SCORE_STEP:
            yield ResultChange("score", f"score for {best.person}: {best.score:.2f} → {score:.2f}")


def _apart_mm(old: FaceReport, new: FaceReport) -> float:
    return math.dist(old.landmarks["nose_tip"], new.landmarks["nose_tip"])


def _verdict(identity: Identity | None) -> str:
    return "not identified" if identity is None else identity.person or identity.decision
