"""The queries that gain and lose most under each candidate against the baseline, by `ips`."""

from functools import partial

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.engine.workers import Workers
from ranklens.estimators.driver import Driver
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.values import id_text
from ranklens.results.diagnosis import Mover
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import GOAL, Weighting

_GAIN = "sum:gain:"


class MoverSums(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self.spec = spec
        self._driver = Driver(spec, Weighting(), sums)
        self._by_query = SumWriter(scratch, home="key")

    def add(self, ranked: RankedBatch) -> None:
        batch, spec, driver = ranked.batch, self.spec, self._driver
        sums = Rows(key=mix(batch.queries), query=batch.ids["query"])
        sums["sum:impressions"] = np.ones(len(batch))
        sums["sum:rewarded"] = ranked.rewarded.per_impression(np.ones(len(ranked.rewarded)))
        for name in spec.names:
            rows = ranked.weighted(
                driver.rows, GOAL, (), driver.assumption.own.get(name, spec.model)
            )
            gap = rows.placed.gap(name, spec.options.baseline, spec.metric_names[0])
            gains = driver.attractiveness(rows) * gap
            sums[_GAIN + name] = ranked.rows(driver.rows, GOAL).per_impression(gains)
        self._by_query.add(sums)

    def finish(self) -> dict[str, Spill]:
        return {"movers": self._by_query.finish()}


def movers_in(
    sums: Spill, rankers: list[str], count: int, impressions: int, workers: Workers
) -> list[Mover]:
    finalists = workers.map(partial(_finalists, sums, rankers, count), partitions(sums.rows))
    queries = Rows.concat([rows for rows in finalists if rows])
    movers = []
    for ranker in rankers:
        for row in _ends(queries, ranker, count).tolist():
            total = float(queries[_GAIN + ranker][row])
            own_impressions = round(queries["sum:impressions"][row])
            mover = Mover(
                ranker=ranker,
                query=id_text(queries["query"][row].as_py()),
                impressions=own_impressions,
                rewarded_rows=round(queries["sum:rewarded"][row]),
                contribution=total / impressions,
                difference=total / own_impressions,
            )
            movers.append(mover)
    return movers


def _finalists(sums: Spill, rankers: list[str], count: int, partition: range) -> Rows:
    if not (queries := summed(sums.stream(partition))):
        return queries
    return queries.take(np.unique(np.concatenate([_ends(queries, r, count) for r in rankers])))


def _ends(queries: Rows, ranker: str, count: int) -> Array:
    """From the largest gain to the largest loss. Equal ones go by key, not by row order."""
    gains = queries[_GAIN + ranker].round(9)
    chosen = []
    for signed in (gains, -gains):
        rows = np.flatnonzero(signed > 0)
        if len(rows) > count:
            rows = rows[signed[rows] >= np.partition(signed[rows], -count)[-count]]
        chosen.append(rows[np.lexsort((queries["key"][rows], -signed[rows]))][:count])
    return np.concatenate([chosen[0], chosen[1][::-1]])
