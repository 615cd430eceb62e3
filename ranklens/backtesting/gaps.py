"""How far the control's log misjudges another arm's rewards, under some propensities.

A *record* is a query and a document in one arm: n showings, N_k of them at position k, where they
earned C_k. Its attractiveness and its exposure are

    â = Σ_k (C_k / p_k − N_k · b/k) / n        E = Σ_k N_k · p_k

The control A predicts the rewards of arm B with the error

    gap = Σ E(B) · (â(A) − â(B))

For rankers with one order per query, that is exactly what A's log predicts less what B earned.
B's raw rewards would not do in its place: a personalised ranker earns more than exposure times mean
attractiveness. Only the pairs that both arms nearly always show are *covered*, since the others
were shown to different users in each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.backtesting.counting import HALVES, WHOLE_QUERY, half_of, record_keys
from ranklens.engine.workers import Workers, dealt, pulse
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.pairs import CELLS
from ranklens.storage.spill import Spill, partitions
from ranklens.storage.sums import summed
from ranklens.summary.aggregates import PartialResult
from ranklens.summary.segments import segment_keys

COVERED = 0.95
"""The share of its query's impressions in which each arm must show a document."""

NONE = -1


@dataclass(frozen=True)
class Plan:
    """What each group is compared with, and under which curve. NONE stands for nothing."""

    controls: Array  # a group's number
    curves: Sequence[Curve]
    curve_index: Array  # by group and half of the queries


def gap_sums(plan: Plan, collected: PartialResult, workers: Workers) -> dict[str, Array]:
    """Sums over the covered pairs, with an entry for each group.

    `slopes` holds the gap's derivatives by group and half: in b, and then in each log p_k.
    """
    showings, rewards = collected.spills["arm showings"], collected.spills["arm rewards"]
    task = _Gaps(plan, segment_keys(collected.aggregates.segments), showings, rewards)
    shares = dealt(partitions(2 * showings.rows), workers.jobs) or [[]]
    parts = workers.map(task, shares, "Comparing the arms", showings.rows)
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}


_OF_PAIRS = ("gap", "variance", "covered", "with arm", "with control")
_OF_REWARDS = ("squares", "control reward", "control squares")
_OF_QUERIES = ("gap²", "gap·covered", "covered²")


