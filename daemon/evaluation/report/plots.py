"""The report's plots, as inline SVG."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator
from scipy.special import ndtr, ndtri

from nasion.daemon.evaluation.results import MethodResult
from nasion.pipeline.metrics.rates import Rates

# One for each method in turn. They can be read on the light page and on the dark one.
COLOURS = ("#3b7fe8", "#e0821e", "#1fa578", "#a66be0", "#d6558c")
_GREY = "#8d97a6"
_DET_TICKS = (1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
_MOST_RANKS = 200
_PERCENT = FuncFormatter(lambda share, _: np.format_float_positional(round(share * 100, 8), trim="-"))
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nasion",
    "font.family": "sans-serif",
    "axes.grid": True,
    "axes.edgecolor": "none",
    "grid.color": _GREY,
    "grid.alpha": 0.3,
    "xtick.bottom": False,
    "ytick.left": False,
    "lines.linewidth": 2,
}


class Plot(NamedTuple):
    """One of the report's plots as SVG text, with its title and the note that explains it."""

    title: str
    note: str
    svg: str


def colour_of(number: int) -> str:
    """The colour of the method with this number, which is the same throughout the report."""
    return COLOURS[number % len(COLOURS)]


@rc_context(_STYLE)
def curves(rates: Sequence[Rates]) -> list[Plot]:
    """The DET and ROC curves of all methods, and for a search their CMC curves."""
    rarest = 1 / rates[0].impostor_trials
    most_missed = max(float(each.curve[1, each.curve[0] <= rarest].min()) for each in rates)
    det = _axes("False accepts, %", "Misses, %")
    roc = _axes("False accepts, %", "True accepts, %")
    across = _det_ticks(rarest, 0.5)
    up = _det_ticks(1 / rates[0].genuine_trials, most_missed)
    # On these scales, normally distributed scores give straight lines.
    det.set_xscale("function", functions=(ndtri, ndtr))
    det.set_yscale("function", functions=(ndtri, ndtr))
    det.set(xlim=(across[0], across[-1]), ylim=(up[0], up[-1]), xticks=across, yticks=up)
    roc.set(xscale="log", xlim=(min(rarest, 0.1), 1), ylim=(min(1 - most_missed, 0.95), 1))
    for number, each in enumerate(rates):
        accepted, missed = np.column_stack([(1, each.curve[1, 0]), each.curve])
        style: dict[str, Any] = {"color": colour_of(number), "drawstyle": "steps-pre", "clip_on": False}
        det.plot(accepted.clip(across[0], across[-1]), missed.clip(up[0], up[-1]), **style)
        equal = each.equal_error.value
        det.plot(np.clip(equal, across[0], across[-1]), np.clip(equal, up[0], up[-1]), "o", **style)
        roc.plot(accepted.clip(*roc.get_xlim()), (1 - missed).clip(*roc.get_ylim()), **style)
    plots = [
        Plot("DET", "lower left is better; dots mark equal error", _svg(det, percent_across=True)),
        Plot("ROC", "upper left is better", _svg(roc, percent_across=True)),
    ]
    found = [each.within_rank[:_MOST_RANKS] for each in rates if each.within_rank is not None]
    if found and len(found[0]) > 1:
        cmc = _axes("Rank", "Probes, %")
        last = len(found[0])
        ticks = [*(rank for rank in (1, 2, 5, 10, 20, 50, 100) if rank * 1.25 < last), last]
        cmc.set(xscale="log", xlim=(1, last), ylim=(min(0.95, *(shares[0] for shares in found)), 1))
        cmc.set_xticks(ticks, map(str, ticks))
        for number, shares in enumerate(found):
            cmc.step(np.arange(last) + 1, shares, where="post", color=colour_of(number), clip_on=False)
        plots.append(Plot("CMC", "probes whose person is found by each rank", _svg(cmc)))
    return plots


@rc_context(_STYLE)
def histograms(results: Sequence[MethodResult]) -> list[Plot]:
    """Each method's scores, for trials of two people and of one."""
    plots = []
    for number, result in enumerate(results):
        scores = result.scored.scores
        genuine = result.scored.trials.genuine
        kinds = {
            _GREY: scores[~genuine & np.isfinite(scores)],
            colour_of(number): scores[genuine & np.isfinite(scores)],
        }
        if not all(map(len, kinds.values())):
            continue
        axes = _axes("Score", "Trials of that kind, %")
        lowest = float(min(np.quantile(part, 0.05) for part in kinds.values()))
        edges = np.histogram_bin_edges([lowest, scores.max()], 48)
        for colour, part in kinds.items():
            axes.stairs(np.histogram(part, edges)[0] / len(part), edges, fill=True, color=colour, alpha=0.6)
        plots.append(Plot(result.method, "two people in grey, one person in colour", _svg(axes)))
    return plots


def _det_ticks(smallest: float, largest: float) -> list[float]:
    first = max((tick for tick in _DET_TICKS if tick <= min(smallest, 0.01)), default=_DET_TICKS[0])
    last = min((tick for tick in _DET_TICKS if tick >= max(largest, 0.5)), default=_DET_TICKS[-1])
    return [tick for tick in _DET_TICKS if first <= tick <= last]


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.6, 3.3)).add_axes((0.14, 0.15, 0.82, 0.82))
    axes.set(xlabel=across, ylabel=up)
    return axes


def _svg(axes: Axes, percent_across: bool = False) -> str:
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.xaxis.set_minor_locator(NullLocator())
    if percent_across:
        axes.xaxis.set_major_formatter(_PERCENT)
    text = io.StringIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(
        text, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    svg = text.getvalue()
    return svg[svg.index("<svg") :]
