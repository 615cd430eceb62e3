"""What a check can say, and how much that weighs on a verdict.

Each check declares its code beside the function that raises it, and `make reference` lists them.
"""

from enum import IntEnum
from typing import NamedTuple

from ranklens.results.base import Notice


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


class Notices:
    """The warnings and notes of one result. A hold is a warning too."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self.notes: list[Notice] = []

    def add(self, code: str, message: str) -> None:
        listed = self.notes if CHECKS[code].severity is Severity.NOTE else self.warnings
        listed.append(Notice(code, message))
