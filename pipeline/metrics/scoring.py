"""Running trials through a verifier, and what a station would have decided on them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nasion.pipeline.face import Quality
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
    """The default progress callback, which shows nothing."""
    return items


@dataclass(frozen=True)
class Scored:
    """Trials with their scores, which are minus infinity where either side has no face.

    `rows` gives the row of `references` for each of `trials.references`, or -1 if its scans show no face.
    """

    trials: Trials
    verifier: Verifier
    templates: Sequence[Floats | None]
    references: Floats
    rows: Ints
    scores: Floats


@dataclass(frozen=True)
class WrongName:
    """A scan of `person` that was `named` as somebody else. `as_stranger` says that `person` was not enrolled."""

    scan: str
    person: str
    named: str
    enrolled_scan: str
    as_stranger: bool

    def __str__(self) -> str:
        when = f" when {self.person} is not enrolled" if self.as_stranger else ""
        return f"{self.scan}, of {self.person}, is named {self.named} (enrolled from {self.enrolled_scan}){when}."


@dataclass(frozen=True)
class Decisions:
    """What a station would have decided.

    The counts up to `no_face` are of the probes of enrolled people. For `strangers`, every probe is tried again with
    its own person taken out of the gallery.
    """

    probes: int
    named: int
    wrong: int
    unknown: int
    undecided: int
    no_face: int
    strangers: int
    strangers_named: int
    wrong_names: list[WrongName]


def score(
    trials: Trials,
    verifier: Verifier,
    templates: Sequence[Floats | None],
    progress: Progress = no_progress,
    threads: int = 1,
) -> Scored:
    """Score every trial. `templates` has one for each scan, or None where no face was found."""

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
    """Map a function over items in threads. These run in parallel, since a verifier releases the interpreter's lock."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(progress(pool.map(function, items), len(items), label))
    finally:
        pool.shutdown(cancel_futures=True)


def ranks(scored: Scored) -> Floats:
    """The rank of each genuine trial of a search: 1 is first, ties count against it, and infinity is nowhere."""
    trials = scored.trials
    table = scored.scores.reshape(-1, len(trials.references))
    probes, own = np.nonzero(trials.genuine.reshape(table.shape))
    own_scores = table[probes, own]
    return np.where(np.isfinite(own_scores), (table[probes] >= own_scores[:, None]).sum(axis=1), np.inf)


def false_accepts(scored: Scored, false_accept_rate: float) -> Ints:
    """The trials between two people that reach the threshold of one comparison at this rate."""
    thresholds = [
        np.inf if template is None else scored.verifier.threshold(template, false_accept_rate)
        for template in scored.templates
    ]
    passes = scored.scores >= np.array(thresholds, np.float32)[scored.trials.probe]
    return np.flatnonzero(passes & ~scored.trials.genuine)


def decide(scored: Scored, qualities: Sequence[Quality | None], false_accept_rate: float) -> Decisions:
    """Put each probe of a search to the `Identifier` that a station with these people would have."""
    trials = scored.trials
    verifier = scored.verifier
    enrolled = {trials.scans[scans[0]].person: trials.scans[scans[0]].source for scans in trials.references}
    people = [person for person, row in zip(enrolled, scored.rows, strict=True) if row >= 0]

    def identifier(left_out: str | None = None) -> Identifier:
        kept = [row for row, person in enumerate(people) if person != left_out]
        snapshot = Snapshot(0, "", verifier.model_id, [people[row] for row in kept], scored.references[kept])
        return Identifier(snapshot, false_accept_rate, verifier)

    everyone = identifier()
    counts = dict.fromkeys(["probes", "named", "wrong", "unknown", "undecided", "no_face", "strangers"], 0)
    wrong_names = []
    for probe in np.unique(trials.probe).tolist():
        scan = trials.scans[probe]
        template = scored.templates[probe]
        quality = qualities[probe]
        counts["probes"] += scan.person in enrolled
        if template is None or quality is None:
            counts["no_face"] += scan.person in enrolled
            continue
        identity = everyone.decide(template, quality, top=2)
        if scan.person in enrolled:
            named = identity.person_id
            counts[identity.decision if named is None else "named" if named == scan.person else "wrong"] += 1
            if named and named != scan.person:
                wrong_names.append(WrongName(scan.source, scan.person, named, enrolled[named], as_stranger=False))
        counts["strangers"] += 1
        # Taking a person out copies the gallery, so it is done only where someone else is within reach of a match.
        within_reach = verifier.threshold(template, min(2 * false_accept_rate / max(len(people), 1), 0.5))
        within_reach = min(within_reach, identity.threshold or within_reach)
        could_match = any(c.person_id != scan.person and c.score >= within_reach for c in identity.candidates)
        if could_match and (named := identifier(scan.person).decide(template, quality).person_id):
            wrong_names.append(WrongName(scan.source, scan.person, named, enrolled[named], as_stranger=True))
    strangers_named = sum(wrong.as_stranger for wrong in wrong_names)
    return Decisions(**counts, strangers_named=strangers_named, wrong_names=wrong_names)
