"""Whether two scans show one person, without a gallery."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nasion.pipeline.analysis import Analyser
from nasion.pipeline.calibration import Calibration
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.enrolment import FIT_TO_ENROL
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE, Identifier
from nasion.pipeline.report import Decision, Evidence
from nasion.pipeline.scan import Scan

if TYPE_CHECKING:
    from nasion.pipeline.morphometry.difference import Difference

_SIDES = ("first", "second")


@dataclass(frozen=True, repr=False)
class Comparison:
    """The verdict on two scans. It is true in an `if` only when they show one person.

    `decision` is `match` for one person, `unknown` for two, and `undecided`, with a `reason`, if the scans cannot
    tell. A match needs a `score` of at least `threshold`. `faces` and `warnings` have an entry for each scan.
    """

    decision: Decision
    faces: tuple[list[Face], list[Face]]
    warnings: tuple[list[str], list[str]]
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    evidence: list[Evidence] = field(default_factory=list)

    @property
    def same_person(self) -> bool:
        return self.decision == "match"

    def difference(self) -> "Difference":
        """Where the surfaces of the two faces differ, in millimetres."""
        from nasion.pipeline.morphometry.aligned import aligned_surface
        from nasion.pipeline.morphometry.difference import difference

        if not all(self.faces):
            raise NasionError(f"the surfaces cannot be compared: {self.reason}")
        return difference(*(aligned_surface(faces[0]) for faces in self.faces))

    def __bool__(self) -> bool:
        return self.same_person

    def __str__(self) -> str:
        if self.decision == "undecided":
            return f"undecided: {self.reason}"
        verdict = "the same person" if self.same_person else "different people"
        return f"{verdict}: {self.score:.2f} by {' and '.join(self.evidence)} (a match needs {self.threshold:.2f})"

    def __repr__(self) -> str:
        return f"Comparison({self})"


def compare(
    a: Scan | Face,
    b: Scan | Face,
    *,
    false_accept_rate: float = FALSE_ACCEPT_RATE,
    method: str = "default",
    detector: str = "default",
    calibrations: Mapping[str, Calibration] | None = None,
    fetches: bool = False,
) -> Comparison:
    """Decide whether two scans, or two faces, show one person.

    The decision is that of `nasion verify` with the better scan enrolled and the other one checked against it.
    With `fetches`, the picture model is downloaded if the faces have pictures and it is not installed.
    """
    analyser = Analyser(detector, [method], calibrations, keep_surfaces=False, fetches=fetches)

    def faces_of(item: Scan | Face) -> list[Face]:
        return [item] if isinstance(item, Face) else analyser.detector.detect(item)

    def warnings_of(item: Scan | Face, found: list[Face]) -> list[str]:
        return ([] if isinstance(item, Face) else analyser.warnings(item, found)) + analyser.fetch_model_for(found)

    faces = faces_of(a), faces_of(b)
    warnings = warnings_of(a, faces[0]), warnings_of(b, faces[1])
    if reason := _why_not_comparable(faces):
        return Comparison("undecided", faces, warnings, reason)
    verifier = analyser.verifiers[method]
    probe, reference = sorted((found[0] for found in faces), key=lambda face: face.quality.score)
    identifier = Identifier.of_templates(verifier, {"other": [verifier.template(reference.surface)]}, false_accept_rate)
    identity = identifier.identify(probe, expected="other")
    # The identifier speaks of a gallery, which the user of a comparison does not have.
    reason = identity.reason and identity.reason.replace("an enrolled person's", "the other one")
    score = identity.candidates[0].score
    return Comparison(identity.decision, faces, warnings, reason, score, identity.threshold, identity.evidence)


def _why_not_comparable(faces: tuple[list[Face], list[Face]]) -> str | None:
    for side, found in zip(_SIDES, faces, strict=True):
        if len(found) != 1:
            return f"the {side} scan shows {len(found)} faces" if found else f"the {side} scan shows no face"
        if fault := found[0].quality.fault:
            return f"in the {side} scan, {fault.message}"
    if max(found[0].quality.score for found in faces) < FIT_TO_ENROL:
        return "both scans are poor, and one of them has to be good enough to enrol"
    return None
