"""What `estimate`, `compare` and `diagnose` return."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ranklens.results.base import LogSize, Notice, SegmentLabels, Tabular, segment_text
from ranklens.results.diagnosis import ClipStep, Mover, PositionStats, Weights

Verdict = Literal["better", "no_worse", "worse", "inconclusive"]
EXIT_CODES = {None: 0, "better": 0, "no_worse": 0, "worse": 1, "inconclusive": 3}


@dataclass(frozen=True)
class Estimate:
    """A ranker's value. Numbers that the log does not define are None."""

    ranker: str
    metric: str
    estimator: str
    segment: SegmentLabels | None
    value: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    n_clipped: int
    ess: float
    unshown_share: float | None
    rerank_only: bool
    impressions: int
    clip: float | None


@dataclass(frozen=True)
class Comparison:
    """A ranker against a baseline, on the same impressions."""

    ranker: str
    baseline: str
    metric: str
    estimator: str
    segment: SegmentLabels | None
    difference: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    lift: float | None
    lift_low: float | None
    lift_high: float | None
    # The rest is set only where `compare` judges.
    verdict: Verdict | None = None
    reasons: list[str] = field(default_factory=list)
    explanation: str | None = None
    confidence: float | None = None
    margin: float | None = None
    passing_margin: float | None = None
    passing_margin_share: float | None = None
    impressions_needed: int | None = None
    break_even_attractiveness: float | None = None

    @property
    def telling_lift(self) -> tuple[float, float, float] | None:
        """The lift and its bounds, if they lie on the same side of 0 as the difference's."""
        if self.lift is None or self.lift_low is None or self.lift_high is None:
            return None
        agrees = min(self.lift_low * (self.ci_low or 0), self.lift_high * (self.ci_high or 0)) >= 0
        return (self.lift, self.lift_low, self.lift_high) if agrees else None

    def to_dict(self) -> dict[str, Any]:
        items = list(asdict(self).items())
        return dict(
            items if self.verdict else items[: [name for name, _ in items].index("verdict")]
        )


@dataclass(frozen=True)
class Sensitivity:
    """The difference if every propensity were raised to a power: 0 is raw rewards, 1 as given."""

    ranker: str
    baseline: str
    metric: str
    estimator: str
    powers: list[float]
    differences: list[float]
    sign_flips: list[float]


@dataclass(frozen=True)
class Result(Tabular):
    """Of `estimate`, `diagnose` and `compare`."""

    command: str
    answer: str
    log: LogSize
    settings: dict[str, Any]
    estimates: list[Estimate]
    comparisons: list[Comparison]
    warnings: list[Notice]
    notes: list[Notice]
    counts: dict[str, Any]
    sensitivity: list[Sensitivity] = field(default_factory=list)
    verdict: Verdict | None = None
    weights: Weights | None = None
    positions: list[PositionStats] = field(default_factory=list)
    clip_ladder: list[ClipStep] = field(default_factory=list)
    movers: list[Mover] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        whole = asdict(self) | {"comparisons": [c.to_dict() for c in self.comparisons]}
        others = {"verdict": "compare"} | dict.fromkeys(
            ("weights", "positions", "clip_ladder", "movers", "findings"), "diagnose"
        )
        return {
            key: value
            for key, value in whole.items()
            if others.get(key, self.command) == self.command
        }

    def comparison_of(self) -> dict[tuple[str, str, str, str], Comparison]:
        """By ranker, metric, estimator and `segment_text`."""
        return {
            (c.ranker, c.metric, c.estimator, segment_text(c.segment)): c for c in self.comparisons
        }

    def rows(self) -> list[dict[str, Any]]:
        comparisons, rows = self.comparison_of(), []
        renamed = {name: f"difference_{name}" for name in ("std_error", "ci_low", "ci_high")}
        names = ["baseline", "difference", *renamed, "lift", "lift_low", "lift_high"]
        names += ["verdict", "reasons", "explanation"] if self.verdict else []
        for e in self.estimates:
            paired = comparisons.get((e.ranker, e.metric, e.estimator, segment_text(e.segment)))
            row: dict[str, Any] = asdict(e) | {"segment": segment_text(e.segment) or None}
            row |= {renamed.get(name, name): getattr(paired, name, None) for name in names}
            rows.append(
                row
                | ({"reasons": " ".join(row["reasons"])} if row.get("reasons") is not None else {})
            )
        return rows
