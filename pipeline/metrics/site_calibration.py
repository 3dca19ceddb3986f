"""A calibration from labelled faces, and how it does on people whom it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from nasion.pipeline.calibration import Calibration, shipped_model_id, site_verifier
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.enrolment import Sighting
from nasion.pipeline.metrics.label_doubts import LabelDoubt, label_doubts
from nasion.pipeline.metrics.rates import Rates, measure
from nasion.pipeline.metrics.scoring import Decisions, Progress, Scored, decide, in_threads, no_progress, score
from nasion.pipeline.metrics.thresholds import RATES, fit_arrays, fit_shifts, split_people
from nasion.pipeline.metrics.trials import LabelledScan, searches

FEWEST_PEOPLE = 10
FEWEST_HELD_OUT = 3
LabelledFace = tuple[LabelledScan, Sighting]


@dataclass(frozen=True)
class HeldOutResult:
    rates: Rates
    decisions: Decisions


@dataclass(frozen=True)
class Calibrator:
    method: str
    enrolled_each: int = 1
    progress: Progress = no_progress
    threads: int = 1

    def fit(self, faces: Sequence[LabelledFace], equalisation: str | None = None) -> tuple[Calibration, int]:
        """The calibration, and the number of people whose scores set its thresholds."""
        for_models = for_thresholds = {scan.person for scan, _ in faces}
        if len(for_models) < FEWEST_PEOPLE:
            raise NasionError(
                f"calibration needs faces of {FEWEST_PEOPLE} people besides those held out, and has {len(for_models)}"
            )
        if self.method == "conde":
            # Its SVMs are trained to reject the cohort's people, who therefore score lower than strangers do.
            for_thresholds, for_models = split_people(for_models, 0.5)
        modelled = of_people(faces, for_models)
        arrays = fit_arrays(
            self.method, [f.surface for _, f in modelled], [s.person for s, _ in modelled], equalisation
        )
        models = Calibration(shipped_model_id(self.method), arrays)
        if self.method == "colombo":
            return models, 0
        impostors = of_people(faces, for_thresholds)
        shifts = fit_shifts(self._scored(impostors, models), self._scored(impostors, None))
        return Calibration(models.fitted_to, arrays, list(RATES), shifts), len(for_thresholds)

    def check(
        self, faces: Sequence[LabelledFace], calibration: Calibration | None, false_accept_rate: float
    ) -> HeldOutResult:
        scored = self._scored(faces, calibration)
        rates = measure(scored)
        assert rates is not None
        return HeldOutResult(rates, decide(scored, [face.quality.score for _, face in faces], false_accept_rate))

    def label_doubts(self, faces: Sequence[LabelledFace], false_accept_rate: float) -> list[LabelDoubt]:
        """By the shipped model, since thresholds fitted to a wrong label rise above it. A detector needs no labels."""
        return [] if self.method == "colombo" else label_doubts(self._scored(faces, None), false_accept_rate)

    def _scored(self, faces: Sequence[LabelledFace], calibration: Calibration | None) -> Scored:
        trials = searches([scan for scan, _ in faces], self.enrolled_each)
        verifier = site_verifier(self.method, {self.method: calibration} if calibration else {})
        surfaces = [face.surface for _, face in faces]
        templates = in_threads(verifier.template, surfaces, self.threads, self.progress, "Templates")
        return score(trials, verifier, templates, self.progress, self.threads)


def of_people(faces: Sequence[LabelledFace], people: set[str]) -> list[LabelledFace]:
    return [(scan, face) for scan, face in faces if scan.person in people]


def objection(shipped: HeldOutResult, calibrated: HeldOutResult, false_accept_rate: float) -> str | None:
    """Why a calibration should not be used, going by the held-out people."""
    before, after = (check.decisions.wrong + check.decisions.strangers_named for check in (shipped, calibrated))
    if after > max(before, 2 * false_accept_rate * calibrated.decisions.strangers):
        return "it gives more wrong names than the shipped model"
    if calibrated.rates.equal_error.low > shipped.rates.equal_error.value:
        return "its equal error rate is clearly higher than the shipped model's"
    return None
