"""An evaluation's findings, and their forms as JSON and as text."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.evaluation.scans import failures
from nasion.pipeline.metrics.label_doubts import LabelDoubt
from nasion.pipeline.metrics.rates import Estimate, Rates
from nasion.pipeline.metrics.scoring import Decisions, Scored
from nasion.pipeline.metrics.trials import Trials

WHY_NAMED_DIFFERS = (
    "Fewer scans are named than the misses suggest. A miss rate is for one comparison, at the best threshold for these "
    "very scans. Naming searches everybody, so its threshold is stricter, is fixed beforehand with a safety margin, "
    "and leaves poor scans undecided."
)


@dataclass(frozen=True)
class MethodResult:
    """One method's scores and error rates. `decisions` is None for trials that are pairs and not a search."""

    method: str
    scored: Scored
    rates: Rates
    by_tag: dict[str, Rates]
    decisions: Decisions | None
    label_doubts: list[LabelDoubt]

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "model_id": self.scored.verifier.model_id,
            **rates_summary(self.rates),
            "decisions": self.decisions and asdict(self.decisions),
            "label_doubts": [asdict(doubt) for doubt in self.label_doubts],
            "tags": {tag: rates_summary(rates) for tag, rates in self.by_tag.items()},
        }


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found. `files` go with `trials.scans`, and `settings` say how it was run."""

    title: str
    trials: Trials
    files: list[FileResult[Found]]
    results: list[MethodResult]
    false_accept_rate: float
    reading: ReadOptions
    settings: dict[str, str]

    @property
    def people(self) -> int:
        return len({scan.person for scan in self.trials.scans})

    @property
    def label_doubts(self) -> list[LabelDoubt]:
        """Each pair of people who may be one, as the first method to doubt them saw it."""
        doubts: dict[tuple[str, str], LabelDoubt] = {}
        for result in self.results:
            for doubt in result.label_doubts:
                doubts.setdefault(doubt.people, doubt)
        return list(doubts.values())

    def summaries(self) -> list[dict[str, Any]]:
        """Each method's figures, as `nasion evaluate --json` prints them."""
        counts = {"people": self.people, "scans": len(self.files), "scans_without_face": len(failures(self.files))}
        return [result.summary() | counts for result in self.results]


def rates_summary(rates: Rates) -> dict[str, Any]:
    """Error rates as plain values, for JSON."""
    return {
        "genuine_trials": rates.genuine_trials,
        "impostor_trials": rates.impostor_trials,
        "eer": asdict(rates.equal_error),
        "misses_at_false_accept_rate": {f"{rate:g}": asdict(misses) for rate, misses in rates.misses.items()},
        "rank1": rates.first_rank and asdict(rates.first_rank),
    }


def percent(share: float) -> str:
    """Two decimals, or as many as a small share needs."""
    digits = 1 if share >= 0.1 or share == 0 else 2 if share >= 0.001 else 4
    return f"{share * 100:.{digits}f}%"


def rate_percent(rate: float) -> str:
    """A false-accept rate as a percentage with two significant digits."""
    return f"{np.format_float_positional(rate * 100, 2, fractional=False, trim='-')}%"


def interval(estimate: Estimate) -> str:
    """An estimate's 95% interval as text, in percent."""
    return f"{percent(estimate.low)[:-1]}–{percent(estimate.high)}"


def rate_rows(columns: Sequence[Rates]) -> list[tuple[str, list[Estimate]]]:
    """The figures that are compared side by side, each with its label."""
    rows = [("Equal error rate", [rates.equal_error for rates in columns])]
    for rate in columns[0].misses:
        rows.append((f"Misses at {rate_percent(rate)} false accepts", [rates.misses[rate] for rates in columns]))
    if first_ranks := [rates.first_rank for rates in columns if rates.first_rank]:
        rows.append(("Right person first", first_ranks))
    return rows


def rate_table(titles: Sequence[str], columns: Sequence[Rates], decisions: Sequence[Decisions]) -> list[list[str]]:
    """The main figures, for a terminal."""
    table = [["", *titles]]
    table += [[label, *(f"{percent(e.value)} ({interval(e)})" for e in row)] for label, row in rate_rows(columns)]
    if decisions:
        table.append(["Named", *(f"{d.named:,} of {d.probes:,}" for d in decisions)])
        table.append(["Given a wrong name", *(f"{d.wrong:,} of {d.probes:,}" for d in decisions)])
        table.append(["Strangers named", *(f"{d.strangers_named:,} of {d.strangers:,}" for d in decisions)])
    return table
