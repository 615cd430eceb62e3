"""Charts of result rows, as SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ranklens.render.blocks import printable
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Result
from ranklens.results.propensities import PropensityResult

_STYLE: Any = {
    "text.parse_math": False,  # a label such as $x$ is text
    "svg.fonttype": "none",
    "svg.hashsalt": "ranklens",
    "font.size": 10,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a919c",
    "axes.formatter.useoffset": False,
}
_BLUE, _GREY, _RED = "#2457a6", "#8a919c", "#b3261e"
_VERDICT_COLOURS = {
    "better": "#17743a",
    "no_worse": "#17743a",
    "worse": _RED,
    "inconclusive": "#9a6700",
}
MOST_ROWS = 40
_MOST_LINES = 8


def svg(draw: Callable[[Any], None]) -> str:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that only the browser's fonts need to have
        figure = Figure(figsize=(5.6, 2.9), layout="constrained")
        draw(figure.subplots())
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _label(text: str, most: int = 26) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= most else text[: most - 1] + "…"


def _numbers(values: Sequence[float | None]) -> list[float]:
    return [float("nan") if value is None else value for value in values]


def _legend(axes: Any, lines: list[Any], names: list[str]) -> None:
    if len(lines) > 1:  # matplotlib hides a label that starts with an underscore
        labels = [" " + _label(name, 30) for name in names]
        axes.figure.legend(
            lines,
            labels,
            loc="outside upper center",
            ncols=3 if max(map(len, labels)) < 19 else 2,
            frameon=False,
        )


def intervals(rows: Sequence[Comparison], names: list[str], axes: Any) -> None:
    axes.figure.set_figheight(1.0 + 0.32 * len(rows))
    axes.axvline(0, color=_GREY, linewidth=1)
    for number, row in enumerate(rows):
        colour = _VERDICT_COLOURS.get(row.verdict or "", _BLUE)
        axes.plot(_numbers([row.ci_low, row.ci_high]), [number, number], color=colour, linewidth=3)
        axes.plot(_numbers([row.difference]), [number], "o", color=colour, markersize=7)
        if row.margin:
            axes.plot(
                [-row.margin] * 2, [number - 0.5, number + 0.5], "--", color=_RED, linewidth=1.2
            )
    axes.set_yticks(range(len(rows)), list(map(_label, names)))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(f"difference in {rows[0].metric} ({rows[0].estimator})")


def trend(
    days: list[str], series: dict[str, list[tuple[float | None, ...]]], measure: str, axes: Any
) -> None:
    """Each series holds a value and its bounds per day."""
    lines = []
    for points in list(series.values())[:_MOST_LINES]:
        value, low, high = map(_numbers, zip(*points, strict=True))
        lines += axes.plot(value, marker="o" if len(days) < 40 else None, markersize=4)
        axes.fill_between(
            range(len(days)), low, high, alpha=0.15, color=lines[-1].get_color(), linewidth=0
        )
    ticks = range(0, len(days), -(-len(days) // 4))
    axes.set_xticks(ticks, [_label(days[tick], 12) for tick in ticks])
    axes.axhline(0, color=_GREY, linewidth=1)
    axes.set_ylabel(measure)
    _legend(axes, lines, list(series)[:_MOST_LINES])


def sensitivity(result: Result, axes: Any) -> None:
    shown = result.sensitivity[:_MOST_LINES]
    axes.axvspan(0.8, 1.2, color=_GREY, alpha=0.15, linewidth=0)
    axes.axhline(0, color=_GREY, linewidth=1)
    lines = [axes.plot(found.powers, found.differences)[0] for found in shown]
    axes.set_xticks([0, 0.5, 1, 1.5, 2], ["0\nraw clicks", "0.5", "1\nas given", "1.5", "2"])
    axes.set_xlabel("strength of position bias")
    axes.set_ylabel(f"difference in {shown[0].metric}")
    _legend(axes, lines, [found.ranker for found in shown])


def measured_curves(result: PropensityResult, axes: Any) -> None:
    lines, names = [], []
    for name, group in groupby(result.propensities, lambda point: segment_text(point.segment)):
        points = list(group)
        positions = [point.position for point in points]
        lines += axes.plot(
            positions, [point.propensity for point in points], marker="o", markersize=3
        )
        bounds = [point.ci_low for point in points], [point.ci_high for point in points]
        axes.fill_between(positions, *bounds, alpha=0.15, color=lines[-1].get_color(), linewidth=0)
        names.append(name)
        if len(lines) == _MOST_LINES:
            break
    _by_position(axes, "chance of going on" if not result.etas else "chance of being looked at")
    _legend(axes, lines, names)


def given_curve(result: Result, axes: Any) -> None:
    positions = [stats.position for stats in result.positions]
    series = {
        "propensity": "propensity",
        "reward rate": "reward_rate",
        "corrected rate": "corrected_rate",
    }
    marker = "o" if len(positions) < 60 else None
    lines = [
        axes.plot(
            positions,
            [getattr(stats, name) for stats in result.positions],
            marker=marker,
            markersize=3,
        )[0]
        for name in series.values()
    ]
    _by_position(axes, "")
    _legend(axes, lines, list(series))


def _by_position(axes: Any, measure: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="position", ylabel=measure, ylim=(0, None))


def weights(result: Result, axes: Any) -> None:
    assert result.weights
    bins, lines = result.weights.histogram, []
    for offset, shares in (
        (-0.2, [b.row_share for b in bins]),
        (0.2, [b.mass_share for b in bins]),
    ):
        lines.append(axes.bar([number + offset for number in range(len(bins))], shares, 0.4))
    ticks = range(0, len(bins), -(-len(bins) // 7))
    axes.set_xticks(ticks, [f"≤{bins[tick].up_to:g}" for tick in ticks])
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_xlabel("weight")
    _legend(axes, lines, ["of rewarded rows", "of all weight"])


def clipping(result: Result, axes: Any) -> None:
    steps = result.clip_ladder
    rankers = list(steps[0].changes)[:_MOST_LINES]
    lines = [
        axes.plot(_numbers([step.changes[name] for step in steps]), marker="o", markersize=4)[0]
        for name in rankers
    ]
    labels = [f"{f'{step.clip:g}' if step.clip else 'none'}\n{step.ess:,.0f}" for step in steps]
    axes.set_xticks(range(len(steps)), labels, fontsize=9)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="clip, and the ESS that it gives", ylabel="change in value")
    _legend(axes, lines, rankers)
