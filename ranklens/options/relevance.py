"""The options of judgments and ratings."""

import math
from dataclasses import dataclass
from typing import Any

from ranklens.options.spec import Declared, option

_JUDGMENTS, _RATINGS = "Judgments", "Documents that were never shown"
_COMPARING = ("estimate", "compare")


# fmt: off
@dataclass(frozen=True)
class RelevanceOptions(Declared):
    grades: int = option(
        int, "N", "Cut attractiveness into N equal steps, graded from 0. Default: 4.",
        _JUDGMENTS, 4, commands=("judgments",), between=(2, 30))
    min_exposure: float = option(
        float, "X", "Leave out pairs that were looked at fewer than X times. Default: 0.",
        _JUDGMENTS, 0, commands=("judgments",), between=(0, math.inf))
    to_rate: str | None = option(
        str, "FILE", "Write, as CSV, the queries and documents whose ratings would decide the "
        "verdict.", _RATINGS, commands=_COMPARING)
    ratings: tuple[Any, ...] = option(
        object, "FILE", "Value the documents that a candidate brings in and pushes out by these "
        "ratings: the file from --to-rate filled in, or TREC qrels.",
        _RATINGS, commands=_COMPARING, repeats=True)
# fmt: on
