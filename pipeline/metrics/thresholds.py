"""Fitting thresholds to a site's own scans."""

import hashlib
import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.special import ndtri

from nasion.pipeline.metrics.rates import RULE_OF_THREE
from nasion.pipeline.metrics.scoring import Scored
from nasion.pipeline.support.arrays import Floats

RATES = tuple(10 ** (-half / 2) for half in range(20, 1, -1))
# The tail is this share of the impostor scores, and at least this many.
_TAIL_SHARE, _TAIL_SCORES = 0.03, 20


def split_people(people: Iterable[str], share: float) -> tuple[set[str], set[str]]:
    """Split people into that share and the others. The choice is unrelated to their order, and the same every time."""
    shuffled = sorted(set(people), key=lambda person: hashlib.sha256(ascii(person).encode()).digest())
    count = round(share * len(shuffled))
    return set(shuffled[:count]), set(shuffled[count:])


def rarest_supported_rate(people: int) -> float:
    """The lowest false-accept rate that this many people can measure. Only pairs of people count as evidence."""
    return RULE_OF_THREE / max(math.comb(people, 2), RULE_OF_THREE)


def fit_shifts(scored: Scored, shipped: Scored) -> list[float]:
    """How far the threshold has to move at each of `RATES`. `shipped` is the same trials under the shipped model.

    Rates too rare for this many people cannot be measured. There the threshold stays above the impostors that were
    seen, and at least as far above them as the shipped model's is. If the shipped model fails even at the rarest rate
    that can be measured, its margin means nothing here, and the threshold follows the impostors' own tail.
    """
    impostors, before = _Impostors(scored), _Impostors(shipped)
    rarest = min(max(rarest_supported_rate(impostors.people), _TAIL_SCORES / impostors.count), RATES[-1])
    tail, start = impostors.tail(rarest), impostors.safe_shift(rarest)
    same_margin, is_contradicted = float(tail.mean() - before.tail(rarest).mean()), before.safe_shift(rarest) > 0
    deviates = -ndtri((np.arange(len(tail), 0, -1) - 0.5) / impostors.count)
    spread = float(np.polyfit(deviates, tail, 1)[0]) * _safety(len(tail))

    def extrapolated(rate: float) -> float:
        already = float(np.median(impostors.thresholds(rate) - impostors.thresholds(rarest)))
        normal_tail = start + spread * float(ndtri(rarest) - ndtri(rate)) - already
        seen = impostors.safe_shift(max(rate, 1 / impostors.count))
        return max(same_margin, seen, normal_tail if is_contradicted else seen)

    return [impostors.safe_shift(rate) if rate >= rarest else extrapolated(rate) for rate in RATES]


class _Impostors:
    """The scores of trials between two people."""

    def __init__(self, scored: Scored) -> None:
        trials, self._verifier = scored.trials, scored.verifier
        among = np.flatnonzero(~trials.genuine & np.isfinite(scored.scores))
        self._scores, self.count = scored.scores[among], len(among)
        self.people = len(np.union1d(trials.probe_person[among], trials.reference_person[among]))
        probes, self._probe = np.unique(trials.probe[among], return_inverse=True)
        self._templates = [template for probe in probes if (template := scored.templates[probe]) is not None]
        self.thresholds = cache(self._thresholds)

    def safe_shift(self, rate: float) -> float:
        safe_rate = rate / _safety(rate * math.comb(self.people, 2))
        return float(np.quantile(self._margins(rate), 1 - safe_rate, method="higher"))

    def tail(self, rate: float) -> Floats:
        """The highest margins over the threshold, rising."""
        return np.sort(self._margins(rate))[-max(round(_TAIL_SHARE * self.count), _TAIL_SCORES) :]

    def _margins(self, rate: float) -> Floats:
        return self._scores - self.thresholds(rate)[self._probe]

    def _thresholds(self, rate: float) -> Floats:
        return np.array([self._verifier.threshold(template, rate) for template in self._templates])


def _safety(count: float) -> float:
    """The factor that adds two standard errors to what was estimated from this many cases."""
    return 1 + 2 / math.sqrt(count)
