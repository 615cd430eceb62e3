"""The documents that a candidate swaps: those that come in, and the shown ones that they push out.

An *incoming* document has a ranker's discount in an impression that did not show it. In such an
impression, a shown document is *outgoing* if it counts for only one of candidate and baseline.
Sums are kept by position, so that they can be weighted again under another curve.
"""

from dataclasses import dataclass, replace

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows, take
from ranklens.click_models.base import ClickModel
from ranklens.click_models.position_based import PositionBased
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Exposure
from ranklens.rankers.selection import Selection
from ranklens.relevance.pair_sums import curves_of, trust_offsets
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator

SPILL = "swaps"
INCOMING = "sum:incoming:"  # then a ranker: its discount on the pair where that was not shown
# Each of these is followed by a candidate, and is a sum of its discount less the baseline's.
OUTGOING = "sum:outgoing:"  # over the rows on which the pair is outgoing
SHOWN = "sum:shown:"  # over all its shown rows
_TIMES_REWARD, _TIMES_CORRECTED = "sum:reward:", "sum:corrected:"  # then one of those two columns


def challengers(spec: EstimationSpec) -> list[str]:
    return [name for name in (LOGGED, *spec.names) if name != spec.options.baseline]


class SwapSums(Collector):
    """Sums on the first metric, per pair, position (0 if not shown) and curve."""

    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        super().__init__(spec, sums, scratch)
        self._cells = SumWriter(scratch, home="home")

    def add(self, ranked: RankedBatch) -> None:
        batch, shown, baseline = ranked.batch, ranked.shown, self.spec.options.baseline
        discount = ranked.metrics[self.spec.metric_names[0]]
        assert batch.docs is not None
        parts, swaps = [], {}
        for name in (LOGGED, *self.spec.names):
            incoming, rows = self._incoming(ranked, name)
            parts.append(self._keyed(ranked, incoming.impression_index, incoming.docs, rows))
            parts[-1][INCOMING + name] = incoming.discounts
            swaps[name] = np.bincount(incoming.impression_index, minlength=len(batch)) > 0

        curves = curves_of(ranked.propensities, shown)
        cells = self._keyed(ranked, shown.impression_index, shown.take(batch.docs), shown.indices)
        cells["position"] = shown.position
        if curves is not None:
            cells["curve"] = curves.astype(np.int64)
        reward, weights = shown.take(batch.reward).astype(np.float64), ranked.weights(shown)
        cells["sum:showings"] = np.ones(len(shown))
        cells["sum:exposure"] = 1 / weights
        cells["sum:rewards"] = reward
        cells["sum:rewards_squared"] = reward**2
        theirs = ranked.rankings[baseline].discounts(shown, discount)
        for name in challengers(self.spec):
            own = ranked.rankings[name].discounts(shown, discount)
            outgoing = shown.broadcast(swaps[name] | swaps[baseline]) & ((own > 0) != (theirs > 0))
            for kind, gain in ((SHOWN, own - theirs), (OUTGOING, (own - theirs) * outgoing)):
                cells[kind + name] = gain
                cells[_TIMES_REWARD + kind + name] = gain * reward
                cells[_TIMES_CORRECTED + kind + name] = gain * reward * weights

        cells = Rows.concat([cells, *parts])
        cell = (cells["curve"] * UNSHOWN + cells["position"]).view(np.uint64)
        cells["key"] = pair_keys(mix(cells["pair"]), mix(cell))
        self._cells.add(cells)

    def _incoming(self, ranked: RankedBatch, name: str) -> tuple[Exposure, Array | None]:
        """With their rows in the batch, unless they come from a run."""
        batch, ranking, shown = ranked.batch, ranked.rankings[name], ranked.shown
        assert batch.docs is not None
        # Past an impression's last position the logged order has nothing to set against them.
        discount = replace(ranked.metrics[self.spec.metric_names[0]], ends_with_list=True)
        if listed := ranking.exposure(discount):
            seen = pair_keys(mix(shown.impression_index.astype(np.uint64)), shown.take(batch.docs))
            index = KeyIndex(seen, np.zeros(len(seen), np.int64), absent=1)
            keys = pair_keys(mix(listed.impression_index.astype(np.uint64)), listed.docs)
            new = np.flatnonzero((index.find(keys) == index.absent) & (listed.discounts > 0))
            return Exposure(*(column.take(new) for column in listed)), None
        rows, discounts = Selection(batch, np.flatnonzero(batch.position == UNSHOWN)), np.zeros(0)
        if len(rows):
            discounts = ranking.discounts(rows, discount)
            rows, discounts = rows.subset(np.flatnonzero(discounts)), discounts[discounts > 0]
        return Exposure(rows.impression_index, rows.take(batch.docs), discounts), rows.indices

    def _keyed(
        self, ranked: RankedBatch, impression: Array, docs: Array, rows: Array | None
    ) -> Rows:
        batch = ranked.batch
        home = mix(batch.queries).take(impression)
        keyed = Rows(pair=pair_keys(home, docs), home=home)
        keyed["position"] = keyed["curve"] = np.zeros(len(docs), np.int64)
        keyed["has_ids"] = (docs != EMPTY_KEY) & (batch.queries != EMPTY_KEY).take(impression)
        if self.spec.options.to_rate:
            # A run is held as keys, so its documents get a stand-in for an id.
            keyed["doc_key"], keyed["from_run"] = docs, np.full(len(docs), rows is None)
            keyed["doc"] = take(batch.doc_ids, keyed["position"] if rows is None else rows)
            keyed["query"] = take(batch.ids["query"], impression)
        return keyed

    def finish(self) -> dict[str, Spill]:
        return {SPILL: self._cells.finish()}


