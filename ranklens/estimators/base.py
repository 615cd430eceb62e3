"""What an estimator is. Every one of them has the same form:

    value(ranker) = Σ discount(the ranker's place for the row) · attractiveness(row) / denominator

A subclass says which rows it sums over, what it takes a row's attractiveness to be, and what it
divides by. Defining it registers it. Intervals, the gate, segments, summaries and printing follow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar

from ranklens.arrays import Array
from ranklens.summary.keys import IMPRESSIONS, Term

# Each kind of candidate has its own estimators, since `snips` means something else for a policy.
FOR_RANKINGS: dict[str, "Estimator"] = {}
FOR_POLICIES: dict[str, "Estimator"] = {}


class RowSet(Enum):
    REWARDED = "rewarded"  # by far the fastest, as only these few need a place
    SHOWN = "shown"
    ALL = "all"  # with those that were retrieved and not shown, whose weight is 0


@dataclass(frozen=True)
class Observed:
    """What the log says of some rows."""

    reward: Array
    weight: Array  # 1 / propensity, after any clip
    position: Array
    columns: Mapping[str, Array] = field(default_factory=dict)  # those that the estimator names


class Estimator:
    name: ClassVar[str]
    caption: ClassVar[str] = ""  # a line under the table of values
    rows: ClassVar[RowSet] = RowSet.REWARDED
    columns: ClassVar[tuple[str, ...]] = ()  # further columns of numbers that it reads
    pooled: ClassVar[bool] = False  # weights and discounts are averaged per query and document
    registry: ClassVar[dict[str, "Estimator"]] = FOR_RANKINGS
    terms_of: ClassVar[str]  # the estimator that defines `attractiveness`, and so the terms

    def __init_subclass__(cls) -> None:
        if "attractiveness" in vars(cls):
            cls.terms_of = cls.name
        cls.registry[cls.name] = cls()

    def attractiveness(self, rows: Observed) -> Array:
        """An estimate of each row's mean reward, had it been looked at."""
        raise NotImplementedError

    def denominator(self, ranker: str) -> Term:
        """The term whose sum divides the ranker's gain."""
        return IMPRESSIONS
