"""Which of a result's many comparisons speak for each candidate, and how the candidates stand."""

from collections.abc import Callable
from typing import NamedTuple

from ranklens.render.blocks import Text, verdict_cell
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Result


class Standing(NamedTuple):
    """A candidate on the first metric and estimator, which are those that `compare` judges."""

    name: str
    totals: list[Comparison]  # the goal's, then each guardrail's
    segments: list[Comparison]
    verdict: str | None

    @property
    def goal(self) -> Comparison:
        return self.totals[0]

    @property
    def deciding(self) -> Comparison:
        """The row behind the verdict: the goal's, unless a guardrail or a segment overrules it."""
        rows = self.totals + self.segments
        return next((row for row in rows if row.verdict == self.verdict), self.goal)


def standings(result: Result) -> list[Standing]:
    """The highest lift first."""
    judged = (result.settings["metrics"][0], result.settings["estimators"][0])
    found: dict[str, Standing] = {}
    for row in result.comparisons:
        if (row.metric, row.estimator) == judged:
            verdict = result.verdicts.get(row.ranker, row.verdict)
            own = found.setdefault(row.ranker, Standing(row.ranker, [], [], verdict))
            (own.segments if row.segment else own.totals).append(row)
    return sorted(found.values(), key=lambda own: -(own.goal.difference or 0))


def lift_range(row: Comparison) -> tuple[float, float] | None:
    """The lift's bounds under every curve that the verdict must hold under."""
    low, high = row.lift_range_low, row.lift_range_high
    return None if row.lift is None or low is None or high is None else (low, high)


def segment_marks(result: Result) -> Callable[[Comparison], Text]:
    """What stands beside a segment's row: its verdict, or else whether it clearly loses."""

    def key(row: Comparison) -> tuple[str, ...]:
        return row.ranker, row.reward, row.metric, row.estimator, segment_text(row.segment)

    losing = set(map(key, result.losing_segments))

    def mark(row: Comparison) -> Text:
        if row.verdict or key(row) not in losing:
            return verdict_cell(row.verdict)
        return Text("loses", "bad")

    return mark
