"""What `backtest` returns: for each arm of an A/B test, what happened and what was predicted."""

from dataclasses import asdict, dataclass
from typing import Any

from ranklens.results.base import LogSize, Notice, SegmentLabels, Tabular


@dataclass(frozen=True, kw_only=True)
class Backtest:
    """Lifts are in reward per impression, as fractions. What cannot be computed is None."""

    arm: str
    control: str
    observed_lift: float | None = None
    observed_lift_low: float | None = None
    observed_lift_high: float | None = None
    predicted_lift: float | None = None
    predicted_lift_low: float | None = None
    predicted_lift_high: float | None = None
    gap: float | None = None  # the prediction's error, as a share of the arm's covered reward
    gap_low: float | None = None
    gap_high: float | None = None
    covered_share: float = 0.0
    agrees: bool | None = None  # None if the log cannot tell
    explanation: str = ""
    impressions: int
    control_impressions: int
    segment: SegmentLabels | None


@dataclass(frozen=True)
class BacktestResult(Tabular):
    answer: str
    log: LogSize
    settings: dict[str, Any]
    backtests: list[Backtest]
    warnings: list[Notice]
    notes: list[Notice]
    counts: dict[str, Any]

    @property
    def verdict(self) -> str:
        """Of all arms together: agrees, disagrees or inconclusive."""
        findings = {backtest.agrees for backtest in self.backtests}
        if False in findings:
            return "disagrees"
        return "agrees" if findings == {True} else "inconclusive"

    @property
    def exit_code(self) -> int:
        return {"agrees": 0, "disagrees": 1, "inconclusive": 3}[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        return {"command": "backtest", "verdict": self.verdict, **asdict(self)}

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for figures in map(asdict, self.backtests):
            labels = figures.pop("segment") or {}
            # A --by column may be named like a figure, which it must not hide.
            names = [f"by_{name}" if name in figures else name for name in labels]
            rows.append(dict(zip(names, labels.values(), strict=True)) | figures)
        return rows
