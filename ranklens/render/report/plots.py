"""The geometry of the charts. Users' names stay out of it: the page sets them, so they can wrap."""

import io
from datetime import date, timedelta
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ranklens.render.blocks import Lines, Spans

# Each can be seen on both the light and the dark background.
COLOURS = ["#3b7dd8", "#e0801a", "#2e9e6b", "#d9534f", "#9a6fd0", "#a0785a", "#d86fb5", "#22a7b8"]
_INK, _GREY = "#010101", "#8a919c"  # the ink becomes the page's colour of text
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ranklens",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


class Axis(NamedTuple):
    """The scale that all rows of a `Spans` share."""

    low: float
    high: float
    ticks: list[float]

    def place(self, lift: float) -> str:
        return f"{(lift - self.low) / (self.high - self.low):.2%}"


def axis(chart: Spans) -> Axis:
    ends = [0, *(x for r in chart.rows for x in (r.low, r.lift, r.high, -(r.margin or 0)))]
    room = (max(ends) - min(ends)) * 0.07 or 0.01
    low, high = min(ends) - room, max(ends) + room
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    return Axis(low, high, [round(t, 12) for t in ticks if min(ends) <= t <= max(ends)])


def svg(chart: Lines) -> str:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.4, 2.9), layout="constrained")
        _draw(chart, figure.subplots())
        text, no_metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawn = text.getvalue()
    return drawn[drawn.index("<svg") :].replace(_INK, "currentColor")


def _draw(chart: Lines, axes: Any) -> None:
    axes.axhline(0, color=_GREY, linewidth=1)
    for line, colour in zip(chart.series, COLOURS, strict=False):
        marker = "o" if len(line.x) < 40 else None
        axes.plot(line.x, np.array(line.y, float), color=colour, marker=marker, markersize=3.5)
        if line.band:
            low, high = np.array(line.band, float)
            axes.fill_between(line.x, low, high, color=colour, alpha=0.14, linewidth=0)
    if chart.crosses:
        days, lifts = zip(*chart.crosses, strict=True)
        axes.plot(days, np.array(lifts, float), "x", color=_INK, markersize=7)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    first, last = chart.series[0].x[0], chart.series[0].x[-1]
    if isinstance(first, date):
        days = (last - first).days
        ticks = [first + timedelta(day) for day in range(0, days + 1, days // 4 + 1)]
        axes.set_xticks(ticks, [f"{tick:%b} {tick.day}\n{tick.year}" for tick in ticks])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
