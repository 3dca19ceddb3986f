"""Error rates of scored trials, with intervals that allow for scans of one person being alike."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline.metrics.scoring import Scored, ranks
from nasion.pipeline.support.arrays import Flags, Floats, Ints

FIXED_FALSE_ACCEPT_RATES = (0.01, 0.001, 0.0001)
RESAMPLES = 400
# With no error seen in n tries, the rate is under 3 / n at 95% confidence.
RULE_OF_THREE = 3
# Resampling takes this many of the highest impostor scores, and as many of the rest.
_RESAMPLED_IMPOSTORS = 25_000
_CURVE_POINTS = 400


@dataclass(frozen=True)
class Estimate:
    """A share and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Rates:
    """One method's error rates.

    `misses` has an entry for each false-accept rate that there are enough impostor trials to measure. `curve` is
    (2, points): false-accept and miss rates. In a search, `within_rank` is the share of probes found by each rank.
    """

    genuine_trials: int
    impostor_trials: int
    equal_error: Estimate
    misses: dict[float, Estimate]
    curve: Floats
    first_rank: Estimate | None
    within_rank: Floats | None


def measure(scored: Scored, among: Flags | None = None) -> Rates | None:
    """The rates of all trials or of some. None unless they hold both genuine and impostor trials."""
    trials = scored.trials
    among = np.ones(len(scored.scores), bool) if among is None else among
    genuine, impostor = np.flatnonzero(among & trials.genuine), np.flatnonzero(among & ~trials.genuine)
    if not len(genuine) or not len(impostor):
        return None
    genuine, impostor = (part[np.argsort(scored.scores[part])] for part in (genuine, impostor))
    fixed = [rate for rate in FIXED_FALSE_ACCEPT_RATES if rate * len(impostor) >= RULE_OF_THREE]
    curve = _Curves(scored.scores[genuine], scored.scores[impostor]).weighted(
        np.ones(len(genuine)), np.ones(len(impostor))
    )

    people = int(trials.person_of_scan.max()) + 1
    draws = np.random.default_rng(0).multinomial(people, np.full(people, 1 / people), RESAMPLES)
    sampled, stands_for = _thinned(impostor)
    curves = _Curves(scored.scores[genuine], scored.scores[sampled])
    own, probe, reference = trials.probe_person[genuine], trials.probe_person[sampled], trials.reference_person[sampled]
    weights = ((draw[own], draw[probe] * draw[reference] * stands_for) for draw in draws)
    resampled = [_summary(curves.weighted(*pair), fixed) for pair in weights if pair[0].any() and pair[1].any()]
    tried_people = len(np.unique(own))
    equal_error, *misses = (
        _estimate(value, [row[column] for row in resampled], tried_people)
        for column, value in enumerate(_summary(curve, fixed))
    )

    first_rank = within_rank = None
    if trials.is_search:
        placed, whose = ranks(scored)[among[trials.genuine]], trials.probe_person[among & trials.genuine]
        within_rank = np.searchsorted(np.sort(placed), np.arange(len(trials.references)) + 1, "right") / len(placed)
        shares = [np.average(placed == 1, weights=draw[whose]) for draw in draws if draw[whose].any()]
        first_rank = _estimate(float(within_rank[0]), shares, tried_people)
    by_rate = dict(zip(fixed, misses, strict=True))
    return Rates(len(genuine), len(impostor), equal_error, by_rate, _corners(curve), first_rank, within_rank)


class _Curves:
    """Error curves of sorted scores. A score at the threshold is accepted, and minus infinity never is."""

    def __init__(self, genuine: Floats, impostor: Floats) -> None:
        # Between two genuine scores the misses stay the same, so the best thresholds are those scores themselves.
        thresholds = np.append(np.unique(genuine[np.isfinite(genuine)]), np.inf)
        self._genuine_below = np.searchsorted(genuine, thresholds)
        self._impostor_below = np.searchsorted(impostor, thresholds)

    def weighted(self, genuine_weights: Floats, impostor_weights: Floats) -> Floats:
        """(2, thresholds): false-accept rates, falling, and miss rates, rising."""
        genuine, impostor = (np.append(0, np.cumsum(weights)) for weights in (genuine_weights, impostor_weights))
        accepted = (impostor[-1] - impostor[self._impostor_below]) / impostor[-1]
        return np.stack([accepted, genuine[self._genuine_below] / genuine[-1]])


def _summary(curve: Floats, false_accept_rates: list[float]) -> list[float]:
    """The equal error rate, then the misses at each false-accept rate."""
    accepted, missed = curve
    return [float(curve.max(axis=0).min()), *(float(missed[accepted <= rate].min()) for rate in false_accept_rates)]


def _estimate(value: float, resampled: list[float], people: int) -> Estimate:
    low, high = np.quantile(resampled or [value], (0.025, 0.975)).tolist()
    # Resampling a set without errors finds none, which would claim a certainty that so few people cannot give.
    unseen = 1 - 0.05 ** (1 / people)
    if high == 0:
        high = unseen
    if low == 1:
        low = 1 - unseen
    return Estimate(value, min(low, value), max(high, value))


def _thinned(impostor: Ints) -> tuple[Ints, Floats]:
    """Of trials sorted by score, the highest and a random sample of the rest, with how many each stands for."""
    rest, highest = impostor[:-_RESAMPLED_IMPOSTORS], impostor[-_RESAMPLED_IMPOSTORS:]
    if len(rest) <= _RESAMPLED_IMPOSTORS:
        return impostor, np.ones(len(impostor))
    sample = rest[np.sort(np.random.default_rng(0).choice(len(rest), _RESAMPLED_IMPOSTORS, replace=False))]
    return np.append(sample, highest), np.append(np.full(len(sample), len(rest) / len(sample)), np.ones(len(highest)))


def _corners(curve: Floats) -> Floats:
    """Enough points to draw, and closer together at the ends, which logarithmic axes stretch."""
    steps = np.rint(np.geomspace(1, curve.shape[1], _CURVE_POINTS // 2)).astype(int) - 1
    evenly = np.linspace(0, curve.shape[1] - 1, _CURVE_POINTS // 2).astype(int)
    return curve[:, np.unique([steps, evenly, curve.shape[1] - 1 - steps])]
