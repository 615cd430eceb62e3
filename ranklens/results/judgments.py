"""What `judgments` prints: how many pairs got each grade, and how sure those grades are."""

from dataclasses import asdict, dataclass
from typing import Any

from ranklens.results.base import LogSize, Notice, Tabular


@dataclass(frozen=True)
class Grade:
    grade: int
    attractiveness_from: float  # up to the next grade's
    pairs: int
    mean_exposure: float | None
    sure_share: float | None  # of its pairs, those whose interval lies inside the grade
    within_one_share: float | None  # those whose interval reaches at most the grades beside it


@dataclass(frozen=True)
class JudgmentsResult(Tabular):
    answer: str
    log: LogSize
    settings: dict[str, Any]
    grades: list[Grade]
    files: list[str]
    warnings: list[Notice]
    notes: list[Notice]
    counts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return {"command": "judgments", **asdict(self)}

    def rows(self) -> list[dict[str, Any]]:
        return [asdict(grade) for grade in self.grades]
