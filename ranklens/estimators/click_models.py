"""Click models: the chance that each shown row was looked at."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.errors import RanklensError, quote
from ranklens.io.batch import Batch
from ranklens.io.inputs.curves import Curve
from ranklens.rankers.selection import Selection
from ranklens.summary.segments import segments_in

BINS_PER_DOUBLING = 128


class Propensities(ABC):
    """The propensities of one batch."""

    curves: Array | None = None  # each impression's curve, where there are several
    table: Array | None = None  # the model's chances, by curve and position from 1

    @abstractmethod
    def propensities(self, rows: Selection) -> Array:
        """Of shown rows."""

    def weights(self, rows: Selection) -> Array:
        return 1 / self.propensities(rows)

    @abstractmethod
    def ceiling(self) -> Array:
        """The largest weight at each position from 0."""

    def cells(self, rows: Selection, weights: Array) -> Array:
        """A number that rows share only if their weights are equal, or very nearly."""
        return np.asarray(np.rint(np.log2(weights) * BINS_PER_DOUBLING), np.int64)

    def parameters(self, rows: Selection, places: Array) -> Array:
        """Which of the model's chances stands at these places: place · curves + curve."""
        assert self.table is not None
        return (
            places
            if self.curves is None
            else places * len(self.table) + rows.broadcast(self.curves)
        )

    def exposed(self, rows: Selection, terms: Array) -> Array:
        """For each rewarded row, the terms that are divided by the chance at its position."""
        return terms


class CurvePropensities(Propensities):
    table: Array

    def __init__(self, table: Array, curves: Array | None) -> None:
        self.table, self.curves = table, curves
        self._weights = np.zeros((table.shape[1] + 1, len(table)))
        np.divide(1, table.T, out=self._weights[1:], where=table.T > 0)

    def propensities(self, rows: Selection) -> Array:
        return 1 / self.weights(rows)

    def weights(self, rows: Selection) -> Array:
        return self._weights.take(self.cells(rows, self._weights))

    def ceiling(self) -> Array:
        ceiling: Array = self._weights.max(axis=1)
        return ceiling

    def cells(self, rows: Selection, weights: Array) -> Array:
        return self.parameters(rows, rows.position)


class RowPropensities(Propensities):
    def __init__(self, batch: Batch, propensities: Array) -> None:
        self._batch, self._propensities = batch, propensities

    def propensities(self, rows: Selection) -> Array:
        return rows.take(self._propensities)

    def ceiling(self) -> Array:
        deepest = self._batch.deepest
        lowest = np.ones(deepest + 2)
        positions = np.minimum(self._batch.position, deepest + 1).astype(np.int64)
        np.minimum.at(lowest, positions, self._propensities)
        return 1 / lowest[:-1]


class CascadePropensities(RowPropensities):
    """A row is looked at if the user went on after every reward above it."""

    def __init__(self, batch: Batch, table: Array, curves: Array | None) -> None:
        self.table, self.curves = table, curves
        rewarded = Selection(batch, batch.rewarded)
        onward = table[0 if curves is None else rewarded.broadcast(curves), rewarded.position - 1]
        earlier = ragged.offsets(ragged.runs_in(rewarded.impression_index))
        distance = 1
        while distance <= earlier.max(initial=0):  # a running product in each impression
            onward[distance:] *= np.where(earlier[distance:] >= distance, onward[:-distance], 1)
            distance *= 2
        # The chance is 1 at the top of an impression, and changes below each rewarded row.
        inside = rewarded.indices + 1 < rewarded.broadcast(batch.starts[1:])
        below, chances = rewarded.indices[inside] + 1, np.ones(len(batch) + int(inside.sum()))
        steps = rewarded.impression_index[inside] + np.arange(1, len(below) + 1)
        chances[steps] = np.maximum(onward[inside], 1e-100)
        opens = np.zeros(len(batch.position) + 1, bool)
        opens[batch.starts], opens[below] = True, True
        super().__init__(batch, np.repeat(chances, np.diff(ragged.true_rows(opens))))

    def exposed(self, rows: Selection, terms: Array) -> Array:
        starts = ragged.runs_in(rows.impression_index)
        running = terms.cumsum(axis=1)
        below: Array = running[:, np.repeat(starts[1:] - 1, np.diff(starts))] - running
        return below


@dataclass(frozen=True)
class ClickModel:
    name: str  # pbm or cascade
    curves: list[Curve]  # none if the log gives each row's propensity

    @property
    def key_columns(self) -> list[str]:
        return list(self.curves[0].segment) if self.curves else []

    @property
    def fitted(self) -> bool:
        return any(curve.loadings for curve in self.curves)

    def looks(self, batch: Batch) -> Propensities:
        if not self.curves:
            return RowPropensities(batch, batch.values["propensity"])
        chosen = self._curve_numbers(batch) if self.key_columns else None
        ends = np.array([len(c.values) if c.tail_eta is None else np.inf for c in self.curves])
        if (
            batch.deepest > ends.min()
            and (past := batch.last > ends[0 if chosen is None else chosen]).any()
        ):
            end = int(ends[0 if chosen is None else chosen[past.argmax()]])
            raise RanklensError(
                f"The log has position {batch.last[past].max()}, but --propensities ends at {end}. "
                f"Extend it, or add --depth {end} to treat deeper rows as not shown."
            )
        table = np.array([curve.to(max(1, batch.deepest)) for curve in self.curves])
        return (
            CascadePropensities(batch, table, chosen)
            if self.name == "cascade"
            else CurvePropensities(table, chosen)
        )

    def _curve_numbers(self, batch: Batch) -> Array:
        numbers = {tuple(curve.segment.values()): n for n, curve in enumerate(self.curves)}
        segments, codes = segments_in(batch, self.key_columns)
        for segment in segments:
            if segment not in numbers:
                which = ", ".join(
                    f"{c} {quote(v or '')}" for c, v in zip(self.key_columns, segment, strict=True)
                )
                raise RanklensError(
                    f"--propensities has no curve for {which}. Add one, or leave that traffic out "
                    "with --where."
                )
        return np.array([numbers[segment] for segment in segments]).take(codes)
