"""The rows that a candidate moves to the top from far down, and how often they were rewarded.

A model that was trained on this log's rewards promotes the very rows that got one. Their corrected
reward rate then comes out above 1, which no document's can be.
"""

from dataclasses import replace

import numpy as np

from ranklens.click_models.base import ClickModel
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Column, Table

PROMOTIONS = TableKey("promotions")
FAR_DOWN = 5


class Promotions(Collector):
    """By position: the promoted rows, those with a reward, and the sum of their weights."""

    def add(self, ranked: RankedBatch) -> None:
        batch, size = ranked.batch, ranked.batch.deepest + 1
        columns: dict[Column, np.ndarray] = {}
        for name in self.spec.names:
            top = ranked.rankings[name].top_rows()
            far = top.subset(np.flatnonzero((top.position >= FAR_DOWN) & (top.position != UNSHOWN)))
            rewarded = far.subset(np.flatnonzero(far.take(batch.reward)))
            weights = ranked.weights(rewarded, self.spec.best_model)
            columns["rows", name] = np.bincount(far.position, minlength=size)
            columns["rewarded", name] = np.bincount(rewarded.position, minlength=size)
            columns["weight", name] = np.bincount(rewarded.position, weights, size)
        if columns:
            self.sums.add(PROMOTIONS, Table.by_key(columns))


def weighted_promotions(aggregates: Aggregates, model: ClickModel) -> dict[TableKey, Table]:
    """The table that was gathered under a flat curve, under this model."""
    if not (table := aggregates.tables.get(PROMOTIONS)):
        return {}
    weights = model.weights_to(int(table.keys.max(initial=1)))[table.keys, None]
    factors = np.where([column[0] == "weight" for column in table.columns], weights, 1)
    return {PROMOTIONS: replace(table, values=table.values * factors)}
