"""Feeds the driver for a pooled estimator, whose weights are known only once the log has ended.

The pass writes two things to disk, by query: each document's summed propensity and discounts, and
the rewarded rows. A second step joins them, a few queries at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.engine.workers import Workers, dealt
from ranklens.estimators.base import Observed
from ranklens.estimators.driver import Driver
from ranklens.estimators.placement import Placement
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter, partitions
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator, Aggregates, PartialResult, Segment
from ranklens.summary.keys import TableKey
from ranklens.summary.segments import Units, segment_keys
from ranklens.summary.table import Table

# In place of a document, on the row whose "propensity" counts the query's impressions.
_WHOLE_QUERY = np.uint64(0xD6E8FEB86659FD93)
_PROPENSITY = "sum:propensity"
_PARAMETER = "parameter:"


def _keys_of(segments: Sequence[Segment]) -> Array:
    """Without --by the key is 0, which takes no room on disk."""
    return np.asarray(segment_keys(segments) - segment_keys([()]))


def _discount_columns(spec: EstimationSpec) -> dict[tuple[str, str], str]:
    keys = product((LOGGED, *spec.names), spec.metric_names)
    return {(ranker, metric): f"sum:{metric}:{ranker}" for ranker, metric in keys}


class PoolSums(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        super().__init__(spec, sums, scratch)
        self._columns = _discount_columns(spec)
        self._pairs = SumWriter(scratch, home="query")
        self._rewards = SpillWriter(scratch, buffer_bytes=8 << 20)

    def add(self, ranked: RankedBatch) -> None:
        batch, rewarded = ranked.batch, ranked.rewarded
        assert batch.docs is not None
        queries = mix(batch.queries)
        segments = _keys_of(list(self.sums.segments)).take(ranked.units.segments)

        def keyed(impression: Array, docs: Array) -> Rows:
            query, segment = queries.take(impression), segments.take(impression)
            return Rows(key=pair_keys(query + segment, docs), query=query, segment=segment)

        def add_sums(impression: Array, docs: Array, sums: Mapping[str, Array]) -> None:
            zeros = dict.fromkeys((_PROPENSITY, *self._columns.values()), np.zeros(len(docs)))
            self._pairs.add(Rows(keyed(impression, docs) | zeros | dict(sums)))

        weights = ranked.weights(ranked.all)
        of_rows = {_PROPENSITY: np.divide(1, weights, out=weights, where=weights > 0)}
        for (ranker, metric), column in self._columns.items():
            ranking, discount = ranked.rankings[ranker], ranked.metrics[metric]
            if listed := ranking.exposure(discount):
                add_sums(listed.impression_index, listed.docs, {column: listed.discounts})
            else:
                of_rows[column] = ranking.discounts(ranked.all, discount)
        add_sums(batch.impression_index, batch.docs, of_rows)
        whole = np.full(len(batch), _WHOLE_QUERY)
        add_sums(np.arange(len(batch)), whole, {_PROPENSITY: np.ones(len(batch))})

        rewards = keyed(rewarded.impression_index, rewarded.take(batch.docs))
        rewards["impression"] = rewarded.broadcast(batch.keys)
        rewards["reward"] = rewarded.take(batch.reward)
        rewards["position"] = rewarded.position
        if ranked.units.buckets is not None:
            rewards["bucket"] = rewarded.broadcast(ranked.units.buckets)
        # A pair's rewards fall on its positions as its propensity does, so they stand for those.
        rewards |= {_PARAMETER + name: own for name, own in ranked.parameters(rewarded).items()}
        self._rewards.add(rewards, rewards["query"])

    def finish(self) -> dict[str, Spill]:
        return {"pool pairs": self._pairs.finish(), "pool rewards": self._rewards.finish()}


def with_pooled(spec: EstimationSpec, collected: PartialResult, workers: Workers) -> Aggregates:
    """The pass's aggregates, with those of any pooled estimator."""
    if "pool pairs" not in collected.spills:
        return collected.aggregates
    pairs, rewards = collected.spills["pool pairs"], collected.spills["pool rewards"]
    join = _Join(spec, collected.aggregates.segments, pairs, rewards)
    shares = dealt(partitions(max(2 * pairs.rows, rewards.rows)), 4 * workers.jobs)
    return Aggregates.merged([collected.aggregates, *workers.map(join, shares)])


@dataclass(frozen=True)
class _Join:
    spec: EstimationSpec
    segments: tuple[Segment, ...]
    pairs: Spill
    rewards: Spill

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

    def _join(self, sums: Accumulator, pairs: Rows, partition: range, per_segment: bool) -> None:
        spec = self.spec
        index, segment_index = KeyIndex(pairs["key"]), KeyIndex(_keys_of(self.segments))

        def units_of(rows: Rows) -> Units:
            segments = segment_index.find(rows["segment"])
            return Units(segments, len(self.segments), rows.get("bucket"))

        home = pairs["query"] + pairs["segment"] if per_segment else pairs["query"]
        counters = index.find(pair_keys(home, np.full(pairs.count, _WHOLE_QUERY)))
        impressions, seen = pairs[_PROPENSITY][counters], pairs[_PROPENSITY] > 0
        weights = impressions / np.where(seen, pairs[_PROPENSITY], np.inf)
        totals = {key: pairs[column] for key, column in _discount_columns(spec).items()}
        discounts = {key: total / impressions for key, total in totals.items()}
        units = units_of(pairs)
        never_shown = Table.per_segment(
            "sum", {k: units.total(t * ~seen) for k, t in totals.items()}
        )
        drivers = [
            Driver(spec, weighting._replace(per_segment=per_segment), sums)
            for estimator in spec.estimators
            if estimator.pooled
            for weighting in spec.weightings(estimator)
        ]
        for driver in drivers:
            if not driver.clip:
                sums.add(TableKey("unshown", driver.weighting), never_shown)
            driver.extremes.meet(spec.pairs, discounts, weights, units)
            driver.finish()
        for rows in self.rewards.stream(partition):
            found = index.find(rows["key"] if per_segment else rows["key"] - rows["segment"])
            placed = Placement(
                impression=rows["impression"],
                units=units_of(rows),
                discounts={key: own[found] for key, own in discounts.items()},
                parameters={
                    name.removeprefix(_PARAMETER): rows[name]
                    for name in rows
                    if name.startswith(_PARAMETER)
                },
            )
            observed = Observed(rows["reward"], weights[found], rows["position"])
            for driver in drivers:
                driver.add(placed, observed)
                driver.add_weights({(): observed.weight}, placed.units)
