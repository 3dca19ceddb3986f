"""Turns scores into a decision, at a chosen rate of wrongly named strangers."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from nasion.pipeline.calibration import site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Face, Quality
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.methods import Review, Verifier, required_model, review
from nasion.pipeline.report import Candidate, Identity
from nasion.pipeline.support.arrays import Floats

FALSE_ACCEPT_RATE = 0.001
FIT_TO_NAME = 0.25
# One person leads another clearly once the gap would make a stranger's pass this many times rarer.
CLEAR_LEAD_ODDS = 100
# Shape and picture are checked for disagreement among this many of the best candidates.
_CHECKED_CANDIDATES = 5


def is_fit_to_name(quality: Quality, with_picture: bool = False) -> bool:
    """Whether a face is plausible, and its scan good enough, to be given a name.

    The quality score judges only the depth. A picture is weighed by its own clearness, so with one any score will do.
    """
    return quality.fault is None and (with_picture or quality.score >= FIT_TO_NAME)


class Identifier:
    """Names faces from one snapshot. `false_accept_rate` is the share of strangers' scans that may get a name."""

    def __init__(
        self, snapshot: Snapshot, false_accept_rate: float = FALSE_ACCEPT_RATE, verifier: Verifier | None = None
    ) -> None:
        if not 0 < false_accept_rate < 1:
            raise NasionError(f"a false-accept rate lies between 0 and 1, which {false_accept_rate} does not")
        self.snapshot = snapshot
        self.false_accept_rate = false_accept_rate
        self.verifier = verifier or site_verifier(snapshot.method, snapshot.calibrations)
        if required_model(self.verifier.model_id) != required_model(snapshot.model_id):
            raise NasionError(
                f"the gallery was described with model {snapshot.model_id} and this host has "
                f"{self.verifier.model_id}: install the same release of nasion on every host"
            )

    @classmethod
    def of_templates(
        cls, verifier: Verifier, templates: Mapping[str, Sequence[Floats]], false_accept_rate: float = FALSE_ACCEPT_RATE
    ) -> "Identifier":
        """An identifier without a gallery, from each person's templates by an id of the caller's choice."""
        references = [verifier.reference(np.stack(own)) for own in templates.values()]
        rows = np.array(references, np.float32, ndmin=2)[: len(references)]
        return cls(Snapshot(0, "", verifier.model_id, list(templates), rows), false_accept_rate, verifier)

    def refreshed(self, gallery: Gallery, reuse: bool = False) -> "Identifier":
        """An identifier that is up to date with the gallery, and with a picture model that was fetched meanwhile.

        If nothing has changed, it is this one, at the cost of one small query. With `reuse`, this one's references
        are edited in place, which spares a large gallery a copy, and it must not be used again.
        """
        if gallery.number == self.snapshot.number and self.verifier.model_id == self.snapshot.model_id:
            return self
        return Identifier(gallery.snapshot(self.snapshot.method, self.snapshot, reuse), self.false_accept_rate)

    def identify(self, face: Face, top: int = 3, expected: str | None = None) -> Identity:
        """Who a detected face is, with the `top` candidates. With a person id in `expected`, check for them alone."""
        return self.decide(self.verifier.template(face.surface), face.quality, top, expected)

    def decide(self, template: Floats, quality: Quality, top: int = 3, expected: str | None = None) -> Identity:
        """As `identify`, from one scan's template or from one that was fused over a stream's frames."""
        ranked = self._ranked(template, max(top, _CHECKED_CANDIDATES))
        if expected is None:
            # Each enrolled person is another chance for a stranger to pass.
            rate = self.false_accept_rate / max(len(self.snapshot.person_ids), 1)
            shown = ranked
        else:
            rate = self.false_accept_rate
            shown = self.compare(template, expected)
        threshold = float(self.verifier.threshold(template, rate))
        found = self._review(template, shown and shown[:1] + ranked[:_CHECKED_CANDIDATES], threshold)
        clear_lead = self.verifier.threshold(template, rate / CLEAR_LEAD_ODDS) - threshold
        threshold += float(found.threshold_shift)
        unknown = Identity(
            decision="unknown", candidates=shown[:top], threshold=round(threshold, 4), evidence=found.evidence
        )

        def undecided(reason: str) -> Identity:
            return replace(unknown, decision="undecided", reason=reason)

        if not is_fit_to_name(quality, "picture" in found.evidence):
            return undecided(quality.fault.message if quality.fault else "the scan is too poor")
        if found.objection:
            return undecided(found.objection)
        if not (shown and shown[0].score >= threshold):
            if found.rules_out:
                return unknown
            if self.verifier.is_telling(template, threshold):
                return undecided("the face is like an enrolled person's, but not enough to be sure")
            return undecided("the scan shows too little of the face")
        best = shown[0]
        rival = next((other for other in ranked if other.person_id != best.person_id), None)
        if rival and rival.score >= threshold:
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

    def _review(self, template: Floats, candidates: list[Candidate], threshold: float) -> Review:
        if not candidates:
            return Review(rules_out=True)
        rows = list(dict.fromkeys(self._rows[candidate.person_id] for candidate in candidates))
        return review(self.verifier, template, self.snapshot.references, rows, candidates[0].score, threshold)
