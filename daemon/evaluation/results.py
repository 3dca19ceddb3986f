"""An evaluation's findings, and their forms as JSON and CSV."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nasion.daemon.batch.job import Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import with_progress
from nasion.pipeline.gallery.names import spreadsheet_text
from nasion.pipeline.metrics.label_doubts import LabelDoubt, label_doubts
from nasion.pipeline.metrics.rates import Estimate, Rates, measure
from nasion.pipeline.metrics.scoring import Decisions, Scored, decide, score
from nasion.pipeline.metrics.trials import Trials
from nasion.pipeline.verification.method import Verifier

MOST_TAGS = 60
_ROWS_PER_WRITE = 100_000


@dataclass(frozen=True)
class MethodResult:
    """`decisions` are made for a search, not for pairs."""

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
            "label_doubts": self.label_doubts,
            "tags": {tag: rates_summary(rates) for tag, rates in self.by_tag.items()},
        }


def rates_summary(rates: Rates) -> dict[str, Any]:
    return {
        "genuine_trials": rates.genuine_trials,
        "impostor_trials": rates.impostor_trials,
        "eer": asdict(rates.equal_error),
        "misses_at_false_accept_rate": {f"{rate:g}": asdict(misses) for rate, misses in rates.misses.items()},
        "rank1": rates.first_rank and asdict(rates.first_rank),
    }


def judge(
    method: str,
    verifier: Verifier,
    trials: Trials,
    outcomes: Sequence[FileResult[Found]],
    false_accept_rate: float,
    threads: int,
) -> MethodResult:
    """Each scan counts with its best face."""
    faces = [outcome.value.faces[0] if outcome.value and outcome.value.faces else None for outcome in outcomes]
    scored = score(
        trials, verifier, [face.templates[method] if face else None for face in faces], with_progress, threads
    )
    rates = measure(scored)
    assert rates is not None
    tags = sorted({tag for tags in trials.tags for tag in tags})[:MOST_TAGS]
    measured = ((tag, measure(scored, trials.with_tag(tag))) for tag in with_progress(tags, len(tags), "Tags"))
    qualities = [face.report.quality.score if face else 0.0 for face in faces]
    decisions = decide(scored, qualities, false_accept_rate) if trials.is_search else None
    by_tag = {tag: found for tag, found in measured if found}
    return MethodResult(method, scored, rates, by_tag, decisions, label_doubts(scored, false_accept_rate))


def doubts_of(results: Sequence[MethodResult]) -> list[LabelDoubt]:
    """Each pair of people once, as the first method to doubt them saw it."""
    doubts: dict[tuple[str, str], LabelDoubt] = {}
    for result in results:
        for doubt in result.label_doubts:
            doubts.setdefault(doubt.people, doubt)
    return list(doubts.values())


def failures(outcomes: Sequence[FileResult[Found]]) -> list[tuple[str, str]]:
    """Each scan that gave no face, and why."""
    return [(o.source, o.error or "no face was found") for o in outcomes if not (o.value and o.value.faces)]


def write_scores(file: Path, trials: Trials, results: Sequence[MethodResult]) -> None:
    """A row a trial and a column a method. A score is empty where either side has no face."""
    scans = [(spreadsheet_text(scan.source), spreadsheet_text(scan.person)) for scan in trials.scans]
    enrolled = [(";".join(scans[n][0] for n in numbers), scans[numbers[0]][1]) for numbers in trials.references]
    tags = [spreadsheet_text(";".join(tags)) for tags in trials.tags]
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        heading = "probe", "probe_person", "enrolled", "enrolled_person", "tags", "same"
        writer.writerow([*heading, *(result.method for result in results)])
        for start in range(0, len(trials.probe), _ROWS_PER_WRITE):
            part = np.s_[start : start + _ROWS_PER_WRITE]
            labels = (a[part].tolist() for a in (trials.probe, trials.reference, trials.tagged, trials.genuine))
            scores = (["" if s == -np.inf else f"{s:.6g}" for s in r.scored.scores[part].tolist()] for r in results)
            writer.writerows(
                (*scans[probe], *enrolled[reference], tags[tagged], int(same), *scored)
                for probe, reference, tagged, same, *scored in zip(*labels, *scores, strict=True)
            )


def percent(share: float) -> str:
    """Two decimals, or as many as a small share needs."""
    digits = 1 if share >= 0.1 or share == 0 else 2 if share >= 0.001 else 4
    return f"{share * 100:.{digits}f}%"


def rate_percent(rate: float) -> str:
    return f"{np.format_float_positional(rate * 100, 2, fractional=False, trim='-')}%"


def interval(estimate: Estimate) -> str:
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
