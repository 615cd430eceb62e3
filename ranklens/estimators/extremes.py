"""The most that one reward could favour one ranker over another, on any shown row."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.click_models import Looks
from ranklens.estimators.segments import Units
from ranklens.estimators.terms import clipped_at
from ranklens.options import LOGGED
from ranklens.rankers.orders import Order
from ranklens.rankers.selection import Selection
from ranklens.stats.table import Column, Table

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
        orders: Mapping[str, Order],
        looks: Looks,
        units: Units,
        known: tuple[Mapping[str, Sequence[Array]], Array, Units],
    ) -> None:
        """Place only the rows that could beat a maximum. Soon there are few or none.

        `known` are rows that already have their discounts, and cost little to try first.
        """
        ceiling = clipped_at(looks.ceiling(), self.clip)
        present = np.flatnonzero(units.total())
        bounds = {name: [order.bounds(d) for d in order.metrics] for name, order in orders.items()}
        among = [pair for pair in self.pairs if LOGGED not in pair]
        for pairs in (*([pair] for pair in self.pairs if LOGGED in pair), among):
            if not self._open(pairs, bounds, ceiling, present, units.segment_count).any():
                continue
            self.meet(*known, pairs)
            open_cells = self._open(pairs, bounds, ceiling, present, units.segment_count)
            rows = _rows_in(open_cells, orders[LOGGED], units)
            if len(rows):
                names = {name for pair in pairs for name in pair}
                discounts = {name: orders[name].discounts(rows) for name in names}
                self.meet(discounts, looks.weights(rows), units.take(rows.owners), pairs)

    def _open(
        self,
        pairs: list[Pair],
        bounds: Mapping[str, Sequence[tuple[Array | float, Array | float]]],
        ceiling: Array,
        present: Array,
        segments: int,
    ) -> Array:
        """For each segment and position, whether a row there could beat a maximum."""
        beatable = np.zeros((segments, len(ceiling) + 1), bool)
        for ahead, behind, metric, maxima in self._contests(pairs, segments):
            most = (bounds[ahead][metric][1] - bounds[behind][metric][0]) * ceiling
            beatable[present, 1:-1] |= most[1:] > maxima[present, None]
        return beatable

    def table(self) -> Table:
        return Table.per_segment("max", self._maxima)


def _rows_in(cells: Array, logged: Order, units: Units) -> Selection:
    batch, positions = logged.batch, cells.any(axis=0)
    if not positions.any():
        return Selection(batch, np.zeros(0, np.int64))
    rows = Selection(batch, np.flatnonzero(positions.take(batch.position, mode="clip")))
    if units.segment_count == 1:
        return rows
    return rows.subset(
        np.flatnonzero(cells.take(rows.spread(units.segments) * cells.shape[1] + rows.position))
    )
