from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri
from scipy.stats import norm

from nasion.pipeline.calibration import Calibration
from nasion.pipeline.errors import NasionError
from nasion.pipeline.metrics.rates import measure
from nasion.pipeline.metrics.scoring import Scored
from nasion.pipeline.metrics.thresholds import RATES, fit_shifts, rarest_supported_rate
from nasion.pipeline.metrics.trials import LabelledScan, all_pairs, searches


def trials_of(people, scans_each):
    return searches([LabelledScan(f"{p}-{n}", f"sim-{p}") for p in range(people) for n in range(scans_each)])


def scored_as(trials, scores):
    """With thresholds that expect impostors to score as a standard normal."""
    thresholds = SimpleNamespace(threshold=lambda _, rate: -ndtri(rate))
    return Scored(trials, thresholds, [np.zeros(1)] * len(trials.scans), np.empty((0, 0)), np.empty(0), scores)


@given(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.0, 3.0]), min_size=18, max_size=18))
def test_rates_equal_a_plain_count_with_ties_and_missing_faces(values):
    trials, scores = trials_of(3, 3), np.array(values)
    genuine, impostor = scores[trials.genuine], scores[~trials.genuine]
    counted = min(max(np.mean(genuine < t), np.mean(impostor >= t)) for t in range(5))
    table, own = scores.reshape(6, 3), [0, 0, 1, 1, 2, 2]
    first = np.mean([row[person] > np.delete(row, person).max() for row, person in zip(table, own, strict=True)])
    rates = measure(scored_as(trials, scores))
    assert (rates.equal_error.value, rates.first_rank.value) == pytest.approx((counted, first))


def test_normal_scores_give_the_rates_of_theory_within_their_intervals():
    trials = trials_of(200, 6)
    scores = np.random.default_rng(0).normal(size=len(trials.probe)) + 3 * trials.genuine
    rates = measure(scored_as(trials, scores))
    expected = [(rates.equal_error, norm.cdf(-1.5))]
    expected += [(rates.misses[rate], norm.cdf(norm.isf(rate) - 3)) for rate in (0.01, 0.001, 0.0001)]
    for estimate, truth in expected:
        assert estimate.low < truth < estimate.high < estimate.low + 0.2


def test_repeating_each_persons_scans_does_not_narrow_the_interval():
    by_pair = np.random.default_rng(0).normal(size=(30, 30)) + 2 * np.eye(30)
    few, many = (
        measure(scored_as(trials, by_pair[trials.probe_person, trials.reference_person])).equal_error
        for trials in (trials_of(30, 2), trials_of(30, 21))
    )
    assert many.high - many.low == pytest.approx(few.high - few.low)


def test_a_small_set_without_errors_claims_no_certainty_and_no_rare_rates():
    trials = trials_of(10, 2)
    rates = measure(scored_as(trials, trials.genuine.astype(float)))
    assert (rates.equal_error.value, rates.first_rank.value, rates.misses) == (0, 1, {})
    assert rates.equal_error.high == pytest.approx(0.259, abs=0.001)


def test_roles_choose_who_is_enrolled_and_a_person_without_an_enrolled_scan_is_a_stranger():
    roles = [("a", "probe"), ("a", "enrol"), ("a", "enrol"), ("b", "probe"), ("c", None), ("c", None)]
    trials = searches([LabelledScan(str(number), *labels) for number, labels in enumerate(roles)])
    assert trials.references == [(1, 2), (4,)]
    assert trials.probe.tolist() == [0, 0, 3, 3, 5, 5]
    assert trials.genuine.tolist() == [True, False, False, False, False, True]


def test_sets_that_give_no_rates_are_refused():
    with pytest.raises(NasionError, match="two people"):
        trials_of(1, 3)
    with pytest.raises(NasionError, match="two scans of one person"):
        trials_of(3, 1)
    with pytest.raises(NasionError, match="limit"):
        all_pairs([LabelledScan("scan", "sim")] * 20_000)


@pytest.mark.parametrize(("mean", "spread"), [(2.0, 1.5), (0.0, 1.0), (-2.0, 1.0)])
def test_fitted_thresholds_hold_their_rates_on_fresh_impostors(mean, spread):
    trials = trials_of(60, 4)
    scores = np.random.default_rng(0).normal(mean, spread, len(trials.probe))
    calibration = Calibration("", {}, list(RATES), fit_shifts(*[scored_as(trials, scores)] * 2))
    thresholds = {rate: norm.isf(rate) + calibration.shift(rate) for rate in RATES}
    assert list(thresholds.values()) == sorted(thresholds.values(), reverse=True)
    for rate, threshold in thresholds.items():
        passing = norm.sf(threshold, mean, spread)
        assert passing < rate
        if rate >= 0.01:
            assert passing > rate / 3
        if rate < rarest_supported_rate(60):
            assert threshold >= norm.isf(rate)


def test_where_the_shipped_thresholds_hold_their_margin_is_kept_and_a_look_alike_raises_it():
    trials = trials_of(30, 4)
    shipped = np.random.default_rng(0).normal(-3, 1, len(trials.probe))
    assert fit_shifts(scored_as(trials, shipped - 1), scored_as(trials, shipped))[0] == pytest.approx(-1)
    shipped[1] = 9
    assert norm.isf(1e-4) + fit_shifts(*[scored_as(trials, shipped)] * 2)[RATES.index(1e-4)] > 9
