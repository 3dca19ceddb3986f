"""Sorting an export's scans into groups that each show one face."""

from collections.abc import Sequence

import numpy as np

from nasion.daemon.export.folder import Record
from nasion.pipeline.gallery.enrolment import FIT_TO_ENROL, UNLIKE_RATE
from nasion.pipeline.gallery.identifier import FALSE_ACCEPT_RATE, Identifier, is_fit_to_name
from nasion.pipeline.gallery.snapshot import Snapshot
from nasion.pipeline.methods import Verifier, required_model
from nasion.pipeline.report import Identity
from nasion.pipeline.verification.fusion import has_picture

# Each scan is linked to at most this many others, which is plenty to hold one person's scans together.
_MOST_LINKS = 24
# A match is judged beside up to this many other people's scans, as it would be in a gallery.
_MOST_STRANGERS = 128


class FaceGroups:
    """Scans are counted in the order of `records`. `group_of` has no entry for one that is too poor to compare."""

    def __init__(self, records: Sequence[Record], verifier: Verifier) -> None:
        self._verifier = verifier
        self._scans = {n: record.measured for n, record in enumerate(records) if is_comparable(record, verifier)}
        self._references = {n: verifier.reference(scan.signature[None]) for n, scan in self._scans.items()}
        self.group_of = {number: number for number in self._scans}
        self._members = {number: [number] for number in self._scans}
        # As in a gallery, only a good scan is matched against.
        good = [number for number, scan in self._scans.items() if scan.report.quality.score >= FIT_TO_ENROL]
        if good:
            self._link(good)

    def is_unlike(self, scan: int, others: Sequence[int]) -> bool:
        """Whether a scan clearly shows somebody else than each of the other scans does."""
        identities = (self._check(scan, other, [], UNLIKE_RATE) for other in others)
        return all(identity.decision == "unknown" for identity in identities)

    def _link(self, good: list[int]) -> None:
        """Join each scan's group with those of the `good` scans that it matches, the strongest matches first."""
        # Each scan that is matched against is another chance of a false match.
        rate = FALSE_ACCEPT_RATE / len(good)
        alike = self._alike(good, rate)
        pairs = sorted(((score, n, other) for n in alike for other, score in alike[n].items()), reverse=True)
        sample = good[:: len(good) // _MOST_STRANGERS + 1]
        for _, number, other in pairs:
            groups = self.group_of[number], self.group_of[other]
            smaller, larger = sorted(groups, key=lambda group: len(self._members[group]))
            if smaller == larger:
                continue
            # One false match must not tie two people together, so most of the smaller group has to agree.
            agreeing = sum(larger in map(self.group_of.get, alike[member]) for member in self._members[smaller])
            if len(self._members[smaller]) > 1 and 2 * agreeing <= len(self._members[smaller]):
                continue
            strangers = [n for n in sample if n not in alike[number] and self.group_of[n] not in groups]
            if self._check(number, other, strangers, rate).decision == "match":
                self.group_of |= dict.fromkeys(self._members[smaller], larger)
                self._members[larger] += self._members.pop(smaller)

    def _alike(self, good: list[int], rate: float) -> dict[int, dict[int, float]]:
        """For each scan, the `good` scans whose scores reach its threshold, with those scores."""
        references = np.array([self._references[number] for number in good])
        alike = {}
        for number, scan in self._scans.items():
            rows, scores = self._verifier.search(scan.signature, references, min(_MOST_LINKS, len(good)))
            threshold = self._verifier.threshold(scan.signature, rate)
            alike[number] = {good[row]: score for row, score in zip(rows, scores, strict=True) if score >= threshold}
        return alike

    def _check(self, scan: int, other: int, strangers: list[int], rate: float) -> Identity:
        """Verify one scan against another, which is enrolled together with the `strangers`."""
        enrolled = [other, *strangers]
        references = np.array([self._references[number] for number in enrolled])
        snapshot = Snapshot(0, "", self._verifier.model_id, list(map(str, enrolled)), references)
        probe = self._scans[scan]
        return Identifier(snapshot, rate, self._verifier).decide(probe.signature, probe.report.quality, 1, str(other))


def is_comparable(record: Record, verifier: Verifier) -> bool:
    """Whether a scan is good enough to name, and was described by this verifier's model."""
    same_model = required_model(record.measured.model_id) == required_model(verifier.model_id)
    return same_model and is_fit_to_name(record.measured.report.quality, has_picture(record.measured.signature))
