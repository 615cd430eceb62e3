"""The verdict on one candidate for one reward. It must hold under every curve, or there is none."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.analysis import Analysis
from ranklens.inference.contrast import Contrast
from ranklens.inference.intervals import Confidence, Interval, divided
from ranklens.options.margins import Margin
from ranklens.results.estimates import Verdict
from ranklens.summary.keys import GOAL, SHOWN

REASONS = {
    "wide_interval": "The interval holds both a pass and a loss beyond the margin.",
    "curve_range": "The answer depends on position bias, which is not known well enough.",
    "too_few_units": "There are fewer than two impressions, or users, so there is no interval.",
    "no_rewards": "The log has no rewards.",
    "unshown": "It brings in documents that were not shown, whose worth the log cannot see.",
    "baseline_unshown": "The pass does not survive crediting the baseline's unshown documents.",
    "empty_scores": "The pass could be owed to the rows whose score or rank is empty.",
    "ratings": "Ratings shrink a lift toward 0, so they cannot show that it is no worse.",
}
_VERDICTS: dict[str, Verdict] = {"better": "better", "no_worse": "no_worse", "worse": "worse"}


class Tested(NamedTuple):
    """Under one curve, per impression, and for each segment."""

    gap: Interval
    slack: Interval  # the gap plus the margin
    own_credit: Array  # what the candidate's unshown documents might add
    their_credit: Array  # what the baseline's might, and what empty scores might hide
    outcomes: list[str]  # a verdict, or the reason why there is none


@dataclass(frozen=True)
class Trial:
    analysis: Analysis
    rankers: tuple[str, str]  # the candidate and the baseline
    reward: str
    margin: Margin
    confidence: Confidence

    @property
    def metric(self) -> str:
        return self.analysis.metrics[0]

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        stats = self.analysis.stats(self.reward)
        return self.analysis.contrasts(stats, self.rankers, self.metric, self.confidence)

    @cached_property
    def top_rate(self) -> float:
        """The corrected reward rate at the top position, which unknown documents are given."""
        summary, stats = self.analysis.summary, self.analysis.stats(self.reward)
        positions = summary.table("positions")
        rate = float(positions["corrected"][0] / positions["rows"][0])
        if self.reward == GOAL:
            return rate
        goal = self.analysis.shared.traffic("reward")[0]
        return rate * float(stats.of_reward("reward")[0] / goal) if goal else 0.0

    def unshown(self, ranker: str, contrast: Contrast) -> Array:
        """Per impression, its discount on documents whose worth is not known."""
        impressions = self.analysis.shared.traffic("impressions")
        unshown = divided(contrast.stats.unshown_discount(ranker, self.metric), impressions)
        if contrast.adjustment:
            unshown[0] = contrast.adjustment.unrated.get(ranker, 0)
        return unshown

    @cached_property
    def _empty_scores(self) -> float:
        """Per impression, the rows whose lack of a score could favour the candidate.

        Such a row earns the baseline nothing, and makes room for the rows below it in a candidate
        that is given as scores.
        """
        summary, (ranker, baseline) = self.analysis.summary, self.rankers
        kinds = summary.settings.rankers
        if summary.settings.of_policies or "unranked" in self.analysis.options.allow:
            return 0.0
        coverage = summary.table("coverage")
        rows = coverage.total("unranked_rows", ranker) if kinds[ranker] == "score" else 0
        if kinds.get(baseline) in ("score", "rank"):
            rows += coverage.total("unranked_rows", baseline)
        return rows / coverage.total("impressions")

    @cached_property
    def tested(self) -> dict[str, Tested]:
        return {curve: self._test(contrast) for curve, contrast in self.contrasts.items()}

    def _test(self, contrast: Contrast) -> Tested:
        """A ranker is credited for what is not known only where that counts against a verdict."""
        gap, slack = contrast.slack(Margin()), contrast.slack(self.margin)
        own, unshown = (self.unshown(ranker, contrast) * self.top_rate for ranker in self.rankers)
        theirs = unshown + self._empty_scores * self.top_rate
        kept = 1 - self.margin.relative
        rated = (np.arange(len(own)) == 0) & (contrast.adjustment is not None)
        rules = {
            "too_few_units": np.isnan(gap.low) & (contrast.moments.count[0] < 2),
            "better": gap.low > theirs,
            "ratings": (slack.low >= theirs * kept) & rated,
            "no_worse": slack.low >= theirs * kept,
            "worse": slack.high + own < 0,
            # It looks worse, or its unshown documents weigh more than the noise does.
            "unshown": (slack.high < 0) | ((slack.low < 0) & (own > slack.value - slack.low)),
            "empty_scores": slack.low >= unshown * kept,
            "baseline_unshown": slack.low >= 0,
        }
        outcomes = np.select(list(rules.values()), list(rules), "wide_interval")
        return Tested(gap, slack, own, theirs, outcomes.tolist())

    def verdict_under(self, curve: str) -> Verdict:
        return _VERDICTS.get(self.tested[curve].outcomes[0], "inconclusive")

    def decide(self, at: int) -> tuple[Verdict, list[str]]:
        """For one entry of the arrays: the verdict, and the reasons if it is inconclusive."""
        outcomes = {tested.outcomes[at] for tested in self.tested.values()}
        if not self.contrasts[SHOWN].stats.of_reward("rewarded_rows")[at]:
            return "inconclusive", ["no_rewards"]
        if outcomes in ({"better"}, {"worse"}):
            return _VERDICTS[outcomes.pop()], []
        if outcomes <= {"better", "no_worse"}:
            return "no_worse", []
        reasons = outcomes - _VERDICTS.keys()
        if "unshown" in reasons:  # more traffic would not help
            reasons.discard("wide_interval")
        if self.sides_differ(at) and not reasons - {"wide_interval"}:
            # No amount of the same traffic would settle it, whatever the intervals' widths.
            decided = outcomes - reasons
            reasons = {"curve_range"} if decided else {"curve_range", *reasons}
        return "inconclusive", [reason for reason in REASONS if reason in reasons]

    def sides_differ(self, at: int = 0) -> bool:
        """Whether the estimate passes under one curve and fails under another."""
        return len({bool(tested.slack.value[at] >= 0) for tested in self.tested.values()}) > 1
