"""Feeds the driver for a pooled estimator, whose weights are known only once the log has ended.

The pass writes two things to disk, by query: each document's summed propensity and discounts, and
the rewarded rows. A second step joins them, a few queries at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.click_models.base import ClickModel
from ranklens.click_models.trust_bias import TrustRewards, trust_rewards
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.engine.workers import Workers, dealt
from ranklens.estimators.base import Observed, RowSet
from ranklens.estimators.driver import Driver
from ranklens.estimators.placement import Discounts, Placement, WeightedRows
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter, partitions
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator, Aggregates, PartialResult, Segment
from ranklens.summary.keys import SHOWN, TableKey, Weighting
from ranklens.summary.segments import Units, segment_keys
from ranklens.summary.table import Table

_WHOLE_QUERY = np.uint64(0xD6E8FEB86659FD93)  # in place of a document, to count impressions
_PAIRS, _REWARDS = "pool pairs", "pool rewards: "


def _keys_of(segments: Sequence[Segment]) -> Array:
    """Without --by the key is 0, which takes no room on disk."""
    return np.asarray(segment_keys(segments) - segment_keys([()]))


class _Columns:
    """The names on disk, of what differs between click models."""

    def __init__(self, spec: EstimationSpec) -> None:
        self.number = {model: number for number, model in enumerate(spec.models)}
        self.propensity = {model: f"sum:propensity:{n}" for model, n in self.number.items()}
        self.discounts = {
            model: {
                (ranker, metric): f"sum:{self.number[model]}:{metric}:{ranker}"
                for ranker, metric in product((LOGGED, *spec.names), spec.metric_names)
            }
            for model in map(spec.discounting, spec.models)
        }


class PoolSums(Collector):
    learns = True

    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        super().__init__(spec, sums, scratch)
        self._columns = _Columns(spec)
        self._pairs = SumWriter(scratch, home="query")
        self._rewards = {name: SpillWriter(scratch, 8 << 20) for name in spec.rewards}

    def add(self, ranked: RankedBatch) -> None:
        batch, columns = ranked.batch, self._columns
        assert batch.docs is not None
        queries = mix(batch.queries)
        segments = _keys_of(list(self.sums.segments)).take(ranked.units.segments)
        names = [*columns.propensity.values()]
        names += [name for own in columns.discounts.values() for name in own.values()]

        def keyed(impression: Array, docs: Array) -> Rows:
            query, segment = queries.take(impression), segments.take(impression)
            return Rows(key=pair_keys(query + segment, docs), query=query, segment=segment)

        def add_sums(impression: Array, docs: Array, sums: Mapping[str, Array]) -> None:
            zeros = dict.fromkeys(names, np.zeros(len(docs)))
            self._pairs.add(Rows(keyed(impression, docs) | zeros | dict(sums)))

        of_rows = {}
        for model, column in columns.propensity.items():
            weights = ranked.weights(ranked.all, model)
            of_rows[column] = np.divide(1, weights, np.zeros(len(weights)), where=weights > 0)
        for model, own in columns.discounts.items():
            for (ranker, metric), column in own.items():
                ranking, discount = ranked.rankings[ranker], ranked.metrics_under(model)[metric]
                if listed := ranking.exposure(discount):
                    add_sums(listed.impression_index, listed.docs, {column: listed.discounts})
                else:
                    of_rows[column] = ranking.discounts(ranked.all, discount)
        add_sums(batch.impression_index, batch.docs, of_rows)
        counter = {names[0]: np.ones(len(batch))}
        add_sums(np.arange(len(batch)), np.full(len(batch), _WHOLE_QUERY), counter)
        trusting = any(model.has_trust_bias for model in columns.number)
        for reward, writer in self._rewards.items():
            rows = ranked.rows(RowSet.SHOWN if trusting else RowSet.REWARDED, reward)
            held = keyed(rows.impression_index, rows.take(batch.docs))
            writer.add(Rows(held | self._described(ranked, rows, reward)), held["query"])

    def _described(self, ranked: RankedBatch, rows: Selection, reward: str) -> Rows:
        held = Rows(impression=rows.broadcast(ranked.batch.keys), position=rows.position)
        held["reward"] = rows.take(ranked.rewards(reward))
        if ranked.units.buckets is not None:
            held["bucket"] = rows.broadcast(ranked.units.buckets)
        for model, number in self._columns.number.items():
            # A pair's rewards fall on its positions as its propensity does, so they stand for it.
            for ranker, own in ranked.parameters(rows, model).items():
                held[f"parameter:{number}:{ranker}"] = own
            weights = ranked.weights(rows, model)
            if trust := trust_rewards(model, ranked.propensities_under(model), rows, weights):
                held[f"trust:{number}"], held[f"per_unit:{number}"] = trust
        return held

    def finish(self) -> dict[str, Spill]:
        rewards = {_REWARDS + name: writer.finish() for name, writer in self._rewards.items()}
        return {_PAIRS: self._pairs.finish(), **rewards}


def with_pooled(spec: EstimationSpec, collected: PartialResult, workers: Workers) -> Aggregates:
    """The pass's aggregates, with those of any pooled estimator."""
    if _PAIRS not in collected.spills:
        return collected.aggregates
    pairs = collected.spills[_PAIRS]
    rewards = {name: collected.spills[_REWARDS + name] for name in spec.rewards}
    parts = partitions(max(2 * pairs.rows, *(own.rows for own in rewards.values())))
    join = _Join(spec, collected.aggregates.segments, pairs, rewards)
    return Aggregates.merged(
        [collected.aggregates, *workers.map(join, dealt(parts, 4 * workers.jobs))]
    )


