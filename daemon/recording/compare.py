"""What differs between a frame's recorded result and its new one."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from nasion.daemon.protocol.events import Result
from nasion.pipeline.report import FaceReport, Identity

# Two nose tips further apart than this belong to different faces.
SAME_FACE_MM = 40.0
MOVED_MM = 1.0
TURNED_DEGREES = 1.0
SCORE_STEP = 0.1

Kind = Literal["rejection", "face_lost", "face_found", "identity", "score", "landmarks", "pose", "advice"]


class Difference(Struct, frozen=True):
    kind: Kind
    text: str


def changes(before: Result, after: Result) -> list[Difference]:
    """Times, numbers of results and tracks, and the wording of a rejection are no changes."""
    if (before.error is None) != (after.error is None):
        text = f"now rejected: {after.error}" if after.error else f"now read; it was rejected: {before.error}"
        return [Difference("rejection", text)]
    lost, found, listed = list(before.faces), list(after.faces), list[Difference]()
    for old, new in sorted(((old, new) for old in lost for new in found), key=lambda pair: _apart_mm(*pair)):
        if _apart_mm(old, new) <= SAME_FACE_MM and old in lost and new in found:
            lost.remove(old)
            found.remove(new)
            listed += _face_changes(old, new, before.methods.verification == after.methods.verification)
    listed += [Difference("face_lost", f"a face is no longer found ({_verdict(face.identity)})") for face in lost]
    return listed + [Difference("face_found", f"a new face is found ({_verdict(face.identity)})") for face in found]


def _face_changes(old: FaceReport, new: FaceReport, scores_compare: bool) -> Iterator[Difference]:
    if old.identity and new.identity:
        yield from _identity_changes(old.identity, new.identity, scores_compare)
    shared = old.landmarks.keys() & new.landmarks.keys()
    moved_mm, name = max((math.dist(old.landmarks[name], new.landmarks[name]), name) for name in shared)
    if moved_mm > MOVED_MM:
        yield Difference("landmarks", f"{name} moved by {moved_mm:.1f} mm")
    turns = {axis: getattr(new.pose, axis) - getattr(old.pose, axis) for axis in ("yaw", "pitch", "roll")}
    degrees, axis = max((abs(math.remainder(turn, 360)), axis) for axis, turn in turns.items())
    if degrees > TURNED_DEGREES:
        yield Difference("pose", f"{axis} differs by {degrees:.1f}°")
    if old.quality.advice != new.quality.advice:
        was, now = (", ".join(face.quality.advice) or "none" for face in (old, new))
        yield Difference("advice", f"advice: {was} → {now}")


def _identity_changes(old: Identity, new: Identity, scores_compare: bool) -> Iterator[Difference]:
    """A person is the same by id, as after a renaming, or by name, as in a gallery that was enrolled afresh."""
    if old.decision != new.decision or (old.person_id != new.person_id and old.person != new.person):
        yield Difference("identity", f"{_verdict(old)} → {_verdict(new)}")
    elif scores_compare and old.candidates:
        best = old.candidates[0]
        for again in (c for c in new.candidates if c.person_id == best.person_id or c.person == best.person):
            if abs(again.score - best.score) > SCORE_STEP:
                yield Difference("score", f"score for {again.person}: {best.score:.2f} → {again.score:.2f}")


def _apart_mm(old: FaceReport, new: FaceReport) -> float:
    return math.dist(old.landmarks["nose_tip"], new.landmarks["nose_tip"])


def _verdict(identity: Identity | None) -> str:
    return "not identified" if identity is None else identity.person or identity.decision
