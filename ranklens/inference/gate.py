"""The verdict on each candidate."""

import math
from dataclasses import dataclass, replace

from ranklens import wording
from ranklens.errors import RanklensError, quote
from ranklens.inference.estimator_stats import EstimatorStats
from ranklens.inference.intervals import Confidence, Interval, Linearized, Moments, interval
from ranklens.inference.rows import View, comparison, odd_mean_weight, placebo_lift
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Verdict
from ranklens.summary.summary import Summary

REASONS = {
    "wide_interval": "The interval holds both a pass and a loss beyond the margin.",
    "too_few_units": "There are fewer than two impressions, or users, so there is no interval.",
    "no_rewards": "The log has no rewards.",
    "missing": (
        "A ranker ranked nothing in some impressions and `--missing` was not stated, or in all."
    ),
    "placebo": "A ranker with all documents tied beats `logged`: the propensities over-correct.",
    "mean_weight": "A `--probability` ranker's weights do not average 1, so it is not a policy.",
    "unshown": "The candidate looks worse, but may not be once its unshown documents are credited.",
    "baseline_unshown": "The pass does not survive crediting the baseline's unshown documents.",
}


@dataclass(frozen=True)
class Margin:
    absolute: float = 0.0
    relative: float = 0.0  # of the baseline's value

    @staticmethod
    def parse(text: str) -> "Margin":
        relative = text.strip().endswith("%")
        try:
            size = float(text.strip().removesuffix("%"))
        except ValueError:
            size = math.nan
        if not 0 <= size < (100 if relative else math.inf):
            raise RanklensError(
                f"--margin {quote(text)} is neither a share below 100%, as in 1%, nor a number of "
                "0 or more."
            )
        return Margin(relative=size / 100) if relative else Margin(size)

    def __str__(self) -> str:
        return f"{self.relative * 100:g}%" if self.relative else f"{self.absolute:g}"


@dataclass(frozen=True)
class Gate:
    view: View
    margin: Margin
    each_segment: bool
    trust_propensities: bool

    def judge(self) -> list[Comparison]:
        """The judged comparisons: the first metric and estimator, with one confidence for all."""
        view = self.view
        judged = [
            e
            for e in view.evidence
            if e.name == view.estimators[0] and (e.segment is None or self.each_segment)
        ]
        confidence = view.confidence.shared_by(len(judged) * len(view.challengers))
        placebo = None if self.trust_propensities else placebo_lift(view.summary, view.metrics[0])
        return [
            _Trial(
                evidence, ranker, view.baseline, view.metrics[0], self.margin, confidence, placebo
            ).judged()
            for evidence in judged
            for ranker in view.challengers
        ]


def overall(judged: list[Comparison]) -> Verdict:
    """A segment counts only against a candidate: most are too small to pass alone."""
    verdicts = {c.verdict for c in judged if c.segment is None or c.verdict == "worse"}
    order: tuple[Verdict, ...] = ("worse", "inconclusive", "no_worse", "better")
    return next(verdict for verdict in order if verdict in verdicts)


def top_attractiveness(summary: Summary) -> float:
    """The corrected reward rate at the top position."""
    positions = summary.table("positions")
    return float(positions["corrected"][0] / positions["rows"][0]) if len(positions.keys) else 0.0


