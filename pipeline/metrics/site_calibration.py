"""A calibration from labelled faces, and how it does on people whom it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from nasion.pipeline.calibration import Calibration, shipped_model_id, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import ScannedFace
from nasion.pipeline.methods import DETECTION, VERIFICATION
from nasion.pipeline.metrics.label_doubts import LabelDoubt, label_doubts
from nasion.pipeline.metrics.rates import Rates, measure
from nasion.pipeline.metrics.scoring import (
    Decisions,
    Progress,
    Scored,
    decide,
    false_accepts,
    in_threads,
    no_progress,
    score,
)
from nasion.pipeline.metrics.thresholds import RATES, fit_shifts, split_people
from nasion.pipeline.metrics.trials import LabelledScan, searches

FEWEST_PEOPLE = 10
FEWEST_HELD_OUT = 3
LabelledFace = tuple[LabelledScan, ScannedFace]


@dataclass(frozen=True)
class HeldOutResult:
    """How one model did on the people who were kept from the fit.

    `false_accepts` counts the strangers who would pass a check against one person. A search can hide those, since it
    names nobody when several people pass about equally.
    """

    rates: Rates
    decisions: Decisions
    false_accepts: int


@dataclass(frozen=True)
class Calibrator:
    """Fits one method to a site's labelled faces, and checks the fit."""

    method: str
    enrolled_each: int = 1
    progress: Progress = no_progress
    threads: int = 1

    @property
    def is_detector(self) -> bool:
        """Whether the method finds faces. A name that both kinds of method have, as `default`, means the verifier."""
        return self.method not in VERIFICATION

    def fit(self, faces: Sequence[LabelledFace], equalisation: str | None = None) -> tuple[Calibration, int]:
        """The calibration, and the number of people whose scores set its thresholds."""
        for_models = for_thresholds = {scan.person for scan, _ in faces}
        if len(for_models) < FEWEST_PEOPLE:
            raise NasionError(
                f"calibration needs faces of {FEWEST_PEOPLE} people besides those held out, and has {len(for_models)}"
            )
        fitted_to = shipped_model_id(self.method)
        if self.is_detector:
            fit_detector = DETECTION[self.method].fit
            if fit_detector is None:
                raise NasionError(f"the {self.method} method has no model that a site can fit")
            return Calibration(fitted_to, fit_detector([face.surface for _, face in faces])), 0
        method = VERIFICATION[self.method]
        if method.needs_unseen_people:
            for_thresholds, for_models = split_people(for_models, 0.5)
        modelled = of_people(faces, for_models)
        surfaces = [face.surface for _, face in modelled]
        arrays = method.fit(surfaces, [scan.person for scan, _ in modelled], equalisation) if method.fit else {}
        models = Calibration(fitted_to, arrays)
        impostors = of_people(faces, for_thresholds)
        shifts = fit_shifts(self._scored(impostors, models), self._scored(impostors, None))
        return Calibration(models.fitted_to, arrays, list(RATES), shifts), len(for_thresholds)

    def check(
        self, faces: Sequence[LabelledFace], calibration: Calibration | None, false_accept_rate: float
    ) -> HeldOutResult:
        scored = self._scored(faces, calibration)
        rates = measure(scored)
        assert rates is not None
        decisions = decide(scored, [face.quality for _, face in faces], false_accept_rate)
        return HeldOutResult(rates, decisions, len(false_accepts(scored, false_accept_rate)))

    def label_doubts(self, faces: Sequence[LabelledFace], false_accept_rate: float) -> list[LabelDoubt]:
        """The labels that look wrong. The shipped model judges, since a calibration adapts to a wrong label."""
        return [] if self.is_detector else label_doubts(self._scored(faces, None), false_accept_rate)

    def _scored(self, faces: Sequence[LabelledFace], calibration: Calibration | None) -> Scored:
        trials = searches([scan for scan, _ in faces], self.enrolled_each)
        verifier = site_verifier(self.method, {self.method: calibration} if calibration else {})
        surfaces = [face.surface for _, face in faces]
        templates = in_threads(verifier.template, surfaces, self.threads, self.progress, "Templates")
        return score(trials, verifier, templates, self.progress, self.threads)


def of_people(faces: Sequence[LabelledFace], people: set[str]) -> list[LabelledFace]:
    """The faces that belong to these people."""
    return [(scan, face) for scan, face in faces if scan.person in people]


def objection(shipped: HeldOutResult, calibrated: HeldOutResult, false_accept_rate: float) -> str | None:
    """Why a calibration should not be used, going by the held-out people."""
    before, after = (check.decisions.wrong + check.decisions.strangers_named for check in (shipped, calibrated))
    names_more = after > max(before, 2 * false_accept_rate * calibrated.decisions.strangers)
    allowed = max(shipped.false_accepts, 2 * false_accept_rate * calibrated.rates.impostor_trials)
    if names_more or calibrated.false_accepts > allowed:
        return "it gives more wrong names than the shipped model"
    if calibrated.rates.equal_error.low > shipped.rates.equal_error.value:
        return "its equal error rate is clearly higher than the shipped model's"
    return None
