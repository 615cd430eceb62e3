"""Candidates given as probabilities, for logs of a randomised policy. No click model is needed."""

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators import traffic
from ranklens.estimators.extremes import Extremes
from ranklens.estimators.plan import Plan
from ranklens.estimators.segments import units_in
from ranklens.estimators.terms import (
    clipped_at,
    family_name,
    gain_factors,
    tally_terms,
    tally_units,
    weight_sums,
)
from ranklens.logs.batch import Batch
from ranklens.logs.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.stats.table import Column, Table
from ranklens.stats.tallies import Harvest, Tally
from ranklens.storage.locations import Location

METRIC = "reward"


class RandomisedCollector:
    def __init__(self, plan: Plan, scratch: Location) -> None:
        self.plan = plan
        self.tally = Tally()
        self.extremes = {clip: Extremes(plan.pairs, [METRIC], None) for clip in plan.clips}

    def add(self, batch: Batch) -> None:
        tally, units = self.tally, units_in(batch, self.plan.by, self.tally, self.plan.cluster)
        rewarded, shown = (
            Selection(batch, batch.rewarded),
            (batch.position != UNSHOWN).astype(np.float64),
        )
        reward = rewarded.pick(batch.reward).astype(np.float64)
        ratios = {LOGGED: shown}
        for ranker in self.plan.rankers:
            chance = (
                ranker.source
                if isinstance(ranker.source, float)
                else batch.values[f"probability:{ranker.source}"]
            )
            ratios[ranker.name] = shown * chance / batch.values["logging_probability"]

        tally.add(
            "traffic", Table.per_segment("sum", traffic.log_counts(batch, units, rewarded, reward))
        )
        tally.add("positions", traffic.position_table(batch, None, rewarded, reward, reward))
        tally_units(tally, units)
        of_rewards, of_rows = units.take(rewarded.owners), units.take(batch.owners)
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
                sums |= weight_sums(rewarded.pick(ratios[name]), clip, of_rewards, name)
            tally_terms(tally, family, tuple(terms), np.array(list(terms.values())), units)
            tally.add(f"{family}/weights", Table.per_segment("sum", sums))
            extremes.meet(weights, shown, of_rows)

    def finish(self) -> Harvest:
        for clip, extremes in self.extremes.items() if self.tally.segments else ():
            self.tally.add(f"{family_name('ips', clip is not None)}/extremes", extremes.table())
        return Harvest(self.tally.finish())
