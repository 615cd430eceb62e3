"""What the sums by weight give without a second pass: other clips, and other powers."""

import math
from itertools import pairwise

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.analysis import Analysis
from ranklens.inference.estimator_stats import EstimatorStats
from ranklens.options import LOGGED
from ranklens.results.diagnosis import ClipStep, PositionStats, WeightBin, Weights
from ranklens.results.estimates import Sensitivity
from ranklens.summary.keys import gain
from ranklens.summary.summary import Summary
from ranklens.summary.table import Table

_POWERS = np.arange(201) / 100
_MOST_CLIPS = 7


def _cells(summary: Summary) -> tuple[Table, Array]:
    """The table, and the weight of each of its rows."""
    cells = summary.table("cells")
    return cells, cells["weight"] / cells["rows"]


def _has_cells(analysis: Analysis) -> bool:
    rewarded = analysis.shared.traffic("rewarded_rows")[0]
    return bool(rewarded) and not analysis.summary.settings.of_policies


def _values(analysis: Analysis, ranker: str, factors: Array) -> Array:
    """The ranker's `ips` value, with the weights of the cells multiplied by each row of factors.

    The cells hold only the rewarded rows under one curve. What trust bias, or a candidate's own
    curve, adds to its value is kept as it is.
    """
    cells, metric = analysis.summary.table("cells"), analysis.metrics[0]
    gains = cells[gain(LOGGED, metric)] + (0 if ranker == LOGGED else cells[gain(ranker, metric)])
    value = EstimatorStats(analysis.shared).estimate(ranker, metric, analysis.confidence).value[0]
    return np.asarray(value + (factors - 1) @ gains / analysis.shared.traffic("impressions")[0])


def gaps_under_powers(analysis: Analysis, ranker: str, powers: Array) -> Array:
    """Its `ips` difference from the baseline, with the propensities raised to each power."""
    factors = _cells(analysis.summary)[1] ** (powers[:, None] - 1)
    own, theirs = (_values(analysis, name, factors) for name in (ranker, analysis.options.baseline))
    return np.where(abs(own - theirs) > 1e-13 * abs(theirs), own - theirs, 0)


def sensitivity(analysis: Analysis) -> list[Sensitivity]:
    if not _has_cells(analysis):
        return []
    estimator, sizes = "ips", np.ones(len(_POWERS))
    if analysis.estimators[0] == "snips":
        cells, weights = _cells(analysis.summary)
        total = weights ** (_POWERS[:, None] - 1) @ cells["reward"]
        estimator, sizes = "snips", total / analysis.shared.traffic("impressions")[0]
    found = []
    for ranker in analysis.challengers:
        gaps = gaps_under_powers(analysis, ranker, _POWERS) / sizes
        flips = [
            round(float(_POWERS[a] + (_POWERS[b] - _POWERS[a]) * gaps[a] / (gaps[a] - gaps[b])), 3)
            for a, b in pairwise(np.flatnonzero(gaps))
            if gaps[a] * gaps[b] < 0
        ]
        which = (ranker, analysis.options.baseline, analysis.metrics[0], estimator)
        found.append(Sensitivity(*which, _POWERS[::10].tolist(), gaps[::10].tolist(), flips))
    return found


def weight_stats(analysis: Analysis) -> Weights:
    summary, stats = analysis.summary, analysis.stats(estimator="ips")
    clip, count = summary.settings.clip, round(analysis.shared.traffic("rewarded_rows")[0])
    ess = min(float(stats.ess(ranker)[0]) for ranker in analysis.rankers)
    if not _has_cells(analysis):
        return Weights(count, ess, max=None, p99=None, top_share=None)
    cells, weights = _cells(summary)
    order = np.argsort(weights)
    weights, rows = np.minimum(weights[order], clip or math.inf), cells["rows"][order]
    reached, rank = rows.cumsum(), 0.99 * (count - 1)
    below, above = weights[np.searchsorted(reached, [math.floor(rank), math.ceil(rank)], "right")]
    in_top = np.clip(reached - (count - math.ceil(count / 100)), 0, rows)
    return Weights(
        count=count,
        ess=ess,
        max=min(summary.table("largest").total("weight"), clip or math.inf),
        p99=float(below + (above - below) * (rank % 1)),
        top_share=float(in_top @ weights / (rows @ weights)),
        histogram=_histogram(weights, rows),
    )


def _histogram(weights: Array, rows: Array) -> list[WeightBin]:
    doublings = np.ceil(np.log2(weights) - 1e-9).astype(np.int64)
    shares = (np.bincount(doublings, each / each.sum()).tolist() for each in (rows, rows * weights))
    return [WeightBin(2.0**power, *pair) for power, pair in enumerate(zip(*shares, strict=True))]


def clip_ladder(analysis: Analysis) -> list[ClipStep]:
    if not _has_cells(analysis):
        return []
    cells, weights = _cells(analysis.summary)
    round_numbers = [digit * 10.0**power for power in range(12) for digit in (1, 2, 5)]
    below = [clip for clip in round_numbers if clip * (1 + 1e-9) < weights.max()][::-1]
    clips = [None, *below[:: math.ceil(len(below) / _MOST_CLIPS) or 1]]
    kept = np.array([np.minimum(weights, clip or math.inf) for clip in clips])
    values = {r: _values(analysis, r, kept / weights).tolist() for r in analysis.rankers}
    return [
        ClipStep(
            clip=clip,
            n_clipped=int(cells["rows"][weights > kept[step] * (1 + 1e-12)].sum()),
            ess=float((cells["rows"] @ kept[step]) ** 2 / (cells["rows"] @ kept[step] ** 2)),
            values={r: own[step] for r, own in values.items()},
            changes={
                r: own[step] / own[0] - 1 if own[0] > 1e-12 else None for r, own in values.items()
            },
        )
        for step, clip in enumerate(clips)
    ]


def position_stats(summary: Summary) -> list[PositionStats]:
    table = summary.table("positions")
    rates = [
        (table[name] / table["rows"]).tolist() for name in ("reward", "propensity", "corrected")
    ]
    return [
        PositionStats(position, round(rows), reward, propensity, corrected)
        for position, rows, reward, propensity, corrected in zip(
            table.own_keys.tolist(), table["rows"].tolist(), *rates, strict=True
        )
    ]
