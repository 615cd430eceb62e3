"""Counts showings and rewards for a fit, marking the impressions that each candidate changes."""

import numpy as np

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.spec import EstimationSpec
from ranklens.propensities.pairs import Design, PairCollector
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Column, Table

CHANGES = TableKey("changes")


class Pairs(Collector):
    learns = True

    def __init__(
        self, design: Design, spec: EstimationSpec, sums: Accumulator, scratch: Location
    ) -> None:
        super().__init__(spec, sums, scratch)
        self._design = design
        self._pairs = PairCollector(design, scratch, spec.rewards)

    def add(self, ranked: RankedBatch) -> None:
        batch, baseline = ranked.batch, ranked.rankings[self.spec.options.baseline]
        discount = next(iter(ranked.metrics.values()))
        changed = {
            name: ranked.rankings[name].differs_from(baseline, discount)
            for name in self._design.subsets
        }
        counts: dict[Column, float] = {("impressions",): len(batch)}
        counts |= {("changed", name): int(np.count_nonzero(own)) for name, own in changed.items()}
        self.sums.add(CHANGES, Table.single("sum", counts))
        self._pairs.add(batch, changed)

    def finish(self) -> dict[str, Spill]:
        return self._pairs.finish().spills
