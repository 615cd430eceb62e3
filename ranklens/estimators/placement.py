"""Some rows as the driver takes them: with each ranker's discount, and under one click model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.click_models.trust_bias import TrustRewards
from ranklens.estimators.base import Observed
from ranklens.summary.segments import Units

Discounts = Mapping[tuple[str, str], Array]
"""By ranker and metric."""


@dataclass(frozen=True)
class Placement:
    """The half of a term that no reward enters, so that all curves can share it."""

    impression: Array  # a number for each row's impression, whose rows are adjacent
    units: Units
    discounts: Discounts
    _gaps: dict[tuple[str, str, str], Array] = field(default_factory=dict)

    def gap(self, ranker: str, other: str | None, metric: str) -> Array:
        """The ranker's discount, less the other's. It is exactly 0 where they agree."""
        if other is None:
            return self.discounts[ranker, metric]
        if (key := (ranker, other, metric)) not in self._gaps:
            self._gaps[key] = self.discounts[ranker, metric] - self.discounts[other, metric]
        return self._gaps[key]

    @cached_property
    def _starts(self) -> Array:
        return ragged.runs_in(self.impression)

    @cached_property
    def _later(self) -> tuple[Array, Array]:
        """The rows that follow another of their impression, and the index of that impression."""
        above = np.flatnonzero(self.impression[1:] == self.impression[:-1])
        return above + 1, above - np.arange(len(above))

    @cached_property
    def impression_units(self) -> Units:
        return self.units.take(self._starts[:-1])

    def per_impression(self, terms: Sequence[Array]) -> Array:
        """A row of sums for each term, with a column for each impression that has rows here."""
        sums, (later, owners) = np.empty((len(terms), len(self._starts) - 1)), self._later
        for total, term in zip(sums, terms, strict=True):
            term.take(self._starts[:-1], out=total, mode="clip")
            np.add.at(total, owners, term.take(later))
        return sums


@dataclass(frozen=True)
class WeightedRows:
    placed: Placement
    observed: Observed
    # Of a fitted model: the parameter at each row's position, under `logged`. For clicks@k, also
    # that at each candidate's place for the row.
    parameters: Mapping[str, Array] = field(default_factory=dict)
    trust: TrustRewards | None = None
