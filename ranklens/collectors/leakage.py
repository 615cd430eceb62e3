"""The rows that a candidate moves to the top from far down, and how often they were rewarded.

A model that was trained on this log's rewards promotes the very rows that got one. Their corrected
reward rate then comes out above 1, which no document's can be. They are also counted by score,
since a leak shows most among the highest.
"""

from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Table

FAR_DOWN = 5
_LEVEL_BITS = 13  # of a score as a float32: 16 levels to each doubling


def promotions_of(ranker: str) -> TableKey:
    """By level of score · UNSHOWN + position. Rows are counted at position 0."""
    return TableKey("promotions", ranker=ranker)


class Promotions(Collector):
    def add(self, ranked: RankedBatch) -> None:
        batch = ranked.batch
        for ranker in self.spec.rankers:
            top = ranked.rankings[ranker.name].top_rows()
            far = top.subset(np.flatnonzero((top.position >= FAR_DOWN) & (top.position != UNSHOWN)))
            levels = np.zeros(len(far), np.int64)
            if ranker.kind == "score":
                levels = _levels(far.take(batch.values[f"score:{ranker.column}"]))
            rows, chosen = np.bincount(levels), np.flatnonzero(far.take(batch.reward))
            used, rewarded = np.flatnonzero(rows), far.subset(chosen)
            keys = np.append(used * UNSHOWN, levels[chosen] * UNSHOWN + rewarded.position)
            values = np.zeros((len(keys), 3))
            values[: len(used), 0] = rows[used]
            values[len(used) :, 1] = 1
            values[len(used) :, 2] = ranked.weights(rewarded, self.spec.best_model)
            table = Table("sum", (("rows",), ("rewarded",), ("weight",)), keys, values, False)
            self.sums.add(promotions_of(ranker.name), table)


def _levels(scores: Array) -> Array:
    """Whole numbers in the order of the scores, which are the same in every log."""
    with np.errstate(over="ignore"):
        bits = scores.astype(np.float32).view(np.int32)
    ordered = (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32)
    return (ordered >> 32 - _LEVEL_BITS).astype(np.int64)


def weighted_promotions(aggregates: Aggregates, model: ClickModel) -> dict[TableKey, Table]:
    """The tables that were gathered under a flat curve, under this model."""
    weighted = {}
    for key, table in aggregates.tables.items():
        if key == promotions_of(key.ranker):
            positions, values = table.keys % UNSHOWN, table.values.copy()
            values[:, 2] *= model.weights_to(int(positions.max(initial=1)))[positions]
            weighted[key] = replace(table, values=values)
    return weighted