class _Pool:
    """Some queries' documents, with their mean propensities and discounts."""

    def __init__(self, spec: EstimationSpec, pairs: Rows, per_segment: bool) -> None:
        self.spec, self.columns, self.pairs = spec, _Columns(spec), pairs
        self.index = KeyIndex(pairs["key"])
        home = pairs["query"] + pairs["segment"] if per_segment else pairs["query"]
        counters = self.index.find(pair_keys(home, np.full(pairs.count, _WHOLE_QUERY)))
        first = pairs[self.columns.propensity[spec.model]]
        self.impressions, self.seen = first[counters], first > 0

    def weights(self, model: ClickModel, chosen: Array | slice) -> Array:
        total = self.pairs[self.columns.propensity[model]][chosen]
        return np.asarray(self.impressions[chosen] / np.where(total > 0, total, np.inf))

    def discounts(self, model: ClickModel, chosen: Array | slice) -> Discounts:
        columns, impressions = (
            self.columns.discounts[self.spec.discounting(model)],
            self.impressions[chosen],
        )
        return {key: self.pairs[name][chosen] / impressions for key, name in columns.items()}

    def weighted(self, rows: Rows, found: Array, units: Units, model: ClickModel) -> WeightedRows:
        number = self.columns.number[model]
        prefix, trust = f"parameter:{number}:", None
        if model.has_trust_bias:
            trust = TrustRewards(rows[f"trust:{number}"], rows[f"per_unit:{number}"])
        return WeightedRows(
            placed=Placement(rows["impression"], units, self.discounts(model, found)),
            observed=Observed(rows["reward"], self.weights(model, found), rows["position"]),
            parameters={n.removeprefix(prefix): rows[n] for n in rows if n.startswith(prefix)},
            trust=trust,
        )


@dataclass(frozen=True)
class _Join:
    spec: EstimationSpec
    segments: tuple[Segment, ...]
    pairs: Spill
    rewards: dict[str, Spill]

    def __call__(self, own_partitions: list[range]) -> Aggregates:
        sums = Accumulator()
        sums.numbers(self.segments)
        for partition in own_partitions:
            if pairs := summed(self.pairs.stream(partition)):
                across = Rows(pairs, key=pairs["key"] - pairs["segment"])
                if self.spec.by:
                    self._join(sums, pairs, partition, per_segment=True)
                    across = summed([across])
                self._join(sums, across, partition, per_segment=False)
        return sums.finish()

    def _units(self, rows: Rows) -> Units:
        segments = KeyIndex(_keys_of(self.segments)).find(rows["segment"])
        return Units(segments, len(self.segments), rows.get("bucket"))

    def _join(self, sums: Accumulator, pairs: Rows, partition: range, per_segment: bool) -> None:
        spec, pool, units = self.spec, _Pool(self.spec, pairs, per_segment), self._units(pairs)
        weightings = [w._replace(per_segment=per_segment) for w in spec.weightings(pooled=True)]
        drivers = [Driver(spec, weighting, sums) for weighting in weightings]
        totals = pool.columns.discounts[spec.model].items()
        never_shown = {key: units.total(pairs[name] * ~pool.seen) for key, name in totals}
        for name in {weighting.estimator for weighting in weightings}:
            key = TableKey("unshown", Weighting(name, per_segment=per_segment))
            sums.add(key, Table.per_segment("sum", never_shown))
        for reward, spill in self.rewards.items():
            for rows in spill.stream(partition):
                found = pool.index.find(rows["key"] - (0 if per_segment else rows["segment"]))
                rows_under = cache(partial(pool.weighted, rows, found, self._units(rows)))
                rewarded = np.flatnonzero(rows["reward"])
                for driver in (driver for driver in drivers if driver.weighting.reward == reward):
                    driver.add(rows_under)
                    if driver.weighting.curve == SHOWN:
                        shown = rows_under(driver.assumption.model)
                        weights = shown.observed.weight[rewarded]
                        driver.add_weights({(): weights}, shown.placed.units.take(rewarded))
        every = slice(None)
        for driver in drivers:
            for model in driver.assumption.models:
                discounts, weights = pool.discounts(model, every), pool.weights(model, every)
                driver.extremes.meet(driver.pairs_under(model), discounts, weights, units)
            driver.finish()
