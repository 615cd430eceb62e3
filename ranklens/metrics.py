"""Metrics. Each is a discount λ on the place that a ranker gives a document, 0 past place k.

| metric   | λ at place r                                        |
| dcg@k    | 1 / log2(r + 1)                                     |
| top@k    | 1                                                   |
| rr@k     | 1 / r                                               |
| clicks@k | the propensity p_r, so that its value is in rewards |
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import RanklensError, quote
from ranklens.options import MAX_POSITION


@dataclass(frozen=True)
class Metric:
    family: str
    k: int

    @staticmethod
    def parse(text: str) -> "Metric":
        match = re.fullmatch(r"(dcg|top|rr|clicks)@([0-9]{1,7})", text.strip().lower())
        if not match and re.match(r"(ndcg|mrr|map|ap)(?![a-z])", text.strip().lower()):
            raise RanklensError(
                f"--metric {quote(text)}: clicks cannot give nDCG, MRR or MAP. Those are not sums "
                "over documents, so no weighting of clicks is unbiased for them. Use dcg@k for "
                "nDCG, rr@k for MRR, or top@k for MAP. Or write labels with `ranklens judgments`, "
                "and compute them from those."
            )
        if not match or not 1 <= int(match[2]) <= MAX_POSITION:
            raise RanklensError(
                f"--metric {quote(text)} is not dcg@k, top@k, rr@k or clicks@k, with k from 1 to "
                f"{MAX_POSITION:,}."
            )
        return Metric(match[1], int(match[2]))

    def __str__(self) -> str:
        return f"{self.family}@{self.k}"

    @property
    def needs_curve(self) -> bool:
        return self.family == "clicks"

    def discount(
        self, propensities: Array | None = None, curve_index: Array | None = None
    ) -> "Discount":
        """`clicks@k` needs the propensities: a row per curve, and each impression's curve."""
        if not self.needs_curve:
            return _fixed_discount(self)
        assert propensities is not None
        return Discount.of(propensities[:, : self.k], curve_index, ends_with_list=True)


@lru_cache(maxsize=64)
def _fixed_discount(metric: Metric) -> "Discount":
    places = np.arange(1.0, metric.k + 1)
    values = {"dcg": 1 / np.log2(places + 1), "top": places**0, "rr": 1 / places}[metric.family]
    return Discount.of(values[None, :], None, ends_with_list=False)


@dataclass(frozen=True)
class Discount:
    """Rows are curves and columns places, from 0 to one past the last that counts."""

    values: Array
    cumulative: Array
    curve_index: Array | None  # each impression's row
    ends_with_list: bool  # nothing counts past an impression's last position

    @property
    def depth(self) -> int:
        """The last place that counts."""
        return int(self.values.shape[1]) - 2

    @staticmethod
    def of(values: Array, curve_index: Array | None, ends_with_list: bool) -> "Discount":
        padded = np.zeros((len(values), values.shape[1] + 2))
        padded[:, 1:-1] = values
        return Discount(padded, padded.cumsum(axis=1), curve_index, ends_with_list)
