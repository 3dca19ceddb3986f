"""From scores to a decision: a name only where a stranger would not have been given one."""

from functools import cached_property

from msgspec.structs import replace

from nasion.pipeline.calibration import site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.report import Candidate, Identity
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.method import Verifier

FALSE_ACCEPT_RATE = 0.001
FIT_TO_NAME = 0.25
# One person leads another clearly once the gap would make a stranger's pass this many times rarer.
CLEAR_LEAD_ODDS = 100


class Identifier:
    """Names faces from one snapshot. `false_accept_rate` is the share of strangers' scans that may get a name."""

    def __init__(
        self, snapshot: Snapshot, false_accept_rate: float = FALSE_ACCEPT_RATE, verifier: Verifier | None = None
    ) -> None:
        if not 0 < false_accept_rate < 1:
            raise NasionError(f"a false-accept rate lies between 0 and 1, which {false_accept_rate} does not")
        self.snapshot, self.false_accept_rate = snapshot, false_accept_rate
        self.verifier = verifier or site_verifier(snapshot.method, snapshot.calibrations)
        if self.verifier.model_id != snapshot.model_id:
            raise NasionError(
                f"the gallery was described with model {snapshot.model_id} and this host has "
                f"{self.verifier.model_id}: install the same release of nasion on every host"
            )

    def refreshed(self, gallery: Gallery) -> "Identifier":
        """One that knows of the gallery's latest edit. Asking costs one small query when nothing has changed."""
        if gallery.number == self.snapshot.number:
            return self
        return Identifier(gallery.snapshot(self.snapshot.method, self.snapshot), self.false_accept_rate)

    def identify(self, face: Face, top: int = 3, expected: str | None = None) -> Identity:
        return self.decide(self.verifier.template(face.surface), face.quality.score, top, expected)

    def decide(self, template: Floats, quality_score: float, top: int = 3, expected: str | None = None) -> Identity:
        """Decide on one scan's template, or a fused one. With a person id in `expected`, check for them alone."""
        ranked = self._ranked(template, max(top, 2))
        if expected is None:
            # Each enrolled person is another chance for a stranger to pass.
            rate, shown = self.false_accept_rate / max(len(self.snapshot.person_ids), 1), ranked
        else:
            rate, shown = self.false_accept_rate, self.compare(template, expected)
        threshold = float(self.verifier.threshold(template, rate))
        unknown = Identity(decision="unknown", candidates=shown[:top], threshold=round(threshold, 4))

        def undecided(reason: str) -> Identity:
            return replace(unknown, decision="undecided", reason=reason)

        if not quality_score >= FIT_TO_NAME:
            return undecided("the scan is too poor")
        if not (shown and shown[0].score >= threshold):
            if self.snapshot.person_ids and not self.verifier.is_telling(template, threshold):
                return undecided("the scan shows too little of the face")
            return unknown
        best = shown[0]
        rival = next((other for other in ranked if other.person_id != best.person_id), None)
        if rival and rival.score >= threshold:
            clear_lead = self.verifier.threshold(template, rate / CLEAR_LEAD_ODDS) - threshold
            if expected is None and best.score - rival.score <= clear_lead:
                return undecided("two enrolled people match about equally")
            if rival.score - best.score > clear_lead:
                return unknown
        return replace(unknown, decision="match", person_id=best.person_id)

    def compare(self, template: Floats, person_id: str) -> list[Candidate]:
        """That person with their score, or nothing if they are not enrolled."""
        if (row := self._rows.get(person_id)) is None:
            return []
        _, scores = self.verifier.search(template, self.snapshot.references[row : row + 1], 1)
        return [Candidate(person_id=person_id, score=round(float(scores[0]), 4))]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {person_id: row for row, person_id in enumerate(self.snapshot.person_ids)}

    def _ranked(self, template: Floats, top: int) -> list[Candidate]:
        people = self.snapshot.person_ids
        if not people:
            return []
        rows, scores = self.verifier.search(template, self.snapshot.references, min(top, len(people)))
        pairs = zip(rows.tolist(), scores.tolist(), strict=True)
        return [Candidate(person_id=people[row], score=round(score, 4)) for row, score in pairs]
