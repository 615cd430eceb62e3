"""What a check can say, and how much that weighs on a verdict.

Each check declares its code beside the function that raises it, and `make reference` lists them.
"""

from enum import IntEnum
from typing import NamedTuple

from ranklens.results.base import Hold, Notice


class Severity(IntEnum):
    NOTE = 0  # qualifies the result
    WARNING = 1  # doubts it, but cannot turn a loss into a pass
    HOLD = 2  # could turn a loss into a pass, so the gate does not give one


class Check(NamedTuple):
    code: str
    severity: Severity
    meaning: str


CHECKS: dict[str, Check] = {}


def declare(code: str, severity: Severity, meaning: str) -> str:
    CHECKS[code] = Check(code, severity, meaning)
    return code


def waivable() -> list[str]:
    """The codes that `--allow` takes."""
    return [check.code for check in CHECKS.values() if check.severity is Severity.HOLD]


class Notices:
    """The warnings and notes of one result. A hold is a warning too, and they come first."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self.notes: list[Notice] = []
        self.holds: list[Hold] = []

    def add(self, code: str, message: str, ranker: str | None = None, holds: bool = True) -> None:
        """A hold concerns all candidates, or only `ranker`, or with `holds` off none this time."""
        severity = CHECKS[code].severity
        if severity is Severity.NOTE:
            self.notes.append(Notice(code, message))
        elif severity is Severity.HOLD and holds:
            self.warnings.insert(len(self.holds), Notice(code, message))
            self.holds.append(Hold(code, message, ranker))
        else:
            self.warnings.append(Notice(code, message))
