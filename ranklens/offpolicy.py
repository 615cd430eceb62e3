"""A thin front for studying the method: a simulated world, two estimators and their weights.

It computes nothing itself. Each function calls `ranklens.estimate` or `ranklens.diagnose`.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens.api import diagnose, estimate
from ranklens.errors import RanklensError
from ranklens.metrics import Metric
from ranklens.options import LOGGED
from ranklens.results.diagnosis import Weights
from ranklens.results.estimates import Estimate
from ranklens.simulation.scenario import Scenario
from ranklens.simulation.simulator import Simulator
from ranklens.simulation.truth import gathered
from ranklens.simulation.world import Policy, World

__all__ = [
    "ClickWorld",
    "DegenerateWeightsWarning",
    "Policy",
    "Propensity",
    "dcg_discount",
    "ips",
    "snips",
    "topk_discount",
    "weight_diagnostics",
]


class DegenerateWeightsWarning(UserWarning):
    """The effective sample size is under a tenth of the rewarded rows."""


_WARNINGS = {"low_ess": DegenerateWeightsWarning, "missing": UserWarning, "unranked": UserWarning}


@dataclass(frozen=True, init=False)
class Propensity:
    """The chance of looking at each position, from the top."""

    values: tuple[float, ...]

    def __init__(self, values: Iterable[float]) -> None:
        object.__setattr__(self, "values", tuple(map(float, values)))
        if not self.values or not all(0 < value <= 1 for value in self.values):
            raise RanklensError("A Propensity needs one or more probabilities, each in (0, 1].")

    @classmethod
    def power(cls, depth: int, eta: float = 1.0) -> "Propensity":
        return cls(position**-eta for position in range(1, depth + 1))


def dcg_discount(k: int) -> Metric:
    return Metric.parse(f"dcg@{k}")


def topk_discount(k: int) -> Metric:
    return Metric.parse(f"top@{k}")


class ClickWorld(World):
    """Equally likely queries, whose documents have known attractiveness."""

    @classmethod
    def random(
        cls, n_queries: int = 100, docs_per_query: int = 10, seed: int | None = None
    ) -> "ClickWorld":
        return cls(World.drawn(n_queries, docs_per_query, seed).grades)

    def simulate(
        self, policy: Policy, propensity: Propensity, n_impressions: int, seed: int | None = None
    ) -> pa.Table:
        """A log of the policy. Documents below the propensities' last position are not shown."""
        seed = int(np.random.default_rng().integers(10**8)) if seed is None else seed % 10**8
        scenario = Scenario.of({"impressions": n_impressions, "seed": seed})
        chances = np.array([propensity.values[: self.grades.shape[1]]])
        return Simulator(scenario, self, [policy], chances).table()

    def value(self, policy: Policy, discount: Metric) -> float:
        """The true value V, which `ips` estimates."""
        return gathered(discount, self.by_place(policy))


def _estimate(
    estimator: str,
    log: Any,
    policy: Policy | str,
    propensity: Propensity,
    discount: Metric,
    options: dict[str, Any],
) -> Estimate:
    if isinstance(policy, Policy):
        options["run"] = {"policy": policy.as_run()}
    elif policy != LOGGED:
        options["score"] = {"policy": policy}
    options |= {"metric": str(discount), "estimator": estimator}
    result = estimate(log, propensities=propensity.values, **options)
    for warning in result.warnings:
        if warning.code in _WARNINGS:
            warnings.warn(warning.message, _WARNINGS[warning.code], stacklevel=3)
    return [row for row in result.estimates if row.segment is None][-1]


def ips(
    log: Any,
    policy: Policy | str,
    propensity: Propensity,
    discount: Metric,
    clip: float | None = None,
    **options: Any,
) -> Estimate:
    """The policy's value. `log` is a path or a table; `policy` may name a score column.

    Other keywords are those of `ranklens.estimate`, such as `column`.
    """
    return _estimate("ips", log, policy, propensity, discount, options | {"clip": clip})


def snips(
    log: Any,
    policy: Policy | str,
    propensity: Propensity,
    discount: Metric,
    clip: float | None = None,
    **options: Any,
) -> Estimate:
    """As `ips`, but the value is a share of all shown attractiveness."""
    return _estimate("snips", log, policy, propensity, discount, options | {"clip": clip})


def weight_diagnostics(
    log: Any, propensity: Propensity, clip: float | None = None, **options: Any
) -> Weights:
    """The spread of the rewarded rows' weights, 1 / propensity, and their effective sample size."""
    weights = diagnose(log, propensities=propensity.values, clip=clip, **options).weights
    assert weights is not None
    return weights
