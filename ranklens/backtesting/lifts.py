"""An arm's lift over the control, as the A/B test saw it and as the control's log predicts it.

    1 + observed = reward per impression of the arm / that of the control
    1 + predicted = (1 + observed) · (1 + gap / the arm's covered reward)

The arm's own clicks cancel from the second line. Pairs that are not covered are taken to be
predicted as well, or as badly, as those that are.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.backtesting.gaps import NONE, Plan
from ranklens.io.inputs.curves import Curve
from ranklens.summary.segments import OWN_UNIT
from ranklens.summary.table import Table


@dataclass(frozen=True)
class Totals:
    """An arm's sums in each bucket of users. The last holds impressions that stand alone."""

    impressions: Array
    reward: Array
    own_squares: float  # of the rewards of those last impressions

    @staticmethod
    def of(units: Table, groups: Sequence[int]) -> "Totals":
        sums = np.zeros((3, OWN_UNIT + 1))
        for own in map(units.of, groups):
            sums[:, own.own_keys] += [own[name] for name in ("impressions", "reward", "squares")]
        return Totals(sums[0], sums[1], sums[2, OWN_UNIT])

    @property
    def mean(self) -> float:
        return float(self.reward.sum() / max(self.impressions.sum(), 1))

    def errors(self) -> tuple[Array, float]:
        """Of the log of the mean: each bucket's part in it, and the variance from the rest."""
        residuals = (self.reward - self.mean * self.impressions)[:OWN_UNIT]
        own = (
            self.own_squares - 2 * self.mean * self.reward[-1] + self.mean**2 * self.impressions[-1]
        )
        return residuals / self.reward.sum(), max(own, 0) / self.reward.sum() ** 2


@dataclass(frozen=True)
class Observed:
    ratio: float  # 1 + the lift
    variance: float  # of its logarithm
    degrees: int | None  # of freedom, where the units are users

    @staticmethod
    def of(arm: Totals, control: Totals) -> "Observed | None":
        if min(arm.mean, control.mean) <= 0:
            return None
        (of_arm, arm_variance), (of_control, control_variance) = arm.errors(), control.errors()
        variance = np.square(of_arm - of_control).sum() + arm_variance + control_variance
        units = min(
            np.count_nonzero(t.impressions[:-1]) + t.impressions[-1] for t in (arm, control)
        )
        if units < 2:
            return None
        return Observed(arm.mean / control.mean, variance * units / (units - 1), int(units) - 1)


@dataclass(frozen=True)
class Prediction:
    gap: float  # as a share of the arm's covered reward
    gap_variance: float
    variance: float  # of the predicted ratio, as a share of the observed one
    covered_share: float
    rewards: float  # the effective number of them behind the gap, in the arm that has fewer
    per_eta: float  # what the gap would gain if η were higher by 1


def prediction_of(
    sums: Mapping[str, Array],
    plan: Plan,
    groups: Sequence[int],
    sides: tuple[Totals, Totals],
    observed: Observed,
) -> Prediction | None:
    """For the arm that has these groups. `sides` are its totals and the control's."""
    total = {name: values[list(groups)].sum() for name, values in sums.items()}
    if not (covered := total["covered"]) or not total["control reward"]:
        return None
    arm, control = sides
    gap, from_rows = total["gap"] / covered, total["variance"]
    if arm.impressions[:-1].any():  # a user's rows are not independent, and mostly share a query
        from_queries = total["gap²"] - 2 * gap * total["gap·covered"] + gap**2 * total["covered²"]
        from_rows = max(from_rows, from_queries)
    slopes = sums["slopes"][list(groups)]
    from_fit = _fit_variance(slopes, plan.curve_index[list(groups)], plan.curves)
    gap_variance = (from_rows + from_fit) / covered**2
    covariance = total["with arm"] / arm.reward.sum() - total["with control"] / control.reward.sum()
    variance = (
        (1 + gap) ** 2 * observed.variance + gap_variance + 2 * (1 + gap) * covariance / covered
    )
    by_position = slopes.sum(axis=(0, 1))[1:]
    return Prediction(
        gap=float(gap),
        gap_variance=float(gap_variance),
        variance=float(max(variance, from_fit / covered**2)),
        covered_share=float(min(covered / arm.reward.sum(), 1)),
        rewards=min(
            covered**2 / total["squares"], total["control reward"] ** 2 / total["control squares"]
        ),
        per_eta=float(-by_position @ np.log(np.arange(1, len(by_position) + 1)) / covered),
    )


def _fit_variance(slopes: Array, curve_index: Array, curves: Sequence[Curve]) -> float:
    """By the delta method. Positions past a curve's end share the error of its last."""
    variance = 0.0
    for number in set(curve_index.ravel().tolist()) - {NONE}:
        if loadings := curves[number].loadings:
            own = slopes[curve_index == number].sum(axis=0)
            rows = np.array(loadings).take(np.arange(len(own) - 1), axis=0, mode="clip")
            errors = own[1:] @ rows + own[0] * np.array(curves[number].trust_loadings or 0)
            variance += math.fsum(errors**2)
    return variance
