"""Two labels whose scans match each other: one person labelled twice, a misfiled scan, or twins."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline.metrics.scoring import Scored, false_accepts

# Strangers match now and then by chance, but seldom in this share of their trials.
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class LabelDoubt:
    """Two labels that may be one person: `matches` of their `trials` reach the threshold, the best being `scans`."""

    people: tuple[str, str]
    matches: int
    trials: int
    scans: tuple[str, str]

    def __str__(self) -> str:
        return (
            f"{self.people[0]} and {self.people[1]} may be one person: they match in {self.matches:,} of "
            f"{self.trials:,} trials, best in {self.scans[0]} and {self.scans[1]}."
        )


def label_doubts(scored: Scored, false_accept_rate: float) -> list[LabelDoubt]:
    """The pairs that match at the threshold of a search among all the people, likeliest first."""
    trials = scored.trials
    people = int(trials.person_of_scan.max()) + 1
    matching = false_accepts(scored, false_accept_rate / people)
    if not len(matching):
        return []
    sides = trials.probe_person, trials.reference_person
    pairs = np.minimum(*sides).astype(np.int64) * people + np.maximum(*sides)
    matching = matching[np.argsort(-scored.scores[matching], kind="stable")]
    found, firsts, matches = np.unique(pairs[matching], return_index=True, return_counts=True)
    totals = np.unique(pairs[np.isin(pairs, found) & np.isfinite(scored.scores)], return_counts=True)[1]
    doubts = []
    for first, count, total in sorted(zip(firsts.tolist(), matches.tolist(), totals.tolist(), strict=True)):
        if count >= _LEAST_SHARE * total:
            best = matching[first]
            numbers = trials.probe[best], trials.references[trials.reference[best]][0]
            one, other = sorted((trials.scans[number] for number in numbers), key=lambda scan: scan.person)
            doubts.append(LabelDoubt((one.person, other.person), count, total, (one.source, other.source)))
    return doubts
