"""Some rows with each ranker's discount on them: the half of a term that no reward enters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.options import LOGGED
from ranklens.summary.keys import Term, gain
from ranklens.summary.segments import Units

Discounts = Mapping[tuple[str, str], Array]
"""By ranker and metric."""


@dataclass(frozen=True)
class Placement:
    impression: Array  # a number for each row's impression, whose rows are adjacent
    units: Units
    discounts: Discounts
    # Where the propensities are fitted, the parameter at each row's position. Under clicks@k, also
    # that at each ranker's place for it.
    parameters: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def gain_factors(self) -> dict[Term, Array]:
        """Candidates are kept as differences from `logged`, so exactly 0 where they agree."""
        return {
            gain(ranker, metric): own if ranker == LOGGED else own - self.discounts[LOGGED, metric]
            for (ranker, metric), own in self.discounts.items()
        }

    @cached_property
    def _starts(self) -> Array:
        return ragged.runs_in(self.impression)

    @cached_property
    def _groups(self) -> Array:
        groups = np.zeros(len(self.impression), np.int64)
        groups[self._starts[1:-1]] = 1
        return groups.cumsum(out=groups)

    @cached_property
    def impression_units(self) -> Units:
        return self.units.take(self._starts[:-1])

    def per_impression(self, terms: Sequence[Array]) -> Array:
        """A row of sums for each term, with a column for each impression that has rows here."""
        sums = np.zeros((len(terms), len(self._starts) - 1))
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total, self._groups, term)
        return sums
