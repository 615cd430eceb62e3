"""How much of the log each ranker ranks, and whether it knows more than the shown rows."""

import numpy as np

from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows, take
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.values import id_text
from ranklens.options import LOGGED
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator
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


class MissingQueries(Collector):
    """How often each query was one that a candidate ranks nothing for. No summary keeps this."""

    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self.spec = spec
        self._counts = SumWriter(scratch, home="key")

    def add(self, ranked: RankedBatch) -> None:
        batch = ranked.batch
        for number, name in enumerate(self.spec.names):
            is_missing = ranked.rankings[name].is_missing
            if is_missing is not None and "query" in batch.ids:
                chosen = np.flatnonzero(is_missing & (batch.queries != EMPTY_KEY))
                rows = Rows(query=take(batch.ids["query"], chosen))
                rows["ranker"] = np.full(len(chosen), number, np.uint64)
                rows["key"] = pair_keys(mix(batch.queries[chosen]), rows["ranker"])
                rows["sum:impressions"] = np.ones(len(chosen))
                self._counts.add(rows)

    def finish(self) -> dict[str, Spill]:
        return {"missing queries": self._counts.finish()}


def commonest_missing(spills: dict[str, Spill], rankers: list[str]) -> dict[str, list[str]]:
    """Three queries for each candidate, the commonest first."""
    counts = spills.get("missing queries", Spill())
    found: dict[str, list[tuple[float, str]]] = {name: [] for name in rankers}
    for partition in partitions(counts.rows):
        if not (rows := summed(counts.stream(partition))):
            continue
        order = np.lexsort((rows["key"], -rows["sum:impressions"]))
        for number, name in enumerate(rankers):
            for row in order[rows["ranker"][order] == number][:3].tolist():
                query = id_text(rows["query"][row].as_py())
                found[name].append((-rows["sum:impressions"][row], query))
    return {name: [query for _, query in sorted(own)[:3]] for name, own in found.items()}
