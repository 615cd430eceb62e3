"""The dependent click model: users read down, and after a reward at k go on with probability c_k.

    propensity of a row = Π c_k, over the rewarded positions k above it

Guo, Liu and Wang, "Efficient multiple-click models in web search", WSDM 2009. As propensities:
Vardasbi, de Rijke and Markov, "Cascade model-based propensity estimation", SIGIR 2020.
"""

from collections.abc import Iterable

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.click_models.per_row import RowPropensities
from ranklens.io.batch import Batch
from ranklens.rankers.selection import Selection


class Cascade(ClickModel):
    name = "cascade"

    def propensities(self, batch: Batch) -> Propensities:
        table, curve_index = self.curves_of(batch)
        rewarded = Selection(batch, batch.rewarded)
        curve = 0 if curve_index is None else rewarded.broadcast(curve_index)
        onward = _running_products(table[curve, rewarded.position - 1], rewarded.impression_index)
        propensities = RowPropensities(batch, _stepping_down(rewarded, onward))
        propensities.table, propensities.curve_index = table, curve_index
        return propensities

    def divided_by_parameter(self, impression: Array, terms: list[Array]) -> Iterable[Array]:
        """Those of the rows below it in its impression."""
        starts = ragged.runs_in(impression)
        running = np.cumsum(terms, axis=1)
        return np.asarray(running[:, np.repeat(starts[1:] - 1, np.diff(starts))] - running)


def _running_products(values: Array, impression: Array) -> Array:
    """Inside each impression, in steps that double."""
    earlier = ragged.offsets(ragged.runs_in(impression))
    distance = 1
    while distance <= earlier.max(initial=0):
        values[distance:] *= np.where(earlier[distance:] >= distance, values[:-distance], 1)
        distance *= 2
    return values


def _stepping_down(rewarded: Selection, onward: Array) -> Array:
    """For every row: 1 at the top of its impression, and `onward` below each rewarded row."""
    batch = rewarded.batch
    not_last = rewarded.indices + 1 < rewarded.broadcast(batch.starts[1:])
    below = rewarded.indices[not_last] + 1
    levels = np.ones(len(batch) + len(below))
    steps = rewarded.impression_index[not_last] + np.arange(1, len(below) + 1)
    levels[steps] = np.maximum(onward[not_last], 1e-100)
    new_level = np.zeros(len(batch.position) + 1, bool)
    new_level[batch.starts] = new_level[below] = True
    return np.repeat(levels, np.diff(ragged.true_rows(new_level)))
