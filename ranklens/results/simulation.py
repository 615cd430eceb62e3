"""What `simulate` returns: the files that it wrote, and the values that estimates should find."""

from dataclasses import asdict, dataclass
from typing import Any

from ranklens.results.base import LogSize, Tabular


@dataclass(frozen=True)
class Truth:
    ranker: str
    metric: str
    ips: float  # what the estimators converge to
    snips: float | None
    value: float  # with the documents that were not shown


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
