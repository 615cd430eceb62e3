"""What `estimate`, `compare` and `diagnose` return."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from ranklens.results.base import LogSize, Notice, SegmentLabels, Tabular, segment_text
from ranklens.results.diagnosis import ClipStep, Mover, PositionStats, Weights

Verdict = Literal["better", "no_worse", "worse", "inconclusive"]
EXIT_CODES = {None: 0, "better": 0, "no_worse": 0, "worse": 1, "inconclusive": 3}


_ONLY_OF = {
    "compare": ("verdict", "verdicts", "losing_segments", "best", "tied_with_best"),
    "diagnose": ("weights", "positions", "clip_ladder", "movers", "findings"),
}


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
    reward: str


@dataclass(frozen=True)
class CurveLift:
    """The lift under one of the curves that the answer must hold under."""

    curve: str
    eta: float | None
    lift: float | None
    lift_low: float | None
    lift_high: float | None
    verdict: Verdict | None = None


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
    lift_range_low: float | None  # the lowest and highest of those bounds under any curve
    lift_range_high: float | None
    reward: str
    rests_on_ratings: bool = False
    curves: list[CurveLift] = field(default_factory=list)  # not for a segment
    # The rest is set only where `compare` judges.
    verdict: Verdict | None = None
    reasons: list[str] = field(default_factory=list)
    explanation: str | None = None
    turning_point: str | None = None
    remedy: str | None = None
    confidence: float | None = None
    margin: float | None = None
    passing_margin: float | None = None
    passing_margin_share: float | None = None
    impressions_needed: int | None = None
    break_even_attractiveness: float | None = None

    def to_dict(self) -> dict[str, Any]:
        items = list((vars(self) | {"curves": list(map(asdict, self.curves))}).items())
        judged_from = list(vars(self)).index("verdict")
        return dict(items if self.verdict else items[:judged_from])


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
    period: tuple[str, str] | None = None  # the log's first and last time, if those were read
    verdict: Verdict | None = None
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    losing_segments: list[Comparison] = field(default_factory=list)
    best: str | None = None
    tied_with_best: list[str] = field(default_factory=list)
    weights: Weights | None = None
    positions: list[PositionStats] = field(default_factory=list)
    clip_ladder: list[ClipStep] = field(default_factory=list)
    movers: list[Mover] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        # `asdict` is slow on the rows of a thousand segments.
        whole = asdict(replace(self, estimates=[], comparisons=[], losing_segments=[]))
        whole["estimates"] = [dict(vars(row)) for row in self.estimates]
        whole["comparisons"] = [row.to_dict() for row in self.comparisons]
        whole["losing_segments"] = [row.to_dict() for row in self.losing_segments]
        others = {
            key for command, keys in _ONLY_OF.items() if command != self.command for key in keys
        }
        return {key: value for key, value in whole.items() if key not in others}

    def comparison_of(self, reward: str | None = None) -> dict[tuple[str, ...], Comparison]:
        """By ranker, metric, estimator and `segment_text`. By default, those of the goal."""
        name = reward or self.settings["reward"]
        return {_key(row): row for row in self.comparisons if row.reward == name}

    def rows(self) -> list[dict[str, Any]]:
        """A row for each estimate, with its comparison beside it."""
        rewards = {row.reward for row in self.estimates}
        comparisons, rows = {reward: self.comparison_of(reward) for reward in rewards}, []
        renamed = {name: f"difference_{name}" for name in ("std_error", "ci_low", "ci_high")}
        names = ["baseline", "difference", *renamed, "lift", "lift_low", "lift_high"]
        names += ["verdict", "reasons", "explanation"] if self.verdict else []
        for estimate in self.estimates:
            paired = comparisons[estimate.reward].get(_key(estimate))
            row: dict[str, Any] = vars(estimate) | {
                "segment": segment_text(estimate.segment) or None
            }
            reward = row.pop("reward")  # new columns go last, so that `cut -f` keeps working
            row |= {renamed.get(name, name): getattr(paired, name, None) for name in names}
            if paired and self.verdict:
                row["reasons"] = " ".join(paired.reasons)
            row |= {
                name: getattr(paired, name, None) for name in ("lift_range_low", "lift_range_high")
            }
            rows.append(row | {"reward": reward})
        return rows


def _key(row: Estimate | Comparison) -> tuple[str, ...]:
    return row.ranker, row.metric, row.estimator, segment_text(row.segment)
