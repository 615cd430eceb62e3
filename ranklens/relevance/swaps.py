"""The documents that a candidate swaps: those that come in, and the shown ones that they push out.

An *incoming* document has a ranker's discount in an impression that did not show it. In such an
impression, a shown document is *outgoing* if it counts for only one of candidate and baseline. A
row's *gain* is its discount under the candidate less that under the baseline.
"""

from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows, take
from ranklens.click_models.base import ClickModel
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.metrics import Discount
from ranklens.rankers.ranking import Exposure
from ranklens.rankers.selection import Selection
from ranklens.relevance.pair_sums import look_sums, reward_sums
from ranklens.relevance.rating_files import Ratings
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.storage.sums import SumWriter
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import GOAL

SPILL = "swaps"
# Each of these columns' names goes on with a ranker's.
INCOMING = "sum:incoming:"  # its discount on the pair, where that was not shown
OUTGOING = "sum:outgoing:"  # its gain on the rows on which the pair is outgoing
OUTGOING_BY_LOG = "sum:outgoing by log:"  # what those rows add to its difference under ips
SHOWN_BY_LOG = "sum:shown by log:"  # what all the pair's rows add


def challengers(spec: EstimationSpec) -> list[str]:
    return [name for name in spec.names if name != spec.options.baseline]


def _models(spec: EstimationSpec) -> list[ClickModel]:
    """A verdict must hold under each of these. The list to rate needs only the first."""
    assumed = spec.assumptions[GOAL].values() if spec.options.ratings else ()
    return list(dict.fromkeys([spec.model, *(model for own in assumed for model in own.models)]))


def under(pairs: Rows, model: ClickModel, spec: EstimationSpec) -> Rows:
    """The pairs with one model's sums under their plain names."""
    models, own = _models(spec), Rows(pairs)
    # Sums that depend on the discount alone are kept under the first model that has it.
    first = next(one for one in models if spec.discounting(one) is spec.discounting(model))
    for prefix in (f"sum:{models.index(first)}:", f"sum:{models.index(model)}:"):
        own |= {name.removeprefix(prefix): pairs[name] for name in pairs if name.startswith(prefix)}
    return own


def incoming_gain(pairs: Rows, ranker: str, baseline: str) -> Array:
    """Exactly 0 for a document that both bring in at the same places."""
    own, theirs = pairs[INCOMING + ranker], pairs[INCOMING + baseline]
    return np.asarray(np.where(np.isclose(own, theirs, rtol=1e-9, atol=0), 0, own - theirs))


