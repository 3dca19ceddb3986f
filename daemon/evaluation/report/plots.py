"""Line plots as inline SVG. The page's style sheet gives them their colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from scipy.special import ndtri

from nasion.pipeline.support.arrays import Flags, Floats

WIDTH, HEIGHT = 480, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 462, 12, 290


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last. Values beyond those are drawn at the ends."""

    title: str
    ticks: Sequence[float]
    stretch: Callable[[Floats], Floats] = np.asarray
    is_share: bool = True

    def place(self, values: Floats | Sequence[float], start: float, end: float) -> Floats:
        low, high = self.stretch(np.array([self.ticks[0], self.ticks[-1]], float))
        stretched = self.stretch(np.clip(np.asarray(values, float), self.ticks[0], self.ticks[-1]))
        return start + (stretched - low) / (high - low) * (end - start)

    def reaches(self, values: Floats) -> Flags:
        """False for a line's points that lie, like both their neighbours, beyond one end."""
        side = np.pad(np.sign(values - np.clip(values, self.ticks[0], self.ticks[-1])), 1, "edge")
        return (side[1:-1] == 0) | (side[:-2] != side[1:-1]) | (side[2:] != side[1:-1])

    def label(self, tick: float) -> str:
        return np.format_float_positional(round(tick * 100 if self.is_share else tick, 8), trim="-")


@dataclass(frozen=True)
class Line:
    """`style` is a class of the style sheet. `dot` marks one point."""

    style: str
    x: Floats
    y: Floats
    dot: tuple[float, float] | None = None


def log_shares(title: str, smallest: float) -> Axis:
    first = min(int(np.floor(np.log10(smallest))), -1)
    return Axis(title, [10.0**power for power in range(first, 1)], np.log10)


def normal_deviates(title: str, smallest: float, largest: float) -> Axis:
    """The axis of a DET plot, on which normally distributed scores give straight lines."""
    ticks = [1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95]
    first = max([0, *(number for number, tick in enumerate(ticks) if tick <= min(smallest, 0.01))])
    last = min([len(ticks) - 1, *(number for number, tick in enumerate(ticks) if tick >= max(largest, 0.5))])
    return Axis(title, ticks[first : last + 1], ndtri)


def linear(title: str, low: float, high: float, is_share: bool = True) -> Axis:
    """About five round ticks that cover the range."""
    span = (high - low) or 1.0
    power = 10 ** np.floor(np.log10(span / 6))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if span / (power * factor) <= 6)
    first, last = int(np.floor(low / step + 1e-9)), int(np.ceil(high / step - 1e-9))
    return Axis(title, [step * number for number in range(first, max(last, first + 1) + 1)], is_share=is_share)


def log_ranks(title: str, last: int) -> Axis:
    ticks = [rank for rank in (1, 2, 5, 10, 20, 50, 100) if rank * 1.25 < last]
    return Axis(title, [*ticks, last], np.log10, is_share=False)


def plot(name: str, x: Axis, y: Axis, lines: Sequence[Line]) -> str:
    parts = []
    for tick, at in zip(x.ticks, x.place(x.ticks, _LEFT, _RIGHT), strict=True):
        parts.append(f'<path class="grid" d="M{at:.1f} {_TOP}V{_BOTTOM}"/>')
        parts.append(f'<text x="{at:.1f}" y="{_BOTTOM + 19}" text-anchor="middle">{x.label(tick)}</text>')
    for tick, at in zip(y.ticks, y.place(y.ticks, _BOTTOM, _TOP), strict=True):
        parts.append(f'<path class="grid" d="M{_LEFT} {at:.1f}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{at + 4:.1f}" text-anchor="end">{y.label(tick)}</text>')
    for line in lines:
        shown = x.reaches(line.x)
        points = zip(x.place(line.x[shown], _LEFT, _RIGHT), y.place(line.y[shown], _BOTTOM, _TOP), strict=True)
        parts.append(f'<polyline class="{line.style}" points="{" ".join(f"{a:.1f},{b:.1f}" for a, b in points)}"/>')
        if line.dot:
            (across,), (up,) = x.place(line.dot[:1], _LEFT, _RIGHT), y.place(line.dot[1:], _BOTTOM, _TOP)
            parts.append(f'<circle class="{line.style}" cx="{across:.1f}" cy="{up:.1f}" r="4.5"/>')
    middle = f"translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    parts.append(f'<text class="axis" x="{(_LEFT + _RIGHT) / 2}" y="{HEIGHT - 7}">{escape(x.title)}</text>')
    parts.append(f'<text class="axis" transform="{middle}">{escape(y.title)}</text>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(name)}">{"".join(parts)}</svg>'


def steps(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A line that goes across and then up or down, as counted rates do."""
    return np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1]
