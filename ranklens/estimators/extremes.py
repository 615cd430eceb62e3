"""The most that one reward could favour one ranker over another, on any shown row."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.ragged import true_rows
from ranklens.estimators.click_models import Propensities
from ranklens.estimators.terms import clipped_at
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.summary.segments import Units
from ranklens.summary.table import Column, Table

Pair = tuple[str, str]


def pairs_to_watch(candidates: Sequence[str], baseline: str | None) -> list[Pair]:
    """Without a baseline, as for a summary that will be saved, any ranker may become one."""
    among = [pair for pair in combinations(candidates, 2) if baseline is None or baseline in pair]
    return [(name, LOGGED) for name in candidates] + among


class Extremes:
    """Running maxima of (λ − λ′) · w per segment, for both orders of each pair."""

    def __init__(self, pairs: list[Pair], metrics: Sequence[str], clip: float | None) -> None:
        self.pairs, self.metrics, self.clip = pairs, metrics, clip
        self._maxima: dict[Column, Array] = {
            (ahead, behind, metric): np.zeros(0)
            for pair in pairs
            for ahead, behind in (pair, pair[::-1])
            for metric in metrics
        }

    def _contests(
        self, pairs: Iterable[Pair], segments: int
    ) -> Iterable[tuple[str, str, int, Array]]:
        for pair in pairs:
            for ahead, behind in (pair, pair[::-1]):
                for number, metric in enumerate(self.metrics):
                    maxima = self._maxima[ahead, behind, metric]
                    if len(maxima) < segments:
                        maxima = np.append(maxima, np.zeros(segments - len(maxima)))
                        self._maxima[ahead, behind, metric] = maxima
                    yield ahead, behind, number, maxima

    def meet(
        self,
        discounts: Mapping[str, Sequence[Array]],
        weights: Array,
        units: Units,
        pairs: list[Pair] | None = None,
    ) -> None:
        weights = clipped_at(weights, self.clip)
        for ahead, behind, metric, maxima in self._contests(
            pairs or self.pairs, units.segment_count
        ):
            units.raise_to(maxima, (discounts[ahead][metric] - discounts[behind][metric]) * weights)

    def search(
        self,
        orders: Mapping[str, Ranking],
        looks: Propensities,
        units: Units,
        known: tuple[Mapping[str, Sequence[Array]], Array, Units],
    ) -> None:
        """Place only the rows that could beat a maximum. Soon there are few or none.

        `known` are rows that already have their discounts, and cost little to try first. A sample
        goes next, so that even the first batch is not placed whole.
        """
        ceiling = clipped_at(looks.ceiling(), self.clip)
        present = np.flatnonzero(units.total())
        bounds = {name: [order.bounds(d) for d in order.metrics] for name, order in orders.items()}
        among = [pair for pair in self.pairs if LOGGED not in pair]
        for pairs in (*([pair] for pair in self.pairs if LOGGED in pair), among):
            for step in ("known", "sample", "all"):
                needed = self._weights_needed(pairs, bounds, len(ceiling), units.segment_count)
                positions = np.append(ceiling > needed[present].min(axis=0), False)
                positions[0] = False
                if not positions.any():
                    break
                if step == "known":
                    self.meet(*known, pairs)
                    continue
                names = {name for pair in pairs for name in pair}
                rows = _rows_at(positions, [orders[n] for n in names - {LOGGED}], step == "sample")
                weights, of_rows = looks.weights(rows), units.take(rows.impression_index)
                may_beat_max = weights > needed.take(
                    of_rows.segments * len(ceiling) + rows.position
                )
                if not may_beat_max.all():
                    chosen = true_rows(may_beat_max)
                    rows, of_rows = rows.subset(chosen), of_rows.take(chosen)
                    weights = weights.take(chosen)
                if len(rows):
                    discounts = {name: orders[name].discounts(rows) for name in names}
                    self.meet(discounts, weights, of_rows, pairs)

    def _weights_needed(
        self,
        pairs: list[Pair],
        bounds: Mapping[str, Sequence[tuple[Array | float, Array | float]]],
        positions: int,
        segments: int,
    ) -> Array:
        """For each segment and position, the weight above which a row could beat a maximum."""
        needed = np.full((segments, positions), np.inf)
        for ahead, behind, metric, maxima in self._contests(pairs, segments):
            gap = np.maximum(bounds[ahead][metric][1] - bounds[behind][metric][0], 1e-200)
            np.minimum(needed, (maxima[:, None] * (1 + 1e-12) + 1e-50) / gap, out=needed)
        return needed

    def table(self) -> Table:
        return Table.per_segment("max", self._maxima)


def _rows_at(positions: Array, candidates: list[Ranking], sample: bool) -> Selection:
    """The rows at the marked positions. If those are many, only the ones that a candidate moves."""
    batch = candidates[0].batch
    wanted = positions.take(
        batch.position[: len(batch.position) // 16 if sample else None], mode="clip"
    )
    if np.count_nonzero(wanted) > len(batch.position) // 8:
        moved = [order.moved for order in candidates if order.moved is not None]
        if len(moved) == len(candidates):
            wanted &= np.logical_or.reduce(moved)
    return Selection(batch, true_rows(wanted))
