"""Whether a back-test's prediction agrees with its A/B test, and the sentences that say so.

A gap that is clearly not 0 is a disagreement. The absence of one is agreement only if the log
could have shown it.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ranklens.arrays import Array
from ranklens.backtesting.gaps import NONE, Plan
from ranklens.backtesting.lifts import Observed, Prediction, Totals, prediction_of
from ranklens.backtesting.matchups import Matchup
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.inference.distributions import critical_value
from ranklens.results.backtests import Backtest
from ranklens.results.base import segment_text
from ranklens.summary.table import Table
from ranklens.wording import counted, share, signed_share

LEAST_REWARDS = 30
LEAST_COVERED = 0.5
WIDEST_GAP = 0.05  # an interval's reach, unless the observed lift is over twice as large

declare(
    "cross_fitted",
    Severity.NOTE,
    "`backtest` measured the propensities on the test's own log, which makes agreement easy.",
)


@dataclass(frozen=True)
class Judge:
    plan: Plan
    sums: Mapping[str, Array]  # from `gap_sums`
    units: Table
    confidence: float
    family: int  # the arms that are judged together, and so share the risk of a false alarm

    def row(self, matchup: Matchup) -> Backtest:
        groups = matchup.groups
        arm, control = Totals.of(self.units, groups), Totals.of(self.units, matchup.control_groups)
        row = Backtest(
            arm=matchup.arm,
            control=matchup.control,
            impressions=round(arm.impressions.sum()),
            control_impressions=round(control.impressions.sum()),
            segment=matchup.segment,
        )
        if not row.impressions or not row.control_impressions:
            return cannot_tell(row, "this segment lacks the control, or has no other arm")
        if not (observed := Observed.of(arm, control)):
            return cannot_tell(row, "an arm has no rewards, or only one user or impression")
        row = self._with_observed(row, observed)
        if (self.plan.curve_index[groups] == NONE).all():
            reason = "half of it cannot measure the propensities, so give --eta or --propensities"
            return cannot_tell(row, reason)
        prediction = prediction_of(self.sums, self.plan, groups, (arm, control), observed)
        if not prediction:
            return cannot_tell(row, "the arms have no rewarded query and document in common")
        reach = critical_value((1 - self.confidence) / self.family, observed.degrees)
        reach *= math.sqrt(prediction.gap_variance)
        row = self._with_predicted(row, observed, prediction)
        row = replace(row, gap_low=prediction.gap - reach, gap_high=prediction.gap + reach)
        return _judged(row, prediction, reach, observed.ratio - 1)

    def _with_observed(self, row: Backtest, observed: Observed) -> Backtest:
        reach = critical_value(1 - self.confidence, observed.degrees) * math.sqrt(observed.variance)
        spread = math.exp(min(reach, 50))
        return replace(
            row,
            observed_lift=observed.ratio - 1,
            observed_lift_low=observed.ratio / spread - 1,
            observed_lift_high=observed.ratio * spread - 1,
        )

    def _with_predicted(
        self, row: Backtest, observed: Observed, prediction: Prediction
    ) -> Backtest:
        lift = observed.ratio * (1 + prediction.gap) - 1
        error = observed.ratio * math.sqrt(prediction.variance)
        reach = critical_value(1 - self.confidence, observed.degrees) * error
        return replace(
            row,
            predicted_lift=lift,
            predicted_lift_low=lift - reach,
            predicted_lift_high=lift + reach,
            gap=prediction.gap,
            covered_share=prediction.covered_share,
        )


def _judged(row: Backtest, prediction: Prediction, reach: float, lift: float) -> Backtest:
    gap = prediction.gap
    low, high = signed_share(gap - reach), signed_share(gap + reach)
    error = f"{signed_share(gap)} (interval {low} to {high})"
    if prediction.rewards < LEAST_REWARDS:
        return cannot_tell(row, "too few rewards are on documents that both arms showed")
    if abs(gap) > reach + 1e-9:
        explanation = f"The prediction is off by {error}, which is more than chance explains."
        return replace(row, agrees=False, explanation=explanation)
    if prediction.covered_share < LEAST_COVERED:
        return cannot_tell(
            row,
            f"only {share(prediction.covered_share)} of this arm's reward is on documents that "
            "both arms nearly always showed for the query",
        )
    if reach > max(WIDEST_GAP, abs(lift) / 2):
        return cannot_tell(row, f"the prediction is off by {error}. A longer test narrows that")
    if abs(prediction.per_eta) < reach:
        return cannot_tell(row, "the arms' orders are so alike that almost any curve would agree")
    explanation = f"The prediction is off by {error}, which is within chance."
    return replace(row, agrees=True, explanation=explanation)


def held(row: Backtest, codes: list[str]) -> Backtest:
    """A warning that would hold the gate's pass holds an agreement too."""
    if not (row.agrees and codes):
        return row
    waivers = " ".join(f"--allow {code}" for code in codes)
    return cannot_tell(row, f"a warning doubts the log. If it does not apply, add {waivers}")


def cannot_tell(row: Backtest, reason: str) -> Backtest:
    return replace(row, agrees=None, explanation=f"The log cannot tell: {reason}.")


def answer_of(rows: list[Backtest], cross_fitted: bool, notices: Notices) -> str:
    findings = Counter(row.agrees for row in rows)
    if len(rows) == 1:
        lines = [_sentence(rows[0])]
    else:
        kinds = {True: "agree", False: "disagree", None: "cannot be judged"}
        tally = ", ".join(
            f"{findings[kind]} {words}" for kind, words in kinds.items() if findings[kind]
        )
        lines = [f"Predictions for {counted(len(rows), 'arm')}: {tally}."]
        lines += [_sentence(row) for row in rows if row.agrees is not True][:3]
    if cross_fitted and findings[True]:
        lines.append(
            "The propensities came from this test's other queries, so this is a mild check."
        )
        notices.add(
            "cross_fitted",
            "Each half of the queries was predicted with propensities measured on the other half. "
            "Agreement shows that the click model suits this test, not that you could have called "
            "it beforehand. For that, give the --eta or --propensities that you had then.",
        )
    return "\n".join(lines)


def _sentence(row: Backtest) -> str:
    where = f" ({segment_text(row.segment)})" if row.segment else ""
    figures = ""
    if row.observed_lift is not None:
        figures = f": the test gave {signed_share(row.observed_lift)}"
    if row.predicted_lift is not None:
        figures += f", and the control's log predicts {signed_share(row.predicted_lift)}"
    return f"Arm {row.arm} against {row.control}{where}{figures}. {row.explanation}"
