"""Which scans are compared with which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.arrays import Flags, Ints

Role = Literal["enrol", "probe"]
MOST_TRIALS = 50_000_000


@dataclass(frozen=True)
class LabelledScan:
    """A scan file and whose it is."""

    source: str
    person: str
    role: Role | None = None
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trials:
    """The comparisons of an evaluation.

    Trial i compares the scan `probe[i]` with `references[reference[i]]`, which lists one person's scans.

    The trial's tags are `tags[tagged[i]]`. `is_search` says that each probe meets every enrolled person once.
    """

    scans: Sequence[LabelledScan]
    references: Sequence[tuple[int, ...]]
    probe: Ints
    reference: Ints
    tagged: Ints
    tags: Sequence[tuple[str, ...]]
    is_search: bool
    description: str

    def __post_init__(self) -> None:
        if len(self.probe) and self.genuine.all():
            raise NasionError("error rates need scans of at least two people, compared with each other")
        if not self.genuine.any():
            raise NasionError("error rates need two scans of one person, compared with each other")

    @cached_property
    def person_of_scan(self) -> Ints:
        """The number of each scan's person, counting from 0."""
        return np.unique([scan.person for scan in self.scans], return_inverse=True)[1].astype(np.int32)

    @cached_property
    def probe_person(self) -> Ints:
        return self.person_of_scan[self.probe]

    @cached_property
    def reference_person(self) -> Ints:
        return self.person_of_scan[[scans[0] for scans in self.references]][self.reference]

    @cached_property
    def genuine(self) -> Flags:
        return np.equal(self.probe_person, self.reference_person)

    def with_tag(self, tag: str) -> Flags:
        return np.array([tag in tags for tags in self.tags])[self.tagged]


def searches(scans: Sequence[LabelledScan], enrolled_each: int = 1) -> Trials:
    """Every probe against every enrolled person. Of a person whose scans have no roles, the first are enrolled."""
    has_roles = {scan.person for scan in scans if scan.role}
    enrolled: dict[str, list[int]] = defaultdict(list)
    probes: list[int] = []
    for number, scan in enumerate(scans):
        by_order = scan.person not in has_roles and len(enrolled[scan.person]) < enrolled_each
        (enrolled[scan.person] if scan.role == "enrol" or by_order else probes).append(number)
    references = [tuple(numbers) for numbers in enrolled.values()]
    if not references:
        raise NasionError("no scan has the role enrol")
    _check_count(len(probes) * len(references))
    probe = np.repeat(np.array(probes, np.int32), len(references))
    reference = np.tile(np.arange(len(references), dtype=np.int32), len(probes))
    first = "first scan is" if enrolled_each == 1 else f"first {enrolled_each} scans are"
    chosen = "Scans are enrolled by their role" if has_roles else f"Each person's {first} enrolled"
    description = f"{chosen}, and every other scan is searched for among all the enrolled people."
    return Trials(scans, references, probe, reference, probe, [scan.tags for scan in scans], True, description)


def all_pairs(scans: Sequence[LabelledScan]) -> Trials:
    """The trials that compare every scan once with every other."""
    _check_count(len(scans) * (len(scans) - 1) // 2)
    probe, reference = (numbers.astype(np.int32) for numbers in np.tril_indices(len(scans), -1))
    tags, description = [scan.tags for scan in scans], "Every scan is compared once with every other."
    return Trials(scans, _singles(scans), probe, reference, probe, tags, False, description)


def listed_pairs(
    scans: Sequence[LabelledScan], pairs: Sequence[tuple[int, int]], tags: Sequence[tuple[str, ...]]
) -> Trials:
    """Trials of listed pairs of scan numbers. The first of a pair is enrolled and the second is the probe."""
    reference, probe = np.array(pairs, np.int32).T
    description = "The listed pairs are compared: the first scan of each is enrolled and the second is checked."
    return Trials(scans, _singles(scans), probe, reference, np.arange(len(pairs)), tags, False, description)


def _singles(scans: Sequence[LabelledScan]) -> list[tuple[int, ...]]:
    return [(number,) for number in range(len(scans))]


def _check_count(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise NasionError(f"that makes {trials:,} comparisons, and the limit is {MOST_TRIALS:,}: use fewer scans")