class SwapSums(Collector):
    """Sums per query and document, on the first metric and under each click model."""

    learns = True

    def __init__(
        self, spec: EstimationSpec, sums: Accumulator, scratch: Location, ratings: Ratings | None
    ) -> None:
        super().__init__(spec, sums, scratch)
        # The list to rate draws on every shown pair. Ratings alone need only those that have one.
        self._rated = KeyIndex(ratings.keys) if ratings and not spec.options.to_rate else None
        self._pairs = SumWriter(scratch, home="home")

    def add(self, ranked: RankedBatch) -> None:
        batch, spec = ranked.batch, self.spec
        shown, of_shown = self._shown_that_count(ranked)
        of_shown |= reward_sums(shown)
        of_unshown: list[Rows] = []
        models = _models(spec)
        # Only under clicks@k do the discounts differ between models.
        for discounting in dict.fromkeys(map(spec.discounting, models)):
            numbers = [
                n for n, model in enumerate(models) if spec.discounting(model) is discounting
            ]
            discount, swapping = ranked.metrics_under(discounting)[spec.metric_names[0]], {}
            for name in (spec.options.baseline, *challengers(spec)):
                (impression, docs, discounts), rows = _incoming(ranked, name, discount)
                of_unshown.append(self._keyed(batch, impression, docs, rows))
                of_unshown[-1][f"sum:{numbers[0]}:{INCOMING}{name}"] = discounts
                swapping[name] = np.bincount(impression, minlength=len(batch)) > 0
            gains = self._gains(ranked, shown, discount, swapping)
            for name, (gain, is_outgoing) in gains.items():
                of_shown[f"sum:{numbers[0]}:{OUTGOING}{name}"] = gain * is_outgoing
            for number in numbers:
                sums = _shown_sums(ranked, shown, models[number], gains)
                of_shown |= {f"sum:{number}:{name}": column for name, column in sums.items()}
        self._pairs.add(of_shown, *of_unshown)

    def _shown_that_count(self, ranked: RankedBatch) -> tuple[Selection, Rows]:
        """With their keys. Unrated pairs matter only by their total under ips, so share a key."""
        batch, shown = ranked.batch, ranked.shown
        assert batch.docs is not None
        keyed = self._keyed(batch, shown.impression_index, shown.take(batch.docs), shown.indices)
        if self._rated is None:
            return shown, keyed
        is_rated = self._rated.find(keyed["key"]) != self._rated.absent
        keyed = Rows({name: np.where(is_rated, keys, EMPTY_KEY) for name, keys in keyed.items()})
        if any(
            model.has_trust_bias for model in _models(self.spec)
        ):  # unrewarded rows count there too
            return shown, keyed
        kept = np.flatnonzero(is_rated | (shown.take(batch.reward) != 0))
        return shown.subset(kept), keyed.take(kept)

    def _gains(
        self, ranked: RankedBatch, shown: Selection, discount: Discount, swapping: dict[str, Array]
    ) -> dict[str, tuple[Array, Array]]:
        """By candidate: each shown row's gain, and whether the row is outgoing."""
        baseline, gains = self.spec.options.baseline, {}
        theirs = ranked.rankings[baseline].discounts(shown, discount)
        for name in challengers(self.spec):
            own = ranked.rankings[name].discounts(shown, discount)
            has_incoming = shown.broadcast(swapping[name] | swapping[baseline])
            gains[name] = own - theirs, has_incoming & ((own > 0) != (theirs > 0))
        return gains

    def _keyed(self, batch: Batch, impression: Array, docs: Array, rows: Array | None) -> Rows:
        """`rows` are the documents' own in the batch. Those from a run have none."""
        home = mix(batch.queries).take(impression)
        keyed = Rows(key=pair_keys(home, docs), home=home)
        if self.spec.options.to_rate:
            keyed["has_ids"] = (docs != EMPTY_KEY) & (batch.queries != EMPTY_KEY).take(impression)
            keyed["query"] = take(batch.ids["query"], impression)
            # A run is held as keys, so its documents get a stand-in until it is read again.
            keyed["doc"] = take(batch.doc_ids, np.zeros(len(docs), int) if rows is None else rows)
            keyed["doc_key"] = docs
            keyed["from_run"] = np.full(len(docs), rows is None)
        return keyed

    def finish(self) -> dict[str, Spill]:
        return {SPILL: self._pairs.finish()}


def _incoming(ranked: RankedBatch, name: str, discount: Discount) -> tuple[Exposure, Array | None]:
    """With their rows in the batch, unless they come from a run."""
    batch, ranking = ranked.batch, ranked.rankings[name]
    assert batch.docs is not None
    # Past an impression's last position the logged order has nothing to set against them.
    discount = replace(discount, ends_with_list=True)
    if listed := ranking.incoming(discount):
        return listed, None
    rows, discounts = Selection(batch, np.flatnonzero(batch.position == UNSHOWN)), np.zeros(0)
    if len(rows):
        discounts = ranking.discounts(rows, discount)
        rows, discounts = rows.subset(np.flatnonzero(discounts)), discounts[discounts > 0]
    return Exposure(rows.impression_index, rows.take(batch.docs), discounts), rows.indices


def _shown_sums(
    ranked: RankedBatch, shown: Selection, model: ClickModel, gains: dict[str, tuple[Array, Array]]
) -> dict[str, Array]:
    sums = look_sums(model, ranked.propensities_under(model), shown)
    by_log = (ranked.reward_of(shown, GOAL) - sums["sum:trust"]) / sums["sum:exposure"]
    for name, (gain, is_outgoing) in gains.items():
        sums[OUTGOING_BY_LOG + name] = gain * is_outgoing * by_log
        sums[SHOWN_BY_LOG + name] = gain * by_log
    return sums
