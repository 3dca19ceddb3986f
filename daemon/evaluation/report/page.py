"""The evaluation report: one HTML file that loads nothing and runs nothing."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np

from nasion.daemon.evaluation.report import plots
from nasion.daemon.evaluation.report.worst_cases import Case
from nasion.daemon.evaluation.results import MethodResult, doubts_of, interval, percent, rate_percent, rate_rows
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.metrics.rates import RESAMPLES, Estimate

MOST_FAILURES_LISTED = 500
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_DECISIONS = {
    "named": "Named",
    "wrong": "Wrong name",
    "unknown": "Unknown",
    "undecided": "Undecided",
    "no_face": "No face",
}


def render(
    title: str,
    results: Sequence[MethodResult],
    failures: Sequence[tuple[str, str]],
    worst: Mapping[str, Sequence[Case]],
    pictures: Mapping[int, bytes],
    settings: Mapping[str, str],
    false_accept_rate: float,
    scores_file: Path,
) -> str:
    trials, rates = results[0].scored.trials, results[0].rates
    facts = {
        "people": len({scan.person for scan in trials.scans}),
        "scans": len(trials.scans),
        "without a face": len(failures),
        "genuine trials": rates.genuine_trials,
        "impostor trials": rates.impostor_trials,
    }
    download = f'<a href="./{quote(bytes(Path(scores_file.name)))}">{_text(scores_file.name)}</a>'
    sections = [
        _error_rates(results),
        _label_doubts(results),
        _section("Curves", _legend(results), _figures(_curves(results))),
        _decisions(results, false_accept_rate),
        _by_tag(results),
        _section("Scores", f"Every trial is a row of {download}.", _figures(map(_histogram, enumerate(results)))),
        _failures(failures),
        _worst(results[0], worst, pictures),
        _section(
            "Settings", "", _table([], [(_text(name), _text(value)) for name, value in settings.items()], "words")
        ),
    ]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{_text(title)} · nasion evaluation</title>
<style>{Path(__file__).with_name("page.css").read_text("utf-8")}</style></head>
<body><header><p class="kind">nasion evaluation · {datetime.now():%Y-%m-%d %H:%M}</p><h1>{_text(title)}</h1>
<p>{_text(trials.description)}</p>
<dl>{"".join(f"<div><dt>{name}</dt><dd>{count:,}</dd></div>" for name, count in facts.items())}</dl></header>
<main>{"".join(sections)}</main></body></html>
"""


def _error_rates(results: Sequence[MethodResult]) -> str:
    rows = [(label, *map(_estimate, row)) for label, row in rate_rows([result.rates for result in results])]
    note = (
        f"With 95% intervals, from {RESAMPLES} resamplings of the people. A scan without a face counts as a miss. "
        "A false-accept rate is listed only if the impostor trials are enough to measure it."
    )
    return _section("Error rates", note, _table(["", *_methods(results)], rows))


def _label_doubts(results: Sequence[MethodResult]) -> str:
    rows = [
        (_text(" and ".join(d.people)), f"{d.matches:,} of {d.trials:,} trials", "<br>".join(map(_text, d.scans)))
        for d in doubts_of(results)[:MOST_FAILURES_LISTED]
    ]
    note = "These people match each other. If two are one person, or a scan is misfiled, the rates here are too high."
    return _section("Labels to check", note, _table(["People", "Match in", "Best"], rows, "words long")) if rows else ""


def _curves(results: Sequence[MethodResult]) -> list[str]:
    rates = [result.rates for result in results]
    rarest, fewest = 1 / rates[0].impostor_trials, 1 / rates[0].genuine_trials
    curves = [plots.steps(*np.column_stack([(1, each.curve[1, 0]), each.curve])[::-1]) for each in rates]
    most_missed = max(float(each.curve[1, each.curve[0] <= rarest].min()) for each in rates)
    det = plots.plot(
        "DET curves",
        plots.normal_deviates("False accepts, %", rarest, 0.5),
        plots.normal_deviates("Misses, %", fewest, most_missed),
        [
            plots.Line(f"method{number}", accepted, missed, (rates[number].equal_error.value,) * 2)
            for number, (missed, accepted) in enumerate(curves)
        ],
    )
    roc = plots.plot(
        "ROC curves",
        plots.log_shares("False accepts, %", rarest),
        plots.linear("True accepts, %", min(1 - most_missed, 0.95), 1),
        [plots.Line(f"method{number}", accepted, 1 - missed) for number, (missed, accepted) in enumerate(curves)],
    )
    figures = [
        _figure("DET", "lower left is better; dots mark equal error", det),
        _figure("ROC", "upper left is better", roc),
    ]
    found = [each.within_rank[:200] for each in rates if each.within_rank is not None]
    if found and len(found[0]) > 1:
        ranks = np.arange(len(found[0])) + 1.0
        cmc = plots.plot(
            "CMC curves",
            plots.log_ranks("Rank", len(ranks)),
            plots.linear("Probes, %", min(0.95, *(shares[0] for shares in found)), 1),
            [plots.Line(f"method{number}", *plots.steps(ranks, shares)) for number, shares in enumerate(found)],
        )
        figures.append(_figure("CMC", "probes whose person is found by each rank", cmc))
    return figures


