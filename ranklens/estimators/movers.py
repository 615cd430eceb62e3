"""The queries that gain and lose most under each candidate."""

from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.estimators.plan import Plan
from ranklens.io.batch import Batch
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.table import Column


class MoverCollector:
    def __init__(self, plan: Plan, scratch: Location) -> None:
        self._plan = plan
        self._sums = SumWriter(scratch, home="key")

    def add(self, batch: Batch, rewarded: Selection, terms: dict[Column, Array]) -> None:
        rows = Rows(key=mix(batch.queries), query=batch.ids["query"])
        rows["sum:impressions"] = np.ones(len(batch))
        rows["sum:rewarded"] = rewarded.per_impression(np.ones(len(rewarded)))
        for ranker in self._plan.rankers:
            gain = terms["gain", ranker.name, self._plan.metric_names[0]]
            rows[f"sum:gain:{ranker.name}"] = rewarded.per_impression(gain)
        self._sums.add(rows)

    def finish(self) -> dict[str, Spill]:
        return {"movers": self._sums.finish()}


@dataclass(frozen=True)
class Movers:
    sums: Spill
    count: int

    def finalists(self, partition: range) -> Rows:
        return self.best_of(summed(self.sums.stream(partition)))

    def best_of(self, queries: Rows) -> Rows:
        """The queries at either end of any candidate's gains."""
        gains = [name for name in queries if name.startswith("sum:gain:")]
        ends = [self.ends(queries, name) for name in gains]
        return queries.take(np.unique(np.concatenate(ends))) if ends else Rows()

    def ends(self, queries: Rows, column: str) -> Array:
        """From the largest gain to the largest loss. Equal ones go by key, not by row order."""
        gain = queries[column].round(9)
        chosen = []
        for signed in (gain, -gain):
            rows = np.flatnonzero(signed > 0)
            if len(rows) > self.count:
                rows = rows[signed[rows] >= np.partition(signed[rows], -self.count)[-self.count]]
            chosen.append(rows[np.lexsort((queries["key"][rows], -signed[rows]))][: self.count])
        return np.concatenate([chosen[0], chosen[1][::-1]])
