"""A face as users see it in JSON, the same from the command line and from a station."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, convert, field, to_builtins
from msgspec.structs import replace

from nasion.pipeline.face import Face, Pose, Quality
from nasion.pipeline.support.arrays import Point

Decision = Literal["match", "unknown", "undecided"]
Evidence = Literal["shape", "picture"]


class Candidate(Struct, frozen=True, kw_only=True):
    """An enrolled person and how alike they are. The score does not depend on who else is enrolled."""

    person: Annotated[str | None, Meta(description="The person's name.")] = None
    person_id: Annotated[str, Meta(description="The person's id, which a rename does not change.")]
    score: Annotated[float, Meta(description="How alike the face and this person are. Higher is more alike.")]


class Identity(Struct, frozen=True, kw_only=True):
    """Who a face is. Workers and the journal know only ids, and `named` adds the names."""

    decision: Annotated[Decision, Meta(description="An enrolled person, a stranger, or a scan that cannot tell.")]
    person: Annotated[str | None, Meta(description="The person's name, for a match only.")] = None
    person_id: Annotated[str | None, Meta(description="The person's id, for a match only.")] = None
    candidates: Annotated[list[Candidate], Meta(description="The most alike enrolled people, best first.")] = []
    threshold: Annotated[float | None, Meta(description="The score that a match needs.")] = None
    reason: Annotated[str | None, Meta(description="Why the decision is `undecided`.")] = None
    evidence: Annotated[list[Evidence], Meta(description="What the face and the best candidate were compared on.")] = (
        field(default_factory=lambda: ["shape"])
    )

    def without(self, person_id: str) -> Self:
        """This identity as if that person had never been enrolled."""
        others = [candidate for candidate in self.candidates if candidate.person_id != person_id]
        if self.person_id == person_id:
            return replace(self, decision="unknown", person=None, person_id=None, candidates=others)
        return replace(self, candidates=others)

    def named(self, names: Mapping[str, str]) -> Self:
        """This identity with people's names added, and without anyone who has been forgotten since."""
        known = [replace(c, person=names[c.person_id]) for c in self.candidates if c.person_id in names]
        if self.person_id is None:
            return replace(self, candidates=known)
        if self.person_id not in names:
            return replace(self, candidates=known).without(self.person_id)
        return replace(self, person=names[self.person_id], candidates=known)


class FaceReport(Struct, frozen=True, omit_defaults=True):
    """What a result says about one face. Points are millimetres in the scan's own axes."""

    score: Annotated[float, Meta(description="How sure the detector is that this is a face, from 0 to 1.")]
    landmarks: Annotated[dict[str, Point], Meta(description="Points by name. Left is the subject's left.")]
    pose: Annotated[Pose, Meta(description="How the face is turned, as the scanner sees it.")]
    quality: Annotated[Quality, Meta(description="How good the scan of this face is.")]
    extent: Annotated[tuple[Point, Point], Meta(description="The lowest and highest corner of a box around it.")]
    identity: Annotated[Identity | None, Meta(description="Who it is. Absent when no gallery was asked.")] = None
    track: Annotated[int | None, Meta(description="On a stream, a number that stays with this face.")] = None

    @classmethod
    def of(cls, face: Face, identity: Identity | None = None) -> Self:
        """The report of a detected face, rounded to a scanner's precision."""
        return cls(
            round(float(face.score), 4),
            {name: _rounded(point) for name, point in face.landmarks.items()},
            Pose(*_rounded((face.pose.yaw, face.pose.pitch, face.pose.roll))),
            _plain(face.quality),
            (_rounded(face.extent[0]), _rounded(face.extent[1])),
            identity,
        )

    def named(self, names: Mapping[str, str]) -> Self:
        return replace(self, identity=self.identity.named(names)) if self.identity else self


def _plain(quality: Quality) -> Quality:
    """The quality with its score rounded, and with Python's numbers in place of any of NumPy's, which JSON refuses."""
    fields = to_builtins(quality, enc_hook=lambda number: number.item())
    return convert(fields | {"score": round(fields["score"], 4)}, Quality)


def _rounded(values: Sequence[float]) -> Point:
    x, y, z = (round(float(value), 2) for value in values)
    return x, y, z
