"""Running trials through a verifier, and what a station would have decided on them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.methods import Verifier
from nasion.pipeline.metrics.trials import Trials
from nasion.pipeline.support.arrays import Floats, Ints

Item = TypeVar("Item")
Value = TypeVar("Value")
# Passes on the items of a long loop, given how many they are and what to call them.
Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]


def no_progress(items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    return items


@dataclass(frozen=True)
class Scored:
    """`scores` has one a trial, and minus infinity where either side has no face. `references` have rows `rows`."""

    trials: Trials
    verifier: Verifier
    templates: Sequence[Floats | None]
    references: Floats
    rows: Ints
    scores: Floats


@dataclass(frozen=True)
class Decisions:
    """Counts over the probes of enrolled people, and over every probe met as a stranger: with its person taken out."""

    probes: int
    named: int
    wrong: int
    unknown: int
    undecided: int
    no_face: int
    strangers: int
    strangers_named: int


def score(
    trials: Trials,
    verifier: Verifier,
    templates: Sequence[Floats | None],
    progress: Progress = no_progress,
    threads: int = 1,
) -> Scored:
    """`templates` has one a scan, and None where no face was found."""

    def describe(scans: tuple[int, ...]) -> Floats | None:
        found = [template for scan in scans if (template := templates[scan]) is not None]
        return verifier.reference(np.stack(found)) if found else None

    def compare(batch: Ints) -> None:
        """The trials of one probe."""
        if (template := templates[trials.probe[batch[0]]]) is not None:
            wanted = rows[trials.reference[batch]]
            is_prefix = np.array_equal(wanted, np.arange(len(wanted)))
            against = references[: len(wanted)] if is_prefix else references[wanted]
            order, best_first = verifier.search(template, against, len(against))
            scores[batch[order]] = best_first

    rows, scores = np.full(len(trials.references), -1), np.full(len(trials.probe), -np.inf, np.float32)
    used = np.unique(trials.reference)
    described = in_threads(describe, [trials.references[number] for number in used], threads, progress, "People")
    kept = [reference for reference in described if reference is not None]
    rows[used[[reference is not None for reference in described]]] = np.arange(len(kept))
    references = np.array(kept, np.float32, ndmin=2)[: len(kept)]

    possible = np.flatnonzero(rows[trials.reference] >= 0)
    possible = possible[np.argsort(trials.probe[possible], kind="stable")]
    starts = np.unique(trials.probe[possible], return_index=True)[1]
    in_threads(compare, np.split(possible, starts)[1:], threads, progress, "Probes")
    return Scored(trials, verifier, templates, references, rows, scores)


def in_threads(
    function: Callable[[Item], Value], items: Sequence[Item], threads: int, progress: Progress, label: str
) -> list[Value]:
    """A verifier's arithmetic releases the interpreter's lock, so threads share it out without copying references."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(progress(pool.map(function, items), len(items), label))
    finally:
        pool.shutdown(cancel_futures=True)


def ranks(scored: Scored) -> Floats:
    """Where each genuine trial of a search came: 1 is first, ties count against it, and infinity is nowhere."""
    trials = scored.trials
    table = scored.scores.reshape(-1, len(trials.references))
    probes, own = np.nonzero(trials.genuine.reshape(table.shape))
    own_scores = table[probes, own]
    return np.where(np.isfinite(own_scores), (table[probes] >= own_scores[:, None]).sum(axis=1), np.inf)


def decide(scored: Scored, qualities: Sequence[float], false_accept_rate: float) -> Decisions:
    """Put each probe of a search to the `Identifier` that a station with these people would have."""
    trials, verifier = scored.trials, scored.verifier
    enrolled = [trials.scans[scans[0]].person for scans in trials.references]
    people = [person for person, row in zip(enrolled, scored.rows, strict=True) if row >= 0]

    def identifier(left_out: str | None = None) -> Identifier:
        kept = [row for row, person in enumerate(people) if person != left_out]
        snapshot = Snapshot(0, "", verifier.model_id, [people[row] for row in kept], scored.references[kept])
        return Identifier(snapshot, false_accept_rate, verifier)

    everyone, counts, expected = identifier(), Counter[str](), set(enrolled)
    for probe in np.unique(trials.probe).tolist():
        person, template = trials.scans[probe].person, scored.templates[probe]
        counts["probes"] += person in expected
        if template is None:
            counts["no_face"] += person in expected
            continue
        identity = everyone.decide(template, qualities[probe], top=2)
        if person in expected:
            right = "named" if identity.person_id == person else "wrong"
            counts[right if identity.decision == "match" else identity.decision] += 1
        counts["strangers"] += 1
        # Taking a person out copies the gallery, so it is done only where someone else is within reach of a match.
        within_reach = verifier.threshold(template, min(2 * false_accept_rate / max(len(people), 1), 0.5))
        if any(other.person_id != person and other.score >= within_reach for other in identity.candidates):
            counts["strangers_named"] += identifier(person).decide(template, qualities[probe]).decision == "match"
    return Decisions(**{name: counts[name] for name in Decisions.__dataclass_fields__})
