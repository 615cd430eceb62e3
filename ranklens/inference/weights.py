"""What the sums by weight give without a second pass: other clips, and other powers."""

import math
from itertools import pairwise

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.estimator_stats import EstimatorStats
from ranklens.inference.rows import View
from ranklens.options import LOGGED
from ranklens.results.diagnosis import ClipStep, PositionStats, WeightBin, Weights
from ranklens.results.estimates import Sensitivity
from ranklens.summary.summary import Summary
from ranklens.summary.table import Table

_POWERS = np.arange(201) / 100
_MOST_CLIPS = 7


def _cells(summary: Summary) -> tuple[Table, Array]:
    """The table, and the weight of each of its rows."""
    cells = summary.table("cells")
    return cells, cells["weight"] / cells["rows"]


def _gain_over_logged(cells: Table, ranker: str, metric: str) -> Array:
    return cells["gain", ranker, metric] * (ranker != LOGGED)


def sensitivity(view: View) -> list[Sensitivity]:
    if view.summary.settings.of_policies or not view.evidence[0].traffic.total("rewarded_rows"):
        return []
    (cells, weights), metric = _cells(view.summary), view.metrics[0]
    estimator = "snips" if view.estimators[0] == "snips" else "ips"
    scales = weights ** (_POWERS[:, None] - 1)
    size = scales @ cells["reward"] if estimator == "snips" else view.evidence[0].impressions
    found = []
    for ranker in view.challengers:
        gains = _gain_over_logged(cells, ranker, metric) - _gain_over_logged(
            cells, view.baseline, metric
        )
        curve = scales @ gains / size
        signed = np.flatnonzero(np.abs(curve) > 1e-12 * np.abs(curve).max())
        flips = [
            round(
                float(_POWERS[a] + (_POWERS[b] - _POWERS[a]) * curve[a] / (curve[a] - curve[b])), 3
            )
            for a, b in pairwise(signed)
            if (curve[a] > 0) != (curve[b] > 0)
        ]
        found.append(
            Sensitivity(
                ranker,
                view.baseline,
                metric,
                estimator,
                _POWERS[::10].tolist(),
                curve[::10].tolist(),
                flips,
            )
        )
    return found


def weight_stats(summary: Summary) -> Weights:
    clip = summary.settings.clip
    evidence = EstimatorStats(summary, "ips", clip is not None)
    count = round(evidence.traffic.total("rewarded_rows"))
    if summary.settings.of_policies or not count:
        return Weights(
            count, min(map(evidence.ess, [LOGGED, *summary.settings.rankers])), None, None, None
        )
    cells, weights = _cells(summary)
    order = np.argsort(weights)
    weights, rows = np.minimum(weights[order], clip or math.inf), cells["rows"][order]
    reached, rank = rows.cumsum(), 0.99 * (count - 1)
    below, above = weights[np.searchsorted(reached, [math.floor(rank), math.ceil(rank)], "right")]
    in_top = np.clip(reached - (count - math.ceil(count / 100)), 0, rows)
    return Weights(
        count,
        evidence.ess(LOGGED),
        min(summary.table("largest").total("weight"), clip or math.inf),
        float(below + (above - below) * (rank % 1)),
        float(in_top @ weights / (rows @ weights)),
        _histogram(weights, rows),
    )


def _histogram(weights: Array, rows: Array) -> list[WeightBin]:
    doublings = np.ceil(np.log2(weights) - 1e-9).astype(np.int64)
    shares = (np.bincount(doublings, each / each.sum()).tolist() for each in (rows, rows * weights))
    return [WeightBin(2.0**power, *pair) for power, pair in enumerate(zip(*shares, strict=True))]


def clip_ladder(view: View) -> list[ClipStep]:
    summary, metric = view.summary, view.metrics[0]
    if summary.settings.of_policies or not view.evidence[0].traffic.total("rewarded_rows"):
        return []
    cells, weights = _cells(summary)
    round_numbers = [digit * 10.0**power for power in range(12) for digit in (1, 2, 5)]
    clips = [clip for clip in round_numbers if clip * (1 + 1e-9) < weights.max()][::-1]
    steps: list[ClipStep] = []
    for clip in (None, *clips[:: -(-len(clips) // _MOST_CLIPS) or 1]):
        kept = np.minimum(weights, clip or math.inf)
        gains = {
            r: cells["gain", LOGGED, metric] + _gain_over_logged(cells, r, metric)
            for r in view.rankers
        }
        values = {
            r: float(gain @ (kept / weights)) / view.evidence[0].impressions
            for r, gain in gains.items()
        }
        whole = steps[0].values if steps else values
        changes = {
            r: value / whole[r] - 1 if whole[r] > 1e-12 else None for r, value in values.items()
        }
        ess = float((cells["rows"] @ kept) ** 2 / (cells["rows"] @ kept**2))
        steps.append(
            ClipStep(
                clip, int(cells["rows"][weights > kept * (1 + 1e-12)].sum()), ess, values, changes
            )
        )
    return steps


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