@dataclass(frozen=True)
class _Gaps:
    plan: Plan
    groups: Array  # their keys
    showings: Spill
    rewards: Spill

    def __call__(self, shares: Sequence[range]) -> dict[str, Array]:
        sums = {name: np.zeros(len(self.groups)) for name in _OF_PAIRS + _OF_REWARDS + _OF_QUERIES}
        sums["slopes"] = np.zeros((len(self.groups), len(HALVES), CELLS + 1))
        for partition in shares:
            parts = chain(self.showings.stream(partition), self.rewards.stream(partition))
            if cells := summed(parts):
                pulse(cells.count)
                self._add(sums, *self._records(cells))
        return sums

    def _records(self, cells: Rows) -> tuple[Rows, Rows]:
        """The records, and their cells in the same order."""
        cells["number"] = KeyIndex(self.groups).find(cells["group"])
        cells["curve"] = self.plan.curve_index[cells["number"], half_of(cells["query"])]
        cells["key"] = record_keys(cells["query"], cells["group"], cells["doc"])
        order, starts = ragged.group_by(cells["key"])
        cells = cells.take(order)
        propensity, trust = self._under_curves(cells["curve"], cells["position"])
        showings, nothing = cells["sum:showings"], np.zeros(cells.count)
        reward, squares = cells.get("sum:reward", nothing), cells.get("sum:squares", nothing)
        cells["exposure"], cells["corrected"] = showings * propensity, reward / propensity
        cells["per trust"] = showings / cells["position"]

        def total(values: Array) -> Array:
            return ragged.sums(values, starts)

        records = Rows(
            {name: cells[name] for name in ("key", "query", "group", "number", "doc", "curve")}
        )
        records = records.take(starts[:-1])
        records["first"], records["cells"] = starts[:-1], np.diff(starts)
        records["reward"], records["squares"] = total(reward), total(squares)
        n = records["n"] = total(showings)
        records["exposure"] = total(cells["exposure"])
        records["earned"] = total(reward - cells["exposure"] * trust)  # not owed to position alone
        mean = records["attractiveness"] = total(cells["corrected"] - showings * trust) / n
        # The spread of the rows' terms. A single row's square stands in for its variance.
        own = total(squares / propensity**2 - 2 * cells["corrected"] * trust + showings * trust**2)
        joint = total(squares / propensity - reward * trust)
        several, degrees = n > 1, np.maximum(n - 1, 1)
        records["variance"] = np.maximum(own / n - several * mean**2, 0) / degrees
        records["with reward"] = (joint - several * mean * records["reward"]) / degrees
        return records, cells

    def _under_curves(self, curve_index: Array, position: Array) -> tuple[Array, Array]:
        """Each cell's p_k and b/k."""
        propensity, trust = np.ones(len(position)), np.zeros(len(position))
        order, starts = ragged.group_by(curve_index)
        for own in np.split(order, starts[1:-1]):
            if curve_index[own[0]] != NONE:
                curve, places = self.plan.curves[curve_index[own[0]]], position.take(own)
                propensity[own] = np.maximum(curve.to(int(places.max())), 1e-100).take(places - 1)
                trust[own] = curve.trust / places
        return propensity, trust

    def _covered(self, records: Rows) -> tuple[Rows, Rows]:
        """The records of the covered pairs: the arm's, and beside them the control's."""
        index, whole = KeyIndex(records["key"]), np.full(records.count, WHOLE_QUERY)
        impressions = records["n"][
            index.find(record_keys(records["query"], records["group"], whole))
        ]
        usual = (records["n"] >= COVERED * impressions) & (records["doc"] != WHOLE_QUERY)
        control = self.plan.controls.take(records["number"])
        partner = index.find(record_keys(records["query"], self.groups[control], records["doc"]))
        compared = (control != NONE) & (records["curve"] != NONE)
        chosen = np.flatnonzero(compared & usual & np.append(usual, False).take(partner))
        return records.take(chosen), records.take(partner.take(chosen))

    def _add(self, sums: dict[str, Array], records: Rows, cells: Rows) -> None:
        arm, control = self._covered(records)
        if not arm.count:
            return
        exposure, difference = arm["exposure"], control["attractiveness"] - arm["attractiveness"]
        # E and â come from the same rows, whose covariance a personalised order makes positive.
        shared = arm["earned"] - exposure * arm["attractiveness"]
        gap = exposure * difference + shared / np.maximum(arm["n"] - 1, 1)
        terms = {
            "gap": gap,
            "variance": exposure**2 * (control["variance"] + arm["variance"]),
            "covered": arm["reward"],
            "with arm": -exposure * arm["with reward"],
            "with control": exposure * control["with reward"],
            "squares": arm["squares"],
            "control reward": control["reward"],
            "control squares": control["squares"],
        }
        for name, values in terms.items():
            np.add.at(sums[name], arm["number"], values)

        order, starts = ragged.group_by(arm["query"] + arm["group"])
        gaps, covered = (ragged.sums(own.take(order), starts) for own in (gap, arm["reward"]))
        for name, values in zip(_OF_QUERIES, (gaps**2, gaps * covered, covered**2), strict=True):
            np.add.at(sums[name], arm["number"].take(order.take(starts[:-1])), values)

        for side, sign in ((arm, -1), (control, 1)):
            own = cells.take(ragged.spans(side["first"], side["cells"]))
            pair = np.repeat(np.arange(arm.count), side["cells"])
            group, half = arm["number"].take(pair), half_of(own["query"])
            per_showing = (sign * exposure / side["n"]).take(pair)
            slopes = -per_showing * own["corrected"]
            if side is arm:
                slopes += own["exposure"] * difference.take(pair)
            np.add.at(sums["slopes"], (group, half, np.minimum(own["position"], CELLS)), slopes)
            np.add.at(sums["slopes"][:, :, 0], (group, half), -per_showing * own["per trust"])
