"""The gate's decision: each candidate's verdict over its rewards and segments, and that of all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ranklens.inference.analysis import Analysis
from ranklens.inference.intervals import Confidence
from ranklens.inference.remedies import with_remedy
from ranklens.inference.sentences import explained
from ranklens.inference.trial import Trial
from ranklens.options.margins import Margin, guardrails_of
from ranklens.results.base import Hold
from ranklens.results.estimates import Comparison, Verdict
from ranklens.summary.keys import GOAL, SHOWN

_WORST_FIRST: tuple[Verdict, ...] = ("worse", "inconclusive", "no_worse", "better")
WIDE_MARGIN = 0.2  # of the baseline's value: an absolute margin above this was likely meant in %


@dataclass(frozen=True)
class Gate:
    """Judges the first metric by the first estimator, with one confidence for all its tests."""

    analysis: Analysis
    holds: Sequence[Hold] = ()
    experiment: str = ""

    @cached_property
    def margins(self) -> dict[str, Margin]:
        options = self.analysis.options
        usual, own = Margin.parse(options.margin), guardrails_of(options)
        return {reward: own.get(reward, usual) for reward in self.analysis.rewards}

    def _trial(self, reward: str, ranker: str, tests: int) -> Trial:
        analysis = self.analysis
        confidence = analysis.confidence.shared_by(
            tests * len(analysis.challengers) * len(self.margins)
        )
        rankers = ranker, analysis.options.baseline
        trial = Trial(analysis, rankers, reward, self.margins[reward], confidence)
        if not analysis.adjust:
            return trial
        # What the log shows by itself does not rest on ratings.
        unrated = replace(trial, analysis=self._without_ratings)
        verdict, with_ratings = unrated.decide(0)[0], trial.decide(0)[0]
        needs_ratings = verdict == "inconclusive" or (verdict, with_ratings) == (
            "no_worse",
            "better",
        )
        return trial if needs_ratings else unrated

    @cached_property
    def _without_ratings(self) -> Analysis:
        return replace(self.analysis, adjust=None)

    @cached_property
    def rows(self) -> dict[tuple[str, str], list[Comparison]]:
        """By reward and candidate: that of the whole log, and with --each-segment the others."""
        count = len(self.analysis.labels) if self.analysis.options.each_segment else 1
        return {
            (reward, ranker): self._judged(self._trial(reward, ranker, count), count)
            for reward in self.margins
            for ranker in self.analysis.challengers
        }

    def _judged(self, trial: Trial, count: int) -> list[Comparison]:
        rows = self.analysis.rows_of(trial.contrasts, trial.rankers, trial.metric)[:count]
        under = zip(rows[0].curves, map(trial.verdict_under, trial.tested), strict=True)
        rows[0] = replace(rows[0], curves=[replace(curve, verdict=own) for curve, own in under])
        shown = trial.contrasts[SHOWN]
        bases = (shown.base / shown.scale).value[0]
        for at, row in enumerate(rows):
            verdict, reasons = trial.decide(at)
            base = max(0.0, float(bases[at]))  # and 0 for NaN
            holds = self._holds_on(trial, verdict, base)
            row = replace(
                row,
                verdict="inconclusive" if holds else verdict,
                reasons=list(dict.fromkeys([*holds, *reasons])),
                confidence=1 - trial.confidence.alpha,
                margin=trial.margin.absolute + trial.margin.relative * base,
            )
            if holds and not reasons:
                waivers = " ".join(f"--allow {code}" for code in holds)
                row = replace(row, remedy=f"Mend that, or waive it with {waivers}.")
            elif reasons and not holds and at == 0:
                row = with_remedy(row, trial, self.experiment)
            rows[at] = explained(row, trial, at, holds.values())
        return rows

    def _holds_on(self, trial: Trial, verdict: Verdict, base: float) -> dict[str, str]:
        if verdict == "worse":
            return {}
        relies_on_margin = verdict == "no_worse" and trial.margin.absolute > WIDE_MARGIN * base
        return {
            hold.code: hold.message
            for hold in self.holds
            if hold.ranker in (None, trial.rankers[0])
            and (hold.code != "wide_margin" or relies_on_margin)
        }

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return {ranker: self._verdict(ranker) for ranker in self.analysis.challengers}

    def _verdict(self, ranker: str) -> Verdict:
        """A segment counts only against a candidate, since most are too small to pass alone.

        A guardrail has to pass, but it is the goal that makes a candidate better.
        """
        counted = [self.rows[GOAL, ranker][0].verdict]
        for reward in self.margins:
            total, *segments = (row.verdict for row in self.rows[reward, ranker])
            counted += [total] if total in ("worse", "inconclusive") else []
            counted += [verdict for verdict in segments if verdict == "worse"]
        return _first_of(_WORST_FIRST, counted)

    @property
    def verdict(self) -> Verdict:
        order = _WORST_FIRST[::-1] if self.analysis.options.any else _WORST_FIRST
        return _first_of(order, self.verdicts.values())

    def losing_segments(self) -> list[Comparison]:
        """Those that are worse, with the confidence held over all segments."""
        count, losing = len(self.analysis.labels), list[Comparison]()
        for reward, ranker in self.rows if count > 1 else ():
            trial = self._trial(reward, ranker, count)
            if worse := [at for at in range(1, count) if trial.decide(at)[0] == "worse"]:
                rows = self.rows[reward, ranker]
                if len(rows) < count:
                    rows = self.analysis.rows_of(trial.contrasts, trial.rankers, trial.metric)
                losing += [rows[at] for at in worse]
        return losing

    def best(self) -> tuple[str | None, list[str]]:
        """The passing candidate with the most gain, and those that cannot be told from it."""
        passing = [name for name, own in self.verdicts.items() if own in ("better", "no_worse")]
        if not passing:
            return None, []
        best = max(passing, key=lambda name: self.rows[GOAL, name][0].difference or 0)
        analysis, others = self.analysis, [name for name in passing if name != best]
        # The best was picked by its luck too, so every pair is allowed for.
        confidence = analysis.confidence.shared_by(max(1, len(passing) * len(others) // 2))
        return best, [name for name in others if not self._beats(best, name, confidence)]

    def _beats(self, ranker: str, other: str, confidence: Confidence) -> bool:
        return (
            Trial(self._without_ratings, (ranker, other), GOAL, Margin(), confidence).decide(0)[0]
            == "better"
        )


def _first_of(order: Sequence[Verdict], verdicts: Iterable[Verdict | None]) -> Verdict:
    present = set(verdicts)
    return next(verdict for verdict in order if verdict in present)
