"""The position-based model: a user looks at position k with probability p_k, whatever is there.

    P(reward) = p_k · attractiveness

Craswell, Zoeter, Taylor and Ramsey, "An experimental comparison of click position-bias models",
WSDM 2008.
"""

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.io.batch import Batch
from ranklens.io.inputs.curves import Curve
from ranklens.rankers.selection import Selection


class PositionBased(ClickModel):
    def propensities(self, batch: Batch) -> Propensities:
        return CurvePropensities(*self.curves_of(batch))


def power_law(eta: float) -> PositionBased:
    """p_k = k^−η."""
    return PositionBased([Curve([1.0], eta)])


FLAT = power_law(0)


class CurvePropensities(Propensities):
    table: Array

    def __init__(self, table: Array, curve_index: Array | None) -> None:
        self.table = table
        self.curve_index = curve_index
        self._weights = np.zeros((table.shape[1] + 1, len(table)))  # by parameter
        np.divide(1, table.T, out=self._weights[1:], where=table.T > 0)

    def weights(self, rows: Selection) -> Array:
        return self._weights.take(self.parameters(rows, rows.position))

    def largest_weights(self) -> Array:
        return np.asarray(self._weights.max(axis=1))

    def cells(self, rows: Selection, weights: Array) -> Array:
        return self.parameters(rows, rows.position)
