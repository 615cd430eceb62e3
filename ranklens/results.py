"""What the commands return. Every output format is drawn from these rows."""

import html
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pyarrow as pa

Verdict = Literal["better", "no_worse", "worse", "inconclusive"]
SegmentLabels = dict[str, str | None]
EXIT_CODES = {None: 0, "better": 0, "no_worse": 0, "worse": 1, "inconclusive": 3}


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


@dataclass(frozen=True)
class LogSize:
    files: int
    rows: int
    impressions: int
    rewarded_rows: int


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
class WeightBin:
    """The weights above half of `up_to`, and no larger than it."""

    up_to: float
    row_share: float
    mass_share: float


@dataclass(frozen=True)
class Weights:
    """Of the rewarded rows, after any clipping."""

    count: int
    ess: float
    max: float | None
    p99: float | None
    top_share: float | None
    histogram: list[WeightBin] = field(default_factory=list)


@dataclass(frozen=True)
class PositionStats:
    position: int
    rows: int
    reward_rate: float
    propensity: float
    corrected_rate: float


@dataclass(frozen=True)
class ClipStep:
    """What a clip would do to each ranker's `ips` value on the first metric."""

    clip: float | None
    n_clipped: int
    ess: float
    values: dict[str, float]
    changes: dict[str, float | None]  # as a share of the unclipped value


@dataclass(frozen=True)
class Mover:
    ranker: str
    query: str
    impressions: int
    rewarded_rows: int
    contribution: float  # to the whole log's difference from logged
    difference: float  # per impression of this query


@dataclass(frozen=True)
class Propensity:
    position: int
    propensity: float
    ci_low: float
    ci_high: float
    source: str  # measured, pooled with its neighbours, or from the fitted curve alone
    segment: SegmentLabels | None


@dataclass(frozen=True)
class Eta:
    value: float
    ci_low: float
    ci_high: float
    p_value: float  # small if the measured curve is not a power law
    largest_gap: float
    segment: SegmentLabels | None


@dataclass(frozen=True)
class Truth:
    ranker: str
    metric: str
    ips: float  # what the estimators converge to
    snips: float | None
    value: float  # with the documents that were not shown


def segment_text(segment: SegmentLabels | None) -> str:
    return ", ".join(f"{name}={label or ''}" for name, label in (segment or {}).items())


class Tabular:
    answer: str

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        raise NotImplementedError

    def rows(self) -> list[dict[str, Any]]:
        """What `--format csv` prints."""
        raise NotImplementedError

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows())

    def _repr_html_(self) -> str:
        rows = self.rows()
        names = [
            name
            for name in rows[0]
            if name != "explanation" and any(row[name] not in (None, "") for row in rows)
        ]
        lines = ["<tr>" + "".join(f"<th>{name}</th>" for name in names) + "</tr>"]
        for row in rows:
            cells = (
                f"{v:.4g}" if isinstance(v, float) else "" if v is None else str(v)
                for v in map(row.get, names)
            )
            lines.append(
                "<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in cells) + "</tr>"
            )
        texts = [self.answer, *(f"Warning: {w.message}" for w in getattr(self, "warnings", ()))]
        answer, *warnings = (f"<p>{html.escape(text)}</p>" for text in texts)
        # The classes keep a notebook from reading $x$ in a label as mathematics.
        content = "".join([answer, "<table>", *lines, "</table>", *warnings])
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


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


@dataclass(frozen=True)
class PropensityResult(Tabular):
    answer: str
    log: LogSize
    settings: dict[str, Any]
    propensities: list[Propensity]
    eta: Eta | None  # None under the cascade model, and with --by
    etas: list[Eta]  # one per curve
    warnings: list[Notice]
    notes: list[Notice]
    counts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return {"command": "propensity", **asdict(self)}

    def rows(self) -> list[dict[str, Any]]:
        value = "continuation" if self.settings["click_model"] == "cascade" else "propensity"
        return [
            {
                **(p.segment or {}),
                "position": p.position,
                value: p.propensity,
                "ci_low": p.ci_low,
                "ci_high": p.ci_high,
                "source": p.source,
            }
            for p in self.propensities
        ]


@dataclass(frozen=True)
class SimulationResult(Tabular):
    answer: str
    log: LogSize
    truth: list[Truth]
    files: list[str]
    next_command: str

    def to_dict(self) -> dict[str, Any]:
        return {"command": "simulate", **asdict(self), "warnings": []}

    def rows(self) -> list[dict[str, Any]]:
        return [asdict(truth) for truth in self.truth]
