"""The experiment to suggest when a log cannot measure its propensities, in that log's numbers.

A tenth of the traffic is shuffled, and is an arm beside the rest. `studies/fitting.py` shows that
this much of it measures a lift to a point or two, and that swapping the top document needs more.
"""

import numpy as np

from ranklens.arrays import Array
from ranklens.io.batch import Batch
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.pairs import CELLS
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Aggregates, PartialResult
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Table
from ranklens.wording import rounded_up, share

SHUFFLED_SHARE = 0.1
REWARDS_PER_POSITION = 1000  # that the shuffled arm should earn, on average


def plan_of(
    rows: Array, rewards: Array, impressions: float, curve: Curve
) -> tuple[int, float, float]:
    """The positions to shuffle, the impressions that takes, and the rewards that they lose."""
    depth = int(np.flatnonzero(rewards >= min(0.005 * rewards.sum(), rewards.max()))[-1]) + 1
    depth = min(max(depth, 10), int(np.flatnonzero(rows)[-1]) + 1)
    rows, rewards = rows[:depth], rewards[:depth]
    # In random order every position holds a document of the mean attractiveness. A curve under
    # which that earns more than the ranker does is too steep, so a weaker one is tried too.
    shuffled = rewards.sum()
    for power in (1, 0.5):
        propensities = np.maximum(curve.to(depth), 1e-9) ** power
        if (
            earned := (rewards / propensities).sum() / rows.sum() * (rows @ propensities)
        ) < shuffled:
            shuffled = earned
            break
    needed = rounded_up(REWARDS_PER_POSITION * depth * impressions / shuffled)
    return depth, needed, needed * (rewards.sum() - shuffled) / impressions


def cheapest_experiment(
    rows_by_position: Array,
    rewards_by_position: Array,
    impressions: float,
    curve: Curve | float = 1.0,
    rewarded_rows: float | None = None,
) -> str:
    """Three sentences. The arrays start at position 1, and `curve` may be an η.

    Give `rewarded_rows`, their total, if rewards are other than 0 or 1.
    """
    rows, rewards = np.asarray(rows_by_position, float), np.maximum(rewards_by_position, 0.0)
    then = "Log the arm in a column, and run `ranklens propensity LOG --arm COLUMN --output FILE`."
    if not rewards.any() or np.count_nonzero(rows) < 2:
        return f"To measure position bias, shuffle the results in a tenth of the traffic. {then}"
    if rewarded_rows:
        rewards = rewards * rewarded_rows / rewards.sum()
    curve = curve if isinstance(curve, Curve) else Curve([1.0], curve)
    depth, needed, lost = plan_of(rows, rewards, impressions, curve)
    length = needed / SHUFFLED_SHARE / impressions
    traffic = share(length) + " of" if length < 0.95 else f"{rounded_up(length):,g} times"
    cost = "That should cost few rewards."
    if lost >= 1:
        cost = (
            f"That costs about {rounded_up(lost):,.0f} rewards, "
            f"{share(lost / (length * rewards.sum()))} of all in that time."
        )
    return (
        f"To measure position bias, shuffle the top {depth} in {share(SHUFFLED_SHARE)} of the "
        f"traffic until {needed:,.0f} impressions are shuffled, which takes {traffic} this log's "
        f"traffic. {cost} {then}"
    )


_POSITIONS = TableKey("rows by position")


class PositionCounter:
    """What `cheapest_experiment` needs, for a job that estimates nothing."""

    def __init__(self, scratch: Location) -> None:
        self._counts = np.zeros((CELLS + 1, 2))  # from position 0

    def add(self, batch: Batch) -> None:
        for column, positions in enumerate((batch.position, batch.position.take(batch.rewarded))):
            positions = positions if batch.all_shown else np.minimum(positions, CELLS + 1)
            self._counts[:, column] += np.bincount(positions, minlength=CELLS + 1)[: CELLS + 1]

    def finish(self) -> PartialResult:
        columns = (("rows",), ("rewards",))
        table = Table("sum", columns, np.arange(CELLS), self._counts[1:], segmented=False)
        return PartialResult(Aggregates(tables={_POSITIONS: table}))


def experiment_for(collected: PartialResult) -> str:
    """After a pass with a `PositionCounter` and the traffic's counts."""
    positions, traffic = collected.aggregates.tables[_POSITIONS], collected.aggregates.traffic
    assert traffic
    return cheapest_experiment(
        positions["rows"], positions["rewards"], traffic.total("impressions")
    )
