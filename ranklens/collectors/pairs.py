"""Counts showings and rewards for a fit, marking the impressions that each candidate changes."""

from dataclasses import replace

import numpy as np

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.spec import EstimationSpec
from ranklens.propensities.pairs import Design, PairCollector
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.keys import GOAL, TableKey
from ranklens.summary.table import Column, Table

CHANGES = TableKey("changes")


def design_for(reward: str, design: Design) -> Design:
    """Each reward has a fit of its own, since purchases fall off differently from clicks."""
    return design if reward == GOAL else replace(design, name=f"{design.name}: {reward}")


class Pairs(Collector):
    def __init__(
        self, design: Design, spec: EstimationSpec, sums: Accumulator, scratch: Location
    ) -> None:
        super().__init__(spec, sums, scratch)
        self._design = design
        self._counters = {r: PairCollector(design_for(r, design), scratch) for r in spec.rewards}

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
        for reward, counter in self._counters.items():
            counter.add(batch if reward == GOAL else batch.with_reward(reward), changed)

    def finish(self) -> dict[str, Spill]:
        return PartialResult.merged([each.finish() for each in self._counters.values()]).spills
