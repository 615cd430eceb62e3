"""Candidates given as probabilities, for logs of a randomised policy. No click model is needed."""

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors import traffic
from ranklens.estimators.extremes import Extremes
from ranklens.estimators.plan import Plan
from ranklens.estimators.terms import (
    clipped_at,
    family_name,
    gain_factors,
    tally_terms,
    tally_units,
    weight_sums,
)
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.segments import units_in
from ranklens.summary.table import Column, Table

METRIC = "reward"


class RandomisedCollector:
    def __init__(self, plan: Plan, scratch: Location) -> None:
        self.plan = plan
        self.accumulator = Accumulator()
        self.extremes = {clip: Extremes(plan.pairs, [METRIC], None) for clip in plan.clips}

    def add(self, batch: Batch) -> None:
        accumulator, units = (
            self.accumulator,
            units_in(batch, self.plan.by, self.accumulator, self.plan.cluster),
        )
        rewarded, shown = (
            Selection(batch, batch.rewarded),
            (batch.position != UNSHOWN).astype(np.float64),
        )
        reward = rewarded.take(batch.reward).astype(np.float64)
        ratios = {LOGGED: shown}
        for ranker in self.plan.rankers:
            chance = (
                ranker.source
                if isinstance(ranker.source, float)
                else batch.values[f"probability:{ranker.source}"]
            )
            ratios[ranker.name] = shown * chance / batch.values["logging_probability"]

        accumulator.add(
            "traffic", Table.per_segment("sum", traffic.log_counts(batch, units, rewarded, reward))
        )
        accumulator.add("positions", traffic.position_table(batch, None, rewarded, reward, reward))
        tally_units(accumulator, units)
        of_rewards, of_rows = (
            units.take(rewarded.impression_index),
            units.take(batch.impression_index),
        )
        for clip, extremes in self.extremes.items():
            family = family_name("ips", clipped=clip is not None)
            weights = {name: [clipped_at(ratio, clip)] for name, ratio in ratios.items()}
            gains = gain_factors(weights, [METRIC])
            terms = {
                column: batch.per_impression(batch.reward * gain) for column, gain in gains.items()
            }
            sums: dict[Column, Array] = {}
            for name, (weight,) in weights.items():
                # The classical snips divides by the mean weight, whose expectation is 1.
                terms["weight", name] = batch.per_impression(weight) / np.maximum(
                    batch.shown, 1
                ) + (batch.shown == 0)
                sums |= weight_sums(rewarded.take(ratios[name]), clip, of_rewards, name)
            tally_terms(accumulator, family, tuple(terms), np.array(list(terms.values())), units)
            accumulator.add(f"{family}/weights", Table.per_segment("sum", sums))
            extremes.meet(weights, shown, of_rows)

    def finish(self) -> PartialResult:
        for clip, extremes in self.extremes.items() if self.accumulator.segments else ():
            self.accumulator.add(
                f"{family_name('ips', clip is not None)}/extremes", extremes.table()
            )
        return PartialResult(self.accumulator.finish())
