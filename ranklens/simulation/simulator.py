"""Simulated traffic: users ask queries, rankers order the documents, and users click.

The log is made a block at a time, so that its size is not limited by memory. The order of the
random draws is fixed, because a seed must give the same log in every release.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.times import MICROS_PER_DAY, parse_time
from ranklens.options import LOGGED
from ranklens.simulation.scenario import Scenario
from ranklens.simulation.world import KINDS_OF_USER, Policy, World

BLOCK_ROWS = 500_000
_GRADED, _GRADED_SHARES = np.array([1, 2, 5], np.int8), np.array([0.7, 0.2, 0.1])
_REVENUE_SPREAD = 1.5
MEAN_REWARD = {
    "click": 1.0,
    "graded": float(_GRADED @ _GRADED_SHARES),
    "revenue": math.exp(_REVENUE_SPREAD**2 / 2),
}
_DRIFT_DAYS = 7
_LOYALTY = 0.8  # the chance that a returning user asks their own query
_COLUMNS = {"impression_id", "query_id", "doc_id", "position", "click", "reward", "user_id"}
_COLUMNS |= {"timestamp", "device", "propensity", "shuffled", "logger", "arm"}


@dataclass(frozen=True)
class Simulator:
    scenario: Scenario
    world: World
    loggers: list[Policy]
    propensities: Array  # by device and shown position
    devices: list[str] = field(default_factory=list)
    scores: dict[str, Policy] = field(default_factory=dict)
    runs: dict[str, Policy] = field(default_factory=dict)  # with an order per query, not context

    @staticmethod
    def of(scenario: Scenario) -> "Simulator":
        seed = scenario.world_seed
        # Clicks from trust take the place of some others, so that no probability is above 1.
        scale = scenario.attractiveness * (1 - scenario.trust)
        world = replace(World.drawn(scenario.queries, scenario.docs, seed), scale=scale)
        if scenario.personalised or scenario.drift:
            day_sizes = np.diff(_day_starts(scenario))
            world = world.varied(scenario.personalised, scenario.drift, day_sizes, seed)
        scores = _named("--score", scenario.score or (() if scenario.run else ("new",)), 0.3, 1000)
        runs = _named("--run", scenario.run, 0.3, 1000)
        devices = _named("--device", scenario.device, 1, 10)
        for name in (*scores, *runs):
            if name in (LOGGED, *_COLUMNS) or (name in scores and name in runs):
                raise RanklensError(f"The name {quote(name)} is taken. Give the candidate another.")
        if devices and scenario.continuation:
            raise RanklensError(
                "--device gives each an η, which cascade users (--continuation) lack."
            )
        if scenario.trust and scenario.continuation:
            raise RanklensError(
                "--trust is for users who look by position, so drop --continuation."
            )
        if parse_time(scenario.start) is None:
            raise RanklensError(
                f"--start {quote(scenario.start)} is not a date such as 2026-01-31."
            )
        policies = {
            name: world.policy(noise, seed + 2 + n)
            for n, (name, noise) in enumerate((scores | runs).items())
        }
        positions = np.arange(1.0, min(scenario.depth or scenario.docs, scenario.docs) + 1)
        logger_seeds = [seed + 1 + 1000 * n for n in range(scenario.loggers)]
        return Simulator(
            scenario,
            world,
            loggers=[world.policy(scenario.logging_noise, own) for own in logger_seeds],
            propensities=np.array([positions**-eta for eta in devices.values() or [scenario.eta]]),
            devices=list(devices),
            scores={name: policies[name] for name in scores},
            runs={name: world.per_query(policies[name]) for name in runs},
        )

    @property
    def depth(self) -> int:
        return int(self.propensities.shape[1])

    def table(self) -> pa.Table:
        return pa.concat_tables(self.blocks())

    def blocks(self) -> Iterator[pa.Table]:
        rng = np.random.default_rng([self.scenario.seed, 0x5EED])
        total = self.scenario.impressions
        orders = np.array([logger.order for logger in self.loggers])
        size = max(1, BLOCK_ROWS // orders.shape[2])
        for first in range(0, total, size):
            yield self._block(rng, orders, np.arange(first, min(first + size, total)))

    def _block(self, rng: np.random.Generator, orders: Array, numbers: Array) -> pa.Table:
        scenario, count = self.scenario, len(numbers)
        queries, docs = self.world.queries, orders.shape[2]
        query = rng.integers(queries, size=count)
        described = {}  # columns with one value per impression
        if scenario.users:
            user = (scenario.users * rng.random(count) ** scenario.user_skew).astype(np.int64)
            described["user_id"] = user
            own = mix(mix(user.view(np.uint64)) + np.uint64(scenario.seed)) % np.uint64(queries)
            query = np.where(rng.random(count) < _LOYALTY, own.view(np.int64), query)
        logger = rng.integers(len(orders), size=count)
        context = self._contexts(rng, query, numbers, described.get("user_id"))
        order, arm = orders[logger, context], logger.copy()
        if len(orders) > 1:
            described["logger"] = logger + 1
        if scenario.swaps:
            rows = np.flatnonzero(rng.random(count) < scenario.swaps)
            other = rng.integers(self.depth, size=len(rows))
            order[rows, 0], order[rows, other] = order[rows, other], order[rows, 0]
            arm[rows] = len(orders)
        if scenario.shuffled:
            shuffled = rng.random(count) < scenario.shuffled
            order[shuffled, : self.depth] = rng.permuted(order[shuffled, : self.depth], axis=1)
            described["shuffled"] = shuffled.astype(np.int8)
            arm[shuffled] = len(orders) + 1
        in_context = context[:, None] * docs + order
        device = rng.integers(len(self.propensities), size=count)

        position = np.tile(np.arange(1, docs + 1, dtype=np.int32), count)
        reward = self._rewards(rng, in_context[:, : self.depth], device)
        reward = np.pad(reward, ((0, 0), (0, docs - self.depth)))
        unshown = position > self.depth if self.depth < docs else None
        columns = {
            "impression_id": (numbers + scenario.seed * 10**10).repeat(docs),
            "query_id": query.repeat(docs),
            "doc_id": (query[:, None] * docs + order).ravel(),
            "position": pa.array(position, mask=unshown),
            "click" if scenario.rewards == "click" else "reward": reward.ravel(),
            **{
                name: policy.scores.take(in_context.ravel()) for name, policy in self.scores.items()
            },
            **{name: values.repeat(docs) for name, values in described.items()},
        }
        if self.devices:
            columns["device"] = pa.array(self.devices).take(device.repeat(docs))
            looked = self.propensities[device.repeat(docs), np.minimum(position, self.depth) - 1]
            columns["propensity"] = pa.array(looked, mask=unshown)
        if scenario.days:
            elapsed = (numbers + 0.5) / scenario.impressions * scenario.days * MICROS_PER_DAY
            seconds = ((parse_time(scenario.start) or 0) + elapsed.astype(np.int64)) // 1_000_000
            columns["timestamp"] = pa.array(seconds.repeat(docs), pa.timestamp("s", "UTC"))
        arms = [*map(str, range(1, len(orders) + 1)), "swapped", "shuffled"]
        columns["arm"] = pa.array(arms).take(arm.repeat(docs))
        return pa.table(columns)

    def _contexts(
        self, rng: np.random.Generator, query: Array, numbers: Array, user: Array | None
    ) -> Array:
        scenario, day_starts = self.scenario, _day_starts(self.scenario)
        context = query
        if scenario.personalised:
            who = rng.integers(2**32, size=len(query)) if user is None else user
            kind = mix(who.view(np.uint64) + np.uint64(scenario.seed << 32)) % np.uint64(
                KINDS_OF_USER
            )
            context = context * KINDS_OF_USER + kind.view(np.int64)
        day = np.searchsorted(day_starts, numbers, "right") - 1
        return np.asarray(context * (len(day_starts) - 1) + day)

    def _rewards(self, rng: np.random.Generator, shown: Array, device: Array) -> Array:
        attractiveness = self.world.attractiveness.take(shown)
        continuation = self.scenario.continuation
        if continuation is None:
            attractiveness += self.scenario.trust / np.arange(1, self.depth + 1)
            click = rng.random(shown.shape) < attractiveness * self.propensities[device]
        else:
            click = rng.random(shown.shape) < attractiveness
            stops = click & (rng.random(shown.shape) >= continuation)
            click &= stops.cumsum(axis=1) == stops
        if self.scenario.rewards == "click":
            return np.asarray(click, np.int8)
        if self.scenario.rewards == "graded":
            worth = rng.choice(_GRADED, click.sum(), p=_GRADED_SHARES)
        else:
            worth = rng.lognormal(0, _REVENUE_SPREAD, click.sum())
        reward = np.zeros(shown.shape, worth.dtype)
        reward[click] = worth
        return reward


def _day_starts(scenario: Scenario) -> Array:
    """The number of each day's first impression, then the total. Without drift, one long day."""
    days = (scenario.days or _DRIFT_DAYS) if scenario.drift else 1
    return np.ceil(np.linspace(0, scenario.impressions, days + 1) - 0.5).astype(np.int64)


def _named(option: str, items: tuple[str, ...], default: float, most: float) -> dict[str, float]:
    named = {}
    for item in items:
        name, equals, text = item.partition("=")
        try:
            number = float(text) if equals else default
        except ValueError:
            number = math.nan
        if not name or name in named or not 0 <= number <= most:
            raise RanklensError(
                f"{option} {quote(item)} is not NAME=NUMBER with a new name and a number from 0 "
                f"to {most}."
            )
        named[name] = number
    return named