def per_pair(cells: Rows) -> Rows:
    return summed([Rows(cells, key=cells["pair"])])


def incoming_gain(pairs: Rows, ranker: str, baseline: str) -> Array:
    """Exactly 0 for a document that both bring in at the same places."""
    own, theirs = pairs[INCOMING + ranker], pairs[INCOMING + baseline]
    return np.asarray(np.where(np.isclose(own, theirs, rtol=1e-9, atol=0), 0, own - theirs))


@dataclass(frozen=True)
class Reweighted:
    """Cells under a click model, which need not be that of the pass."""

    cells: Rows
    propensity: Array | None  # of each cell; None to keep the pass's
    trust: Array

    @staticmethod
    def of(cells: Rows, model: ClickModel, of_pass: ClickModel) -> "Reweighted":
        """Only a position-based curve can stand in for the pass's propensities."""
        position = np.maximum(cells["position"], 1)
        if not isinstance(model, PositionBased):
            return Reweighted(cells, None, np.zeros(cells.count))
        assert not model.key_columns or model.key_columns == of_pass.key_columns
        curve = cells["curve"] if model.key_columns else None
        table = np.array([own.to(int(position.max(initial=1))) for own in model.curves])
        propensity = table[0 if curve is None else curve, position - 1]
        return Reweighted(cells, propensity, trust_offsets(model, curve, position))

    @property
    def exposure(self) -> Array:
        if self.propensity is None:
            return np.asarray(self.cells["sum:exposure"])
        return np.asarray(self.cells["sum:showings"] * self.propensity)

    def by_log(self, column: str) -> float:
        """A column of discounts, each times its row's attractiveness as `ips` takes it to be."""
        if self.propensity is None:
            return float(self.cells[_TIMES_CORRECTED + column].sum())
        corrected = self.cells[_TIMES_REWARD + column] / np.maximum(self.propensity, 1e-100)
        return float(corrected.sum() - self.cells[column] @ self.trust)


def per_position(cells: Rows) -> Rows:
    """The sums alone, over all pairs."""
    sums = {name: column for name, column in cells.items() if name.startswith("sum:")}
    key = cells["curve"] * UNSHOWN + cells["position"]
    return summed([Rows(sums, key=key, curve=cells["curve"], position=cells["position"])])
