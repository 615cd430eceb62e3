"""The most that one reward could favour one ranker over another, on any shown row.

That is the largest (λ − λ′) · weight. The interval of a difference allows for one more reward of
that size, so that a log which by chance lacks its rare, heavy rewards does not look certain.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.placement import Discounts
from ranklens.options import LOGGED
from ranklens.summary.segments import Units
from ranklens.summary.table import Column, Table

Pair = tuple[str, str]
Bounds = Mapping[tuple[str, str], tuple[Array | float, Array | float]]
"""By ranker and metric, the least and the most discount for a row at each position."""


def clipped_at(weights: Array, clip: float | None) -> Array:
    return weights if clip is None else np.minimum(weights, clip)


def pairs_to_watch(candidates: Sequence[str], baseline: str | None) -> list[Pair]:
    """Without a baseline, as for a summary that will be saved, any ranker may become one."""
    among = [pair for pair in combinations(candidates, 2) if baseline is None or baseline in pair]
    return [(name, LOGGED) for name in candidates] + among


class Extremes:
    """Running maxima per segment, for both orders of each pair of rankers."""

    def __init__(self, pairs: list[Pair], metrics: Sequence[str], clip: float | None) -> None:
        self.pairs = pairs
        self.metrics = metrics
        self.clip = clip
        self._maxima: dict[Column, Array] = {}

    def _contests(self, pairs: list[Pair], segments: int) -> Iterator[tuple[str, str, str, Array]]:
        for pair, metric in product(pairs, self.metrics):
            for ahead, behind in (pair, pair[::-1]):
                maxima = self._maxima.get((ahead, behind, metric), np.zeros(0))
                if len(maxima) < segments:
                    maxima = np.append(maxima, np.zeros(segments - len(maxima)))
                    self._maxima[ahead, behind, metric] = maxima
                yield ahead, behind, metric, maxima

    def meet(self, pairs: list[Pair], discounts: Discounts, weights: Array, units: Units) -> None:
        weights = clipped_at(weights, self.clip)
        for ahead, behind, metric, maxima in self._contests(pairs, units.segment_count):
            units.raise_to(maxima, (discounts[ahead, metric] - discounts[behind, metric]) * weights)

    def weights_needed(self, pairs: list[Pair], bounds: Bounds, shape: tuple[int, int]) -> Array:
        """For each segment and position, the weight above which a row could beat a maximum."""
        needed = np.full(shape, np.inf)
        for ahead, behind, metric, maxima in self._contests(pairs, len(needed)):
            gap = np.maximum(bounds[ahead, metric][1] - bounds[behind, metric][0], 1e-200)
            np.minimum(needed, (maxima[:, None] * (1 + 1e-12) + 1e-50) / gap, out=needed)
        needed[needed >= (self.clip or np.inf)] = np.inf
        return needed

    def table(self) -> Table:
        segments = max(map(len, self._maxima.values()), default=1)
        return Table.per_segment("max", {c[:3]: c[3] for c in self._contests(self.pairs, segments)})
