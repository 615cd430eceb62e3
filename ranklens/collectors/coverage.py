"""How much of the log each ranker ranks, and whether it knows more than the shown rows."""

import numpy as np

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.options import LOGGED
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Column, Table


class Coverage(Collector):
    def add(self, ranked: RankedBatch) -> None:
        counts: dict[Column, float] = {("impressions",): int(np.count_nonzero(ranked.batch.shown))}
        for name in (LOGGED, *self.spec.names):
            ranking = ranked.rankings[name]
            counts["missing", name] = 0 if ranking.is_missing is None else ranking.is_missing.sum()
            counts["unranked_rows", name] = ranking.unranked_rows
            counts["knows_unshown", name] = ranking.knows_unshown
        self.sums.add(TableKey("coverage"), Table.single("sum", counts))
