"""The pass of `judgments`: sums per query and document, for more pairs than fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows, take
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.click_models.trust_bias import trust_rewards
from ranklens.engine.workers import Workers, pulse
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter, partitions
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import PartialResult


def reward_sums(shown: Selection) -> dict[str, Array]:
    reward = shown.take(shown.batch.reward).astype(np.float64)
    return {
        "sum:showings": np.ones(len(shown)),
        "sum:rewards": reward,
        "sum:rewards_squared": reward**2,
    }


def look_sums(model: ClickModel, propensities: Propensities, shown: Selection) -> dict[str, Array]:
    """`trust` is the reward that a row can expect from its position alone."""
    weights = propensities.weights(shown)
    trust = trust_rewards(model, propensities, shown, weights)
    return {
        "sum:exposure": 1 / weights,
        "sum:exposure_squared": weights**-2,
        "sum:trust": trust.expected if trust else np.zeros(len(shown)),
    }


class PairSums:
    """One task's share of the pass. It leaves out rows that were not shown, or lack a query."""

    def __init__(self, model: ClickModel, scratch: Location) -> None:
        self._model = model
        self._pairs = SumWriter(scratch, home="home")

    def add(self, batch: Batch) -> None:
        assert batch.docs is not None and batch.doc_ids is not None
        named = batch.per_row(batch.queries != EMPTY_KEY)
        rows = Selection(batch, np.flatnonzero(named & (batch.position != UNSHOWN)))
        if not len(rows):
            return
        home = rows.broadcast(mix(batch.queries))
        sums = {
            "key": pair_keys(home, rows.take(batch.docs)),
            "home": home,
            "query": take(batch.ids["query"], rows.impression_index),
            "doc": take(batch.doc_ids, rows.indices),
            "sum:position": rows.position.astype(np.float64),
            **reward_sums(rows),
            **look_sums(self._model, self._model.propensities(batch), rows),
        }
        self._pairs.add(Rows(sums))

    def finish(self) -> PartialResult:
        return PartialResult(spills={"judged pairs": self._pairs.finish()})


@dataclass(frozen=True)
class Pairs:
    """Each pair once, on disk, in parts that each hold whole queries."""

    parts: list[Spill]
    totals: dict[str, float]  # of the sums, over all pairs

    @staticmethod
    def of(collected: PartialResult, workers: Workers, scratch: Location) -> "Pairs":
        spill = collected.spills["judged pairs"]
        task = partial(_added_up, spill, scratch)
        done = workers.map(task, partitions(2 * spill.rows), "Adding up", spill.rows)
        totals: dict[str, float] = {}
        for _, own in done:
            totals |= {name: totals.get(name, 0) + total for name, total in own.items()}
        return Pairs([part for part, _ in done if part.rows], totals)

    @property
    def count(self) -> int:
        return sum(part.rows for part in self.parts)


def _added_up(spill: Spill, scratch: Location, partition: range) -> tuple[Spill, dict[str, float]]:
    def pieces() -> Iterator[Rows]:
        for rows in spill.stream(partition):
            pulse(rows.count)
            yield rows

    pairs, writer = summed(pieces()), SpillWriter(scratch)
    writer.add(pairs, None)
    return writer.finish(), {n: float(c.sum()) for n, c in pairs.items() if n.startswith("sum:")}