def _histogram(numbered: tuple[int, MethodResult]) -> str:
    number, result = numbered
    scores, genuine = result.scored.scores, result.scored.trials.genuine
    kinds = {
        "impostors": scores[~genuine & np.isfinite(scores)],
        f"method{number}": scores[genuine & np.isfinite(scores)],
    }
    if not all(map(len, kinds.values())):
        return ""
    low, high = min(np.quantile(part, 0.05) for part in kinds.values()), scores.max()
    across = plots.linear("Score", float(low), float(high), is_share=False)
    edges = np.linspace(across.ticks[0], across.ticks[-1], 49)
    shares = {style: np.histogram(part, edges)[0] / len(part) for style, part in kinds.items()}
    lines = [
        plots.Line(f"{style} area", np.repeat(edges, 2), np.pad(np.repeat(s, 2), 1)) for style, s in shares.items()
    ]
    up = plots.linear("Trials of that kind, %", 0, max(each.max() for each in shares.values()))
    return _figure(result.method, "two people in grey, one person in colour", plots.plot("Scores", across, up, lines))


def _decisions(results: Sequence[MethodResult], false_accept_rate: float) -> str:
    rows = []
    for method, result in zip(_methods(results), results, strict=True):
        if (made := result.decisions) is None:
            return ""
        counts = {kind: getattr(made, kind) for kind in _DECISIONS}
        bar = "".join(f'<i class="{kind}" style="flex:{count}"></i>' for kind, count in counts.items() if count)
        cells = (f"{count:,}<small>{percent(count / made.probes)}</small>" for count in counts.values())
        strangers = f"{made.strangers_named:,}<small>of {made.strangers:,}</small>"
        rows.append((f'{method}<span class="bar">{bar}</span>', *cells, strangers))
    heading = ["", *(f'<i class="key {kind}"></i>{label}' for kind, label in _DECISIONS.items()), "Strangers named"]
    note = (
        f"What a station with these people would say at a false-accept rate of {rate_percent(false_accept_rate)}. "
        "For the last column, each probe comes again as a stranger, with its own person taken out of the gallery."
    )
    return _section("Decisions", note, _table(heading, rows))


def _by_tag(results: Sequence[MethodResult]) -> str:
    if not results[0].by_tag:
        return ""
    methods, rows = _methods(results), []
    for tag, rates in results[0].by_tag.items():
        each = [result.by_tag[tag] for result in results]
        figures = [*(r.equal_error for r in each), *(r.first_rank for r in each if r.first_rank)]
        rows.append((_text(tag), f"{rates.genuine_trials:,}", *map(_estimate, figures)))
    heading = ["", "Genuine trials", *(f"{method}<small>equal error rate</small>" for method in methods)]
    heading += [f"{method}<small>right person first</small>" for method in methods if results[0].rates.first_rank]
    return _section("By tag", "A trial has the tags of its probe, or of its pair.", _table(heading, rows))


def _failures(failures: Sequence[tuple[str, str]]) -> str:
    if not failures:
        return _section("Failures to detect", "Every scan was read and showed a face.", "")
    rows = [(_text(source), _text(cause)) for source, cause in failures[:MOST_FAILURES_LISTED]]
    note = f"The first {len(rows)} of {len(failures):,}." if len(rows) < len(failures) else ""
    return _section("Failures to detect", note, _table(["Scan", "Cause"], rows, "words long"))


def _worst(result: MethodResult, worst: Mapping[str, Sequence[Case]], pictures: Mapping[int, bytes]) -> str:
    def shown(number: int) -> str:
        scan, data = result.scored.trials.scans[number], base64.b64encode(pictures[number]).decode()
        picture = f'<img alt="" title="{_text(scan.source)}" src="data:image/jpeg;base64,{data}">'
        return f"<div>{picture}<b>{_text(scan.person)}</b><small>{_text(Path(scan.source).name)}</small></div>"

    def card(case: Case) -> str:
        caption = "" if case.score is None else f"<figcaption>score <b>{case.score:.2f}</b></figcaption>"
        return f"<figure>{''.join(map(shown, case.scans))}{caption}</figure>"

    groups = (f'<h3>{title}</h3><div class="cases">{"".join(map(card, cases))}</div>' for title, cases in worst.items())
    note = "The probe is on the left and the enrolled scan on the right. Wrong labels show up here first."
    return _section("Worst cases", note, "".join(groups)) if worst else ""


def _text(text: str) -> str:
    return escape(printable(text))


def _estimate(estimate: Estimate) -> str:
    return f"<b>{percent(estimate.value)}</b><small>{interval(estimate)}</small>"


def _methods(results: Sequence[MethodResult]) -> list[str]:
    return [f'<i class="key method{number}"></i>{result.method}' for number, result in enumerate(results)]


def _legend(results: Sequence[MethodResult]) -> str:
    return "".join(f'<span class="legend">{method}</span>' for method in _methods(results))


def _section(title: str, note: str, body: str) -> str:
    return f"<section><h2>{title}</h2>{f'<p>{note}</p>' if note else ''}{body}</section>"


def _figure(title: str, note: str, svg: str) -> str:
    return f"<figure><figcaption><b>{title}</b> {note}</figcaption>{svg}</figure>"


def _figures(figures: Iterable[str]) -> str:
    return f'<div class="figures">{"".join(figures)}</div>'


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]], style: str = "") -> str:
    """Cells are HTML."""
    head = "".join(f'<th scope="col">{cell}</th>' for cell in heading)
    body = "".join(
        f'<tr><th scope="row">{first}</th>{"".join(f"<td>{cell}</td>" for cell in others)}</tr>'
        for first, *others in rows
    )
    return f'<div class="table {style}"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
