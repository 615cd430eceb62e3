"""What `propensity` returns: the measured curves, to read and to pass on as `propensities=`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ranklens.io.inputs.curves import Curve
from ranklens.results.base import LogSize, Notice, SegmentLabels, Tabular, segment_text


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
class TrustBias:
    """b, where a click at position k has the probability p_k · (attractiveness + b / k)."""

    value: float
    ci_low: float
    ci_high: float
    segment: SegmentLabels | None


@dataclass(frozen=True)
class PropensityResult(Tabular):
    answer: str
    log: LogSize
    settings: dict[str, Any]
    propensities: list[Propensity]
    eta: Eta | None  # None under the cascade model, and with --by
    etas: list[Eta]  # one per curve
    basis: str  # randomised or observed
    trust_bias: TrustBias | None  # None unless the fit between arms finds it, and with --by
    trust_biases: list[TrustBias]  # one per curve that has it
    warnings: list[Notice]
    notes: list[Notice]
    counts: dict[str, Any]
    curves: list[Curve] = field(repr=False)  # what the file from --output holds

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["curves"]
        return {"command": "propensity", **fields}

    def rows(self) -> list[dict[str, Any]]:
        value = "continuation" if self.settings["click_model"] == "cascade" else "propensity"
        trust = {segment_text(bias.segment): bias.value for bias in self.trust_biases}
        rows: list[dict[str, Any]] = [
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
        if trust:
            for row, point in zip(rows, self.propensities, strict=True):
                row["trust_bias"] = trust.get(segment_text(point.segment), 0.0)
        return rows
