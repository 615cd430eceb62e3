"""What `propensity` returns."""

from dataclasses import asdict, dataclass
from typing import Any

from ranklens.results.base import LogSize, Notice, SegmentLabels, Tabular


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
