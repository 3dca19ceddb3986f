"""A face as users see it in JSON, the same from the command line and from a station."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from nasion.pipeline.face import Face, Pose, Quality
from nasion.pipeline.support.arrays import Point

Decision = Literal["match", "unknown", "undecided"]


class Candidate(Struct, frozen=True, kw_only=True):
    """An enrolled person and how alike they are. The score does not depend on who else is enrolled."""

    person: str | None = None
    person_id: str
    score: float


class Identity(Struct, frozen=True, kw_only=True):
    """Who a face is. `person` and `person_id` are set for a match alone, and `reason` when it is undecided.

    Workers and the journal know ids only; `named` joins the names.
    """

    decision: Decision
    person: str | None = None
    person_id: str | None = None
    candidates: list[Candidate] = []
    threshold: float | None = None
    reason: str | None = None

    def without(self, person_id: str) -> Self:
        """As if that person had never been enrolled."""
        others = [candidate for candidate in self.candidates if candidate.person_id != person_id]
        if self.person_id == person_id:
            return replace(self, decision="unknown", person=None, person_id=None, candidates=others)
        return replace(self, candidates=others)

    def named(self, names: Mapping[str, str]) -> Self:
        """With names joined, and without anyone who has been forgotten since."""
        known = [replace(c, person=names[c.person_id]) for c in self.candidates if c.person_id in names]
        if self.person_id is None:
            return replace(self, candidates=known)
        if self.person_id not in names:
            return replace(self, candidates=known).without(self.person_id)
        return replace(self, person=names[self.person_id], candidates=known)


class FaceReport(Struct, frozen=True, omit_defaults=True):
    """Points are millimetres in the scan's own axes. `identity` needs a gallery, and `track` a stream."""

    score: float
    landmarks: dict[str, Point]
    pose: Pose
    quality: Quality
    extent: tuple[Point, Point]
    identity: Identity | None = None
    track: int | None = None

    @classmethod
    def of(cls, face: Face, identity: Identity | None = None) -> Self:
        """Plain numbers, rounded to what a scanner can tell."""
        return cls(
            round(float(face.score), 4),
            {name: _rounded(point) for name, point in face.landmarks.items()},
            Pose(*_rounded((face.pose.yaw, face.pose.pitch, face.pose.roll))),
            Quality(round(float(face.quality.score), 4), list(face.quality.advice)),
            (_rounded(face.extent[0]), _rounded(face.extent[1])),
            identity,
        )

    def named(self, names: Mapping[str, str]) -> Self:
        return replace(self, identity=self.identity.named(names)) if self.identity else self


def _rounded(values: Sequence[float]) -> Point:
    x, y, z = (round(float(value), 2) for value in values)
    return x, y, z
