"""The most that one reward could favour one ranker over another, on any shown row.

That is the largest (λ − λ′) · weight. The interval of a difference allows for one more reward of
that size, so that a log which by chance lacks its rare, heavy rewards does not look certain.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.placement import Discounts
from ranklens.options import LOGGED
from ranklens.summary.segments import Units
from ranklens.summary.table import KEY_BITS, Column, Table

Pair = tuple[str, str]
Bounds = Mapping[tuple[str, str], tuple[Array | float, Array | float]]
"""By ranker and metric, the least and the most discount for a row at each position."""


def clipped_at(weights: Array, clip: float | None) -> Array:
    return weights if clip is None else np.minimum(weights, clip)


def pairs_to_watch(candidates: Sequence[str], baseline: str | None) -> list[Pair]:
    """Without a baseline, as for a summary that will be saved, any ranker may become one."""
    among = [pair for pair in combinations(candidates, 2) if baseline is None or baseline in pair]
    return [(name, LOGGED) for name in candidates] + among


class RunningMaxima(ABC):
    """For both orders of each pair of rankers. Segments run along the arrays' last axis."""

    def __init__(self, pairs: list[Pair], metrics: Sequence[str], clip: float | None) -> None:
        self.pairs = pairs
        self.metrics = metrics
        self.clip = clip
        self._maxima: dict[Column, Array] = {}
        self._shape: tuple[int, ...] = ()

    def _contests(self, pairs: list[Pair], *shape: int) -> Iterator[tuple[Column, Array]]:
        """Each ranker ahead, ranker behind and metric, with maxima of at least this shape."""
        self._shape = shape = tuple(map(max, shape, self._shape or shape))
        for pair, metric in product(pairs, self.metrics):
            for contest in ((*pair, metric), (*pair[::-1], metric)):
                old = self._maxima.get(contest)
                if old is None or old.shape != shape:
                    self._maxima[contest] = np.zeros(shape)
                    if old is not None:
                        self._maxima[contest][tuple(map(slice, old.shape))] = old
                yield contest, self._maxima[contest]

    def weights_needed(self, pairs: list[Pair], bounds: Bounds, shape: tuple[int, int]) -> Array:
        """For each position and segment, the weight above which a row could beat a maximum."""
        needed = np.full(shape, np.inf)
        for (ahead, behind, metric), to_beat in self._to_beat(pairs, shape):
            gap = np.maximum(bounds[ahead, metric][1] - bounds[behind, metric][0], 1e-200)
            np.minimum(
                needed, (to_beat * (1 + 1e-12) + 1e-50) / np.reshape(gap, (-1, 1)), out=needed
            )
        if self.clip:
            needed[needed >= self.clip] = np.inf
        return needed

    @abstractmethod
    def _to_beat(
        self, pairs: list[Pair], shape: tuple[int, int]
    ) -> Iterator[tuple[Column, Array]]: ...


class Extremes(RunningMaxima):
    def meet(self, pairs: list[Pair], discounts: Discounts, weights: Array, units: Units) -> None:
        """Raise the maxima to those of some rows."""
        weights = clipped_at(weights, self.clip)
        for (ahead, behind, metric), maxima in self._contests(pairs, units.segment_count):
            units.raise_to(maxima, (discounts[ahead, metric] - discounts[behind, metric]) * weights)

    def _to_beat(self, pairs: list[Pair], shape: tuple[int, int]) -> Iterator[tuple[Column, Array]]:
        return self._contests(pairs, shape[1])

    def table(self) -> Table | None:
        """None if it met no rows."""
        if not self._maxima:
            return None
        return Table.per_segment("max", dict(self._contests(self.pairs, *self._shape)))


class ExtremesByPosition(RunningMaxima):
    """The largest λ − λ′ at each position or below it, with no weights.

    Under any curve whose weights grow with depth, the extreme is the largest such gap · weight.
    """

    def meet(self, pairs: list[Pair], discounts: Discounts, positions: Array, units: Units) -> None:
        shape = int(positions.max()) + 1, units.segment_count
        for (ahead, behind, metric), maxima in self._contests(pairs, *shape):
            gaps = discounts[ahead, metric] - discounts[behind, metric]
            np.maximum.at(maxima.ravel(), positions * maxima.shape[1] + units.segments, gaps)
            step = 1
            while step < len(maxima):  # `maximum.accumulate` is slow across many segments
                np.maximum(maxima[:-step], maxima[step:], out=maxima[:-step])
                step *= 2

    def _to_beat(self, pairs: list[Pair], shape: tuple[int, int]) -> Iterator[tuple[Column, Array]]:
        return ((contest, own[: shape[0]]) for contest, own in self._contests(pairs, *shape))

    def table(self) -> Table | None:
        if not self._maxima:
            return None
        maxima = dict(self._contests(self.pairs, *self._shape))
        positions, segments = np.indices(self._shape).reshape(2, -1)
        values = np.array([own.ravel() for own in maxima.values()]).T
        return Table("max", tuple(maxima), segments << KEY_BITS | positions, values)
