"""Fitting models and thresholds to a site's own scans."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nasion.pipeline.arrays import Floats
from nasion.pipeline.evaluation.rates import RULE_OF_THREE
from nasion.pipeline.evaluation.scoring import Scored
from nasion.pipeline.range_image import RangeImage

RATES = tuple(10 ** (-half / 2) for half in range(20, 1, -1))
# The tail's slope is taken from at least this many of the highest impostor scores.
_TAIL_SCORES = 20


def split_people(people: Iterable[str], share: float) -> tuple[set[str], set[str]]:
    """That share of the people, and the others. The choice is unrelated to their order, and the same every time."""
    shuffled = sorted(set(people), key=lambda person: hashlib.sha256(ascii(person).encode()).digest())
    count = round(share * len(shuffled))
    return set(shuffled[:count]), set(shuffled[count:])


def fit_arrays(
    method: str, surfaces: Sequence[RangeImage], people: Sequence[str], equalisation: str | None = None
) -> dict[str, Any]:
    """The arrays that replace a method's shipped ones: the sensor's mean face, or a paper's models."""
    if method == "colombo":
        from nasion.pipeline.detection import colombo

        return colombo.fit(list(surfaces))
    if method == "conde":
        from nasion.pipeline.verification import conde

        return conde.fit(list(surfaces), list(people), *([equalisation] if equalisation else []))
    from nasion.pipeline.verification import load_verifier

    verifier = load_verifier(method)
    return verifier.fit_sensor_mean(np.stack([verifier.template(surface) for surface in surfaces]))


def rarest_supported_rate(people: int) -> float:
    """Further scans of the same two people repeat one trial, so only pairs of people count as evidence."""
    return RULE_OF_THREE / max(math.comb(people, 2), RULE_OF_THREE)


def fit_shifts(scored: Scored) -> list[float]:
    """How far the verifier's threshold has to move for these impostors to pass at each of `RATES`.

    Rates too rare for this many people follow an exponential tail, and there a threshold is never lowered.
    """
    trials, verifier = scored.trials, scored.verifier
    impostors = np.flatnonzero(~trials.genuine & np.isfinite(scored.scores))
    people = len(np.union1d(trials.probe_person[impostors], trials.reference_person[impostors]))
    rarest = max(rarest_supported_rate(people), _TAIL_SCORES / len(impostors))
    probes, probe_of_trial = np.unique(trials.probe[impostors], return_inverse=True)
    templates = [template for probe in probes if (template := scored.templates[probe]) is not None]

    def thresholds(rate: float) -> Floats:
        return np.array([verifier.threshold(template, rate) for template in templates])

    def margins(rate: float) -> Floats:
        return scored.scores[impostors] - thresholds(rate)[probe_of_trial]

    def measured_shift(rate: float) -> float:
        safe_rate = rate / _safety(rate * math.comb(people, 2))
        return float(np.quantile(margins(rate), 1 - safe_rate, method="higher"))

    rarest = min(rarest, RATES[-1])
    start, start_thresholds = measured_shift(rarest), thresholds(rarest)
    tail = np.sort(margins(rarest))[-max(round(rarest * len(impostors)), _TAIL_SCORES) :]
    tail_scale = float(np.mean(tail - tail[0])) * _safety(len(tail))

    def extrapolated_shift(rate: float) -> float:
        already = float(np.median(thresholds(rate) - start_thresholds))
        return max(start + tail_scale * math.log(rarest / rate) - already, 0.0)

    return [measured_shift(rate) if rate >= rarest else extrapolated_shift(rate) for rate in RATES]


def _safety(count: float) -> float:
    """The factor that adds two standard errors to what was estimated from this many cases."""
    return 1 + 2 / math.sqrt(count)