@dataclass(frozen=True)
class _Trial:
    evidence: EstimatorStats
    ranker: str
    baseline: str
    metric: str
    margin: Margin
    confidence: Confidence
    placebo: float | None

    def _slack(self, margin: Margin) -> Interval:
        """The difference plus the margin, which passes at 0 or above."""
        evidence = self.evidence

        def statistic(moments: Moments) -> Linearized:
            allowance = evidence.value(moments, self.baseline, self.metric) * margin.relative
            total = (
                evidence.difference(moments, self.ranker, self.baseline, self.metric) + allowance
            )
            return replace(total, value=total.value + margin.absolute)

        pseudo_observation = evidence.pseudo_observation(self.ranker, self.baseline, self.metric)
        return interval(evidence.moments, statistic, self.confidence, pseudo_observation)

    def _unshown(self, ranker: str) -> float:
        """What the ranker's value gains per unit of its unshown documents' attractiveness."""
        moments = self.evidence.moments
        size = self.evidence.denominator(moments, ranker).value * moments.count
        return self.evidence.unshown_discount(ranker, self.metric) / size if size else 0.0

    def judged(self) -> Comparison:
        row = comparison(self.evidence, self.ranker, self.baseline, self.metric, self.confidence)
        slack, rate = self._slack(self.margin), top_attractiveness(self.evidence.summary)
        own, theirs = self._unshown(self.ranker), self._unshown(self.baseline)
        verdict, reason = self._by_interval(row, slack, own * rate, theirs * rate)
        holds = {} if verdict == "worse" else self._holds()
        verdict = "inconclusive" if holds else verdict

        credited = (
            f"credited at the top position's corrected reward rate, {rate:.3g} (an assumption)"
        )
        remarks = list(holds.values())
        if reason == "wide_interval" and not holds:  # under a hold, no margin would pass
            row = self._with_remedies(row, slack, theirs * rate)
            remarks.append(_remedies(row))
        elif reason == "too_few_units":
            remarks.append("An interval needs at least two impressions, or two users.")
        elif reason == "unshown":
            remarks.append(f"It looks worse, but not once its unshown documents are {credited}.")
        elif reason == "baseline_unshown":
            remarks.append(
                f"It would pass, but not once the baseline's unshown documents are {credited}."
            )
        elif verdict == "worse" and own:
            remarks.append(f"That holds even if its unshown documents are {credited}.")
        if row.difference and own != theirs and (even := -row.difference / (own - theirs)) > 0:
            row = replace(row, break_even_attractiveness=even)
            remarks.append(f"It breaks even if unshown documents have attractiveness {even:.3g}.")

        reasons = [*holds, *([reason] if reason else [])]
        base = self.evidence.value(self.evidence.moments, self.baseline, self.metric).value
        return replace(
            row,
            verdict=verdict,
            reasons=reasons,
            explanation=" ".join(
                [self._statement(row, verdict, reasons != ["wide_interval"]), *remarks]
            ),
            confidence=1 - self.confidence.alpha,
            margin=self.margin.absolute + (self.margin.relative * base if base > 0 else 0),
        )

    def _by_interval(
        self, row: Comparison, slack: Interval, own_credit: float, their_credit: float
    ) -> tuple[Verdict, str | None]:
        """The verdict and its reason. Each ranker is credited for its unshown documents only where
        that counts against the verdict."""
        if row.ci_low is None:
            return "inconclusive", "too_few_units" if self.evidence.moments.count < 2 else None
        if row.ci_low - their_credit > 0:
            return "better", None
        if slack.low - their_credit * (1 - self.margin.relative) >= 0:
            return "no_worse", None
        if slack.high + own_credit < 0:
            return "worse", None
        if slack.high < 0:
            return "inconclusive", "unshown"
        return "inconclusive", "baseline_unshown" if slack.low >= 0 else "wide_interval"

    def _holds(self) -> dict[str, str]:
        """What makes a pass untrustworthy, whatever the interval says."""
        summary, holds = self.evidence.summary, {}
        if not self.evidence.traffic.total("rewarded_rows"):
            holds["no_rewards"] = "The log has no rewards, so it is no evidence."
        if not summary.settings.of_policies:
            coverage = summary.table("coverage")
            for name in (self.baseline, self.ranker):
                missing = coverage.total("missing", name)
                if missing and missing == coverage.total("impressions"):
                    holds["missing"] = f"{name} ranks nothing in any impression. Check its ids."
                elif missing and not summary.settings.missing:
                    holds["missing"] = (
                        f"{name} ranks nothing in {wording.counted(missing, 'impression')}. Say "
                        "what happens there with --missing logged or --missing zero."
                    )
        for name, suspect in ((self.ranker, 1), (self.baseline, -1)):  # each way favours a pass
            if (mean := odd_mean_weight(summary, name)) is not None and (mean - 1) * suspect > 0:
                holds["mean_weight"] = f"The weights of {name} average {mean:.3g}, not 1."
        if self.placebo is not None:
            holds["placebo"] = (
                "A placebo with all documents tied beats logged by "
                f"{wording.share(self.placebo)}, so the propensities over-correct. Measure them "
                "with `ranklens propensity`, or waive this check with --trust-propensities."
            )
        return holds

    def _with_remedies(self, row: Comparison, slack: Interval, credit: float) -> Comparison:
        assert row.ci_low is not None
        low, high, share = 0.0, 0.999, None
        if self._slack(Margin(relative=high)).low >= credit:
            for _ in range(16):
                middle = (low + high) / 2
                passes = self._slack(Margin(relative=middle)).low >= credit
                low, high = (low, middle) if passes else (middle, high)
            share = high
        reach = slack.value - slack.low if slack.value > 0 else slack.high - slack.value
        growth = (reach / slack.value) ** 2 if abs(slack.value) > 1e-6 * reach else None
        needed = (
            None
            if growth is None
            else math.ceil(wording.rounded_up(self.evidence.impressions * growth))
        )
        return replace(
            row,
            passing_margin=credit - row.ci_low,
            passing_margin_share=share,
            impressions_needed=needed,
        )

    def _statement(self, row: Comparison, verdict: Verdict, held: bool) -> str:
        subject = self.ranker
        if self.evidence.reranks(self.ranker):
            subject += ", as a re-ranker of the shown list,"
        by = f" by more than the margin of {self.margin}" if self.margin != Margin() else ""
        claim = {
            "better": f"{subject} is better than {self.baseline}",
            "no_worse": f"{subject} is no worse than {self.baseline}{by}",
            "worse": f"{subject} is worse than {self.baseline}{by}",
            "inconclusive": (
                f"{subject} cannot be {'judged against' if held else 'told from'} {self.baseline}"
            ),
        }[verdict]
        where = f" for {segment_text(row.segment)}" if row.segment else ""
        return f"{claim}{where}: {size_of(row, 1 - self.confidence.alpha)}."


def size_of(row: Comparison, confidence: float) -> str:
    """A difference in words, as a lift where there is one."""
    level = wording.level(confidence)
    if told := row.telling_lift:
        lift, low, high = map(wording.signed_share, told)
        return f"{lift} in {row.metric} ({level} interval {low} to {high})"
    if row.difference is not None and row.ci_low is not None and row.ci_high is not None:
        return (
            f"{row.difference:+.3g} in {row.metric} ({level} interval {row.ci_low:+.3g} to "
            f"{row.ci_high:+.3g})"
        )
    return f"the log gives no interval for {row.metric}"


def _remedies(row: Comparison) -> str:
    assert row.passing_margin is not None
    margin = f"{wording.rounded_up(max(row.passing_margin, 1e-12)):g}"
    if row.passing_margin_share and row.passing_margin_share < 0.99:
        margin = f"{wording.rounded_up(row.passing_margin_share * 100):g}%"
    text = f"Its interval would pass with --margin {margin}."
    if row.impressions_needed:
        text += (
            f" About {row.impressions_needed:,} impressions would settle it, if the difference "
            "stays as it is."
        )
    return text
