"""The list of pairs whose ratings would decide a verdict.

A pair's weight is the discount that hangs on its rating: where it comes in or goes out, the
candidate's discount less the baseline's, summed over the log. Some well-measured pairs that stay
are listed too, because the outgoing ones alone are too few and too poor to show what each rating
is worth.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows, take
from ranklens.engine.workers import Workers, dealt
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.inputs.shards import Piece, Shard
from ranklens.io.log import Log
from ranklens.relevance.grades import rounded
from ranklens.relevance.ids import strings
from ranklens.relevance.rating_files import Ratings
from ranklens.relevance.swaps import OUTGOING, challengers, incoming_gain, under
from ranklens.storage.csv_text import csv_text
from ranklens.storage.spill import Spill, partitions
from ranklens.storage.sums import summed

MOST_PAIRS = 100_000
ANCHORS = (60, 300)  # the least and the most pairs that are listed only to learn the worths
_KEPT = ("key", "query", "doc", "doc_key", "from_run")


@dataclass(frozen=True)
class _Shortlist:
    swapped: Rows  # the heaviest
    anchors: Rows  # the most shown
    weight: float  # of all swapped pairs, listed or not
    count: int
    rated_anchors: int

    @staticmethod
    def joined(parts: "list[_Shortlist]") -> "_Shortlist":
        return _Shortlist(
            _top(Rows.concat([part.swapped for part in parts]), MOST_PAIRS),
            _top(Rows.concat([part.anchors for part in parts]), ANCHORS[1]),
            sum(part.weight for part in parts),
            sum(part.count for part in parts),
            sum(part.rated_anchors for part in parts),
        )


def _top(pairs: Rows, count: int) -> Rows:
    """Equal weights go by key, not by row order."""
    return pairs.take(np.lexsort((pairs["key"], -pairs["weight"]))[:count])


def _shortlist(
    spec: EstimationSpec, ratings: Ratings | None, sums: Spill, parts: list[range]
) -> list[_Shortlist]:
    """At most one, for all these partitions."""
    found: list[_Shortlist] = []
    for own in filter(None, (summed(sums.stream(part)) for part in parts)):
        pairs = under(own, spec.model, spec)
        gains = [
            incoming_gain(pairs, name, spec.options.baseline) + pairs[OUTGOING + name]
            for name in challengers(spec)
        ]
        weight, showings = rounded(np.abs(gains).max(axis=0).round(9)), pairs["sum:showings"]
        rated = ~np.isnan(ratings.of(pairs["key"])) if ratings else np.zeros(pairs.count, bool)
        is_open, stays = pairs["has_ids"] & ~rated, (weight == 0) & (showings > 0)
        ids = {name: pairs[name] for name in _KEPT}
        swapped = Rows(ids, weight=weight).filter(is_open & (weight > 0))
        anchors = Rows(ids, weight=showings).filter(is_open & stays)
        total, done = float(swapped["weight"].sum()), int(np.count_nonzero(rated & stays))
        found.append(_Shortlist(swapped, anchors, total, swapped.count, done))
        found = [_Shortlist.joined(found)]
    return found


@dataclass(frozen=True)
class ToRate:
    """From the heaviest pair down. Weights are shares, and add up to 1 unless some are left off."""

    pairs: Rows
    left_off: int

    @staticmethod
    def of(
        spec: EstimationSpec, ratings: Ratings | None, sums: Spill, workers: Workers
    ) -> "ToRate":
        shares = dealt(partitions(sums.rows), 2 * workers.jobs)
        found = workers.map(partial(_shortlist, spec, ratings, sums), shares)
        listed = _Shortlist.joined([one for own in found for one in own])
        swapped = listed.swapped
        if not swapped.count:
            return ToRate(swapped, 0)
        # Anchors get the weight that puts them inside the first 80%, where any rater gets to.
        needed = _covering(swapped["weight"] / listed.weight, 0.7) or swapped.count
        wanted = int(np.clip(needed // 3, *ANCHORS)) - listed.rated_anchors
        anchors = _top(listed.anchors, max(0, wanted))
        anchors["weight"] = np.full(anchors.count, swapped["weight"][needed - 1])
        pairs = _top(Rows.concat([swapped, anchors]), swapped.count + anchors.count)
        pairs["weight"] = pairs["weight"] / (listed.weight + anchors["weight"].sum())
        return ToRate(pairs, listed.count - swapped.count)

    def covering(self, share: float) -> int | None:
        return _covering(self.pairs["weight"], share)

    def text(self, log: Log) -> str:
        pairs = self.pairs
        if not pairs.count:
            return "query,doc,weight,rating\n"
        in_runs = _ids_in_runs(log, pairs["doc_key"][pairs["from_run"]])
        queries, docs = (strings(pairs[name]).to_pylist() for name in ("query", "doc"))
        for row in np.flatnonzero(pairs["from_run"]):
            docs[row] = in_runs[int(pairs["doc_key"][row])]
        rows = zip(queries, docs, rounded(pairs["weight"], 4).tolist(), strict=True)
        return csv_text([{"query": q, "doc": d, "weight": w, "rating": ""} for q, d, w in rows])


def _covering(shares: Array, wanted: float) -> int | None:
    """How many of the first shares add up to `wanted`, if they all do."""
    count = int(np.searchsorted(shares.cumsum().round(9), wanted)) + 1
    return count if count <= len(shares) else None


def _ids_in_runs(log: Log, keys: Array) -> dict[int, str]:
    """Runs are held as keys, so they are read again for these documents' own ids."""
    found: dict[int, str] = {}
    for run, sources in log.runs.values():
        pieces = tuple(Piece(number, source, None) for number, source in enumerate(sources))
        for rows in replace(run, doc_ids=True).rows(Shard(pieces, 0), Counter()):
            own, firsts, _ = np.intersect1d(rows["doc"], keys, return_indices=True)
            ids = strings(take(rows["doc_id"], firsts)).to_pylist()
            found |= zip(own.tolist(), ids, strict=True)
            if not len(keys := np.setdiff1d(keys, own)):
                return found
    return found
