"""What every click model offers, so that the estimators need not know which one is in use."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import RanklensError, quote
from ranklens.io.batch import Batch
from ranklens.io.inputs.curves import Curve
from ranklens.rankers.selection import Selection
from ranklens.summary.segments import segments_in


class Propensities(ABC):
    """The propensities of one batch.

    A model with curves has a *parameter* for each position of each curve, numbered
    position · curves + curve. The errors of a fit are carried by those numbers.
    """

    table: Array | None = None  # the curves' values, by curve and position from 1
    curve_index: Array | None = None  # each impression's curve, where there are several

    @abstractmethod
    def weights(self, rows: Selection) -> Array:
        """1 / propensity, of shown rows."""

    @abstractmethod
    def largest_weights(self) -> Array:
        """At each position from 0."""

    @abstractmethod
    def cells(self, rows: Selection, weights: Array) -> Array:
        """A number that rows share only if their weights are equal, or very nearly."""

    def parameters(self, rows: Selection, places: Array) -> Array:
        """The parameter at each of these places, on the curve of the row's impression."""
        if self.table is None or self.curve_index is None:
            return places
        return np.asarray(places * len(self.table) + rows.broadcast(self.curve_index))


@dataclass(frozen=True, eq=False)
class ClickModel(ABC):
    """How users look at a list. With several curves, each impression's labels choose one."""

    curves: Sequence[Curve] = ()
    fit: int = 0  # tells one log's own fit from another's, whose errors are independent
    name: ClassVar[str] = "pbm"  # as --click-model spells it

    @abstractmethod
    def propensities(self, batch: Batch) -> Propensities: ...

    @property
    def key_columns(self) -> list[str]:
        return list(self.curves[0].segment) if self.curves else []

    @property
    def fitted(self) -> bool:
        return any(curve.loadings for curve in self.curves)

    @property
    def has_trust_bias(self) -> bool:
        return any(curve.trust for curve in self.curves)

    @property
    def by_position(self) -> bool:
        """Whether a row's position alone gives its weight."""
        return self.name == "pbm" and len(self.curves) == 1 and not self.key_columns

    def weights_to(self, depth: int) -> Array:
        """Of a model that is `by_position`: the weight at each position from 0."""
        values = np.append(0, self.curves[0].to(depth))
        return np.asarray(np.divide(1, values, np.zeros(len(values)), where=values > 0))

    @property
    def eta(self) -> float | None:
        """The power law that is nearest to its curves, on average."""
        if self.name != "pbm" or not self.curves:
            return None
        return float(np.mean([_nearest_eta(curve) for curve in self.curves]))

    def raised(self, power: float) -> Self:
        return replace(self, curves=[curve.raised(power) for curve in self.curves])

    def with_trust_times(self, factor: float) -> Self:
        curves = [
            replace(
                c, trust=c.trust * factor, trust_loadings=[x * factor for x in c.trust_loadings]
            )
            for c in self.curves
        ]
        return replace(self, curves=curves)

    def divided_by_parameter(self, impression: Array, terms: list[Array]) -> Iterable[Array]:
        """For each row, the terms that the parameter at its position divides: its own."""
        return terms

    def curves_of(self, batch: Batch) -> tuple[Array, Array | None]:
        """The curves down to the batch's deepest position, and each impression's among them."""
        index = self._curve_index(batch) if self.key_columns else None
        ends = np.array([len(c.values) if c.tail_eta is None else np.inf for c in self.curves])
        if batch.deepest > ends.min():
            own_end = ends[np.zeros(len(batch), int) if index is None else index]
            if (past := batch.last > own_end).any():
                end = int(own_end[past.argmax()])
                raise RanklensError(
                    f"The log has position {batch.last[past].max()}, but --propensities ends at "
                    f"{end}. Extend it, or add --depth {end} to treat deeper rows as not shown."
                )
        return np.array([curve.to(max(1, batch.deepest)) for curve in self.curves]), index

    def _curve_index(self, batch: Batch) -> Array:
        numbers = {tuple(curve.segment.values()): n for n, curve in enumerate(self.curves)}
        segments, codes = segments_in(batch, self.key_columns)
        for segment in segments:
            if segment not in numbers:
                labels = zip(self.key_columns, segment, strict=True)
                which = ", ".join(f"{column} {quote(label or '')}" for column, label in labels)
                raise RanklensError(
                    f"--propensities has no curve for {which}. Add one, or leave that traffic out "
                    "with --where."
                )
        return np.array([numbers[segment] for segment in segments]).take(codes)


def _nearest_eta(curve: Curve) -> float:
    if curve.tail_eta is not None or len(curve.values) < 2:
        return curve.tail_eta or 0.0
    decay = np.log(np.arange(1, len(curve.values) + 1))
    return float(decay @ np.log(curve.values[0] / np.array(curve.values)) / (decay @ decay))
