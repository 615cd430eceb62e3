"""Inverse propensity scoring: the terms of `ips` and `snips`, for all rankers at once."""

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors import traffic
from ranklens.estimators.click_models import Propensities
from ranklens.estimators.extremes import Extremes
from ranklens.estimators.movers import MoverCollector
from ranklens.estimators.plan import Plan
from ranklens.estimators.pooled import PoolCollector
from ranklens.estimators.terms import (
    clipped_at,
    family_name,
    gain_factors,
    per_impression,
    tally_terms,
    tally_units,
    weight_sums,
)
from ranklens.io.batch import Batch
from ranklens.options import LOGGED
from ranklens.rankers.candidates import orders_of
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.segments import Units, units_in
from ranklens.summary.table import Column, Table


class IpsCollector:
    def __init__(self, plan: Plan, scratch: Location) -> None:
        self.plan = plan
        self.accumulator = Accumulator()
        self.extremes = {clip: Extremes(plan.pairs, plan.metric_names, clip) for clip in plan.clips}
        self.pool = PoolCollector(plan, scratch) if plan.pooled else None
        self.movers = MoverCollector(plan, scratch) if plan.movers else None

    def add(self, batch: Batch) -> None:
        plan, accumulator, metrics = self.plan, self.accumulator, self.plan.metric_names
        units, looks = units_in(batch, plan.by, accumulator, plan.cluster), plan.model.looks(batch)
        per_metric = [metric.discount(looks.table, looks.curves) for metric in plan.metrics]
        orders = orders_of(batch, plan.rankers, per_metric, plan.keep_logged)
        offered = [orders[LOGGED].slots.filled(discount, batch.shown) for discount in per_metric]

        rewarded = Selection(batch, batch.rewarded)
        reward, weights = rewarded.take(batch.reward).astype(np.float64), looks.weights(rewarded)
        discounts = {name: order.discounts(rewarded) for name, order in orders.items()}
        factors = gain_factors(discounts, metrics)
        for metric, total, logged in zip(metrics, offered, discounts[LOGGED], strict=True):
            # The placebo ties all shown documents, so each gets their mean discount.
            factors["placebo", metric] = (
                rewarded.broadcast(total / np.maximum(batch.shown, 1)) - logged
            )

        counts = traffic.log_counts(batch, units, rewarded, reward)
        accumulator.add(
            "traffic",
            Table.per_segment(
                "sum", counts | traffic.discount_sums(orders, metrics, offered, units)
            ),
        )
        traffic.tally_coverage(accumulator, orders)
        tally_units(accumulator, units)
        of_rewards = units.take(rewarded.impression_index)
        for clip, extremes in self.extremes.items():
            family = family_name("ips", clipped=clip is not None)
            corrected = reward * clipped_at(weights, clip)
            terms = {("reward",): corrected} | {
                column: corrected * f for column, f in factors.items()
            }
            firsts, sums = per_impression(rewarded.impression_index, list(terms.values()))
            tally_terms(accumulator, family, tuple(terms), sums, of_rewards.take(firsts))
            accumulator.add(
                f"{family}/weights",
                Table.per_segment("sum", weight_sums(weights, clip, of_rewards)),
            )
            extremes.search(orders, looks, units, (discounts, weights, of_rewards))
            if plan.model.fitted:
                free = weights <= (clip or np.inf)
                gradient = self._gradient(
                    terms, free, discounts, orders, looks, rewarded, of_rewards
                )
                accumulator.add(f"{family}/gradient", gradient)
            if clip is None:
                accumulator.add(
                    "positions", traffic.position_table(batch, looks, rewarded, reward, corrected)
                )
                self._tally_cells(looks.cells(rewarded, weights), weights, terms)
                if self.movers:
                    self.movers.add(batch, rewarded, terms)
        if self.pool:
            self.pool.add(batch, orders, looks, units, list(accumulator.segments))

    def _tally_cells(self, cells: Array, weights: Array, terms: dict[Column, Array]) -> None:
        """Sums by weight, which give the values under any other clip or strength of bias."""
        kept = {column: values for column, values in terms.items() if column[0] != "placebo"}
        self.accumulator.add(
            "cells", Table.sums(cells, {("rows",): None, ("weight",): weights, **kept})
        )
        self.accumulator.add("largest", Table.single("max", {("weight",): weights.max(initial=0)}))

    def _gradient(
        self,
        terms: dict[Column, Array],
        free: Array,
        discounts: dict[str, list[Array]],
        orders: dict[str, Ranking],
        looks: Propensities,
        rewarded: Selection,
        units: Units,
    ) -> Table:
        """How the sum of each term moves with the logarithm of each fitted chance."""
        slopes = -looks.exposed(rewarded, np.array(list(terms.values())) * free)
        parameters = looks.parameters(rewarded, rewarded.position)
        tables = [Table.sums(parameters, dict(zip(terms, slopes, strict=True)), units.segments)]
        # Under clicks@k the discount is a fitted chance too, at the ranker's own place.
        clicks = [
            number for number, metric in enumerate(self.plan.metrics) if metric.family == "clicks"
        ]
        for name, order in orders.items() if clicks else ():
            moved = dict.fromkeys(terms, np.zeros(len(rewarded)))
            for number in clicks:
                metric, gain = (
                    self.plan.metric_names[number],
                    terms["reward",] * discounts[name][number],
                )
                if name == LOGGED:
                    moved |= {("gain", other, metric): -gain for other in orders}
                moved["gain", name, metric] = gain
            places = np.minimum(order.places(rewarded), rewarded.batch.deepest)
            tables.append(Table.sums(looks.parameters(rewarded, places), moved, units.segments))
        return Table.combined(tables)

    def finish(self) -> PartialResult:
        for clip, extremes in self.extremes.items():
            if self.plan.pairs and self.accumulator.segments:
                self.accumulator.add(
                    f"{family_name('ips', clip is not None)}/extremes", extremes.table()
                )
        spills = {
            n: s for part in (self.pool, self.movers) if part for n, s in part.finish().items()
        }
        return PartialResult(self.accumulator.finish(), spills)
