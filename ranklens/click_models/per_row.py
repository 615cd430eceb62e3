"""Propensities that the log itself gives, in a column."""

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.io.batch import Batch
from ranklens.rankers.selection import Selection

_CELLS_PER_DOUBLING = 128


class PerRow(ClickModel):
    def propensities(self, batch: Batch) -> Propensities:
        return RowPropensities(batch, batch.values["propensity"])


class RowPropensities(Propensities):
    def __init__(self, batch: Batch, values: Array) -> None:
        self._batch = batch
        self._values = values

    def weights(self, rows: Selection) -> Array:
        return 1 / rows.take(self._values)

    def largest_weights(self) -> Array:
        unshown = self._batch.deepest + 1
        lowest = np.ones(unshown + 1)
        positions = np.minimum(self._batch.position, unshown).astype(np.int64)
        np.minimum.at(lowest, positions, self._values)
        return 1 / lowest[:-1]

    def cells(self, rows: Selection, weights: Array) -> Array:
        return np.asarray(np.rint(np.log2(weights) * _CELLS_PER_DOUBLING), np.int64)
