"""From sums to the table of judgments, a part at a time.

Grades are equal steps of attractiveness, from 0 to the value that 1% of the pairs exceed. So a
grade is in proportion to attractiveness, as the gain of trec_eval's nDCG takes it to be.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.engine.workers import Workers, pulse
from ranklens.relevance.ids import strings
from ranklens.relevance.pair_sums import Pairs
from ranklens.relevance.shrinkage import Prior, Scale, prior_sums
from ranklens.results.judgments import Grade
from ranklens.storage.spill import Spill

TOP_SHARE = 0.01
_EDGES = 2 ** np.arange(-20, 20, 1 / 64)  # of a histogram of attractiveness over the log's rate
SCHEMA = pa.schema(
    {
        "query": pa.string(),
        "doc": pa.string(),
        "showings": pa.int64(),
        **dict.fromkeys(
            ("rewards", "exposure", "attractiveness", "ci_low", "ci_high"), pa.float64()
        ),
        "grade": pa.int32(),
    }
)


def rounded(values: Array, digits: int = 6) -> Array:
    """To significant digits, so that the order in which sums were added leaves no trace."""
    size = np.floor(np.log10(values, out=np.zeros(len(values)), where=values > 0))
    factor = 10.0 ** np.minimum(digits - 1 - size, 300)
    return np.asarray(np.rint(values * factor) / factor)


@dataclass(frozen=True)
class Grader:
    prior: Prior
    confidence: float
    cuts: Array  # where each grade from 1 begins

    @staticmethod
    def fitted(pairs: Pairs, grades: int, confidence: float, workers: Workers) -> "Grader":
        rewards = pairs.totals["sum:rewards"]
        scale = Scale(
            rate=rewards / pairs.totals["sum:exposure"],
            size=pairs.totals["sum:rewards_squared"] / rewards,
        )
        sums = workers.map(partial(_prior_sums, scale), pairs.parts, "Fitting", pairs.count)
        prior = Prior.fitted(np.sum(sums, axis=0), scale)
        counts = workers.map(partial(_histogram, prior), pairs.parts, "Grading", pairs.count)
        top = _EDGES[
            np.searchsorted(np.sum(counts, axis=0).cumsum(), (1 - TOP_SHARE) * pairs.count)
        ]
        step = rounded(np.array([top * scale.rate / grades]), 2)
        return Grader(prior, confidence, rounded(step * np.arange(1, grades)))

    def grade(self, attractiveness: Array) -> Array:
        return np.searchsorted(self.cuts, attractiveness, "right")

    def table(self, part: Spill, min_exposure: float) -> pa.Table:
        """Each query's rows together, from its most attractive document down."""
        pairs = part.read()
        pairs = pairs.filter(rounded(pairs["sum:exposure"]) >= min_exposure)
        value, low, high = map(rounded, self.prior.posterior(pairs, self.confidence))
        columns = {
            "query": strings(pairs["query"]),
            "doc": strings(pairs["doc"]),
            "showings": pairs["sum:showings"].astype(np.int64),
            "rewards": rounded(pairs["sum:rewards"], 12),
            "exposure": rounded(pairs["sum:exposure"]),
            "attractiveness": value,
            "ci_low": low,
            "ci_high": high,
            "grade": self.grade(value),
        }
        return pa.table(columns, SCHEMA).take(np.lexsort((pairs["key"], -value, pairs["home"])))


def _prior_sums(scale: Scale, part: Spill) -> Array:
    pulse(part.rows)
    return prior_sums(part.read(), scale)


def _histogram(prior: Prior, part: Spill) -> Array:
    pulse(part.rows)
    values = prior.posterior(part.read(), 0.95).attractiveness / prior.scale.rate
    return np.bincount(np.searchsorted(_EDGES[:-1], rounded(values)), minlength=len(_EDGES))


class GradeCounts:
    """How many of the pairs that were written got each grade, and how surely."""

    def __init__(self, grader: Grader) -> None:
        self._grader = grader
        self._sums = np.zeros((4, len(grader.cuts) + 1))

    def add(self, table: pa.Table) -> None:
        grade = np.asarray(table["grade"])
        low, high = (self._grader.grade(np.asarray(table[end])) for end in ("ci_low", "ci_high"))
        reach = np.maximum(grade - low, high - grade)
        columns = (None, np.asarray(table["exposure"]), reach == 0, reach <= 1)
        self._sums += [np.bincount(grade, column, self._sums.shape[1]) for column in columns]

    def grades(self) -> list[Grade]:
        starts = [0.0, *self._grader.cuts.tolist()]
        return [
            Grade(grade, starts[grade], round(pairs), *(s / pairs if pairs else None for s in sums))
            for grade, (pairs, *sums) in enumerate(self._sums.T.tolist())
        ]
