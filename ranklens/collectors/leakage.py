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
from ranklens.rankers.ranking import Candidate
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
        far = (batch.position >= FAR_DOWN) & (batch.position != UNSHOWN)
        for ranker in self.spec.rankers:
            ranking = ranked.rankings[ranker.name]
            assert isinstance(ranking, Candidate)
            promoted, best = ranking.tops()
            promoted &= far
            levels = np.zeros(len(batch), np.int64) if best is None else _levels(best)
            rows = np.bincount(levels, batch.per_impression(promoted))
            used = np.flatnonzero(rows)
            rewarded = ranked.rewarded.subset(np.flatnonzero(ranked.rewarded.take(promoted)))
            of_rewarded = rewarded.broadcast(levels) * UNSHOWN + rewarded.position
            keys = np.append(used * UNSHOWN, of_rewarded)
            values = np.zeros((len(keys), 3))
            values[: len(used), 0] = rows[used]
            values[len(used) :, 1] = 1
            values[len(used) :, 2] = ranked.weights(rewarded, self.spec.best_model)
            table = Table("sum", (("rows",), ("rewarded",), ("weight",)), keys, values, False)
            self.sums.add(promotions_of(ranker.name), table)


def _levels(scores: Array) -> Array:
    """Whole numbers in the order of the scores, which are the same in every log."""
    with np.errstate(over="ignore"):
        bits = (scores.astype(np.float32) + 0).view(np.int32)  # adding 0 turns -0 into it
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
