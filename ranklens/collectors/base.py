"""What the collectors share: a batch with its rankings, worked out once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.click_models.trust_bias import trust_rewards
from ranklens.estimators.base import Observed, RowSet
from ranklens.estimators.placement import Discounts, Placement, WeightedRows
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.metrics import Discount
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import GOAL
from ranklens.summary.segments import Units

Method = TypeVar("Method", bound=Callable[..., Any])


def _once(method: Method) -> Method:
    """Keep the answers for as long as the batch lives, and any selection that they are about."""

    @wraps(method)
    def remembering(self: "RankedBatch", *arguments: Hashable) -> Any:
        about, *others = (
            arguments if isinstance(arguments[0], Selection) else (self.all, *arguments)
        )
        answers = self.answers.setdefault(about, {})
        if (key := (method, *others)) not in answers:
            answers[key] = method(self, *arguments)
        return answers[key]

    return cast(Method, remembering)


class RankedBatch:
    """Where no click model is named, it is the one that values are shown under."""

    def __init__(
        self, batch: Batch, rankings: dict[str, Ranking], units: Units, spec: EstimationSpec
    ) -> None:
        self.batch = batch
        self.rankings = rankings  # of `logged`, each candidate and the placebo
        self.units = units
        self.all = Selection(batch)
        self.rewarded = Selection(batch, batch.rewarded)
        self.answers = WeakKeyDictionary[Hashable, dict[Hashable, Any]]()
        self._spec = spec

    @cached_property
    def shown(self) -> Selection:
        if self.batch.all_shown:
            return self.all
        return Selection(self.batch, np.flatnonzero(self.batch.position != UNSHOWN))

    @property
    def propensities(self) -> Propensities:
        return self.propensities_under(self._spec.model)

    @property
    def metrics(self) -> dict[str, Discount]:
        return self.metrics_under(self._spec.model)

    def rewards(self, reward: str) -> Array:
        return self.batch.reward if reward == GOAL else self.batch.guardrails[reward]

    def total(self, values: Array, rows: Selection | None = None) -> Array:
        """See `Totals`. Summing short lists one by one is slow, and one segment does without."""
        if rows is not None and self.units.only is None:
            values = rows.per_impression(values)
        return self.units.total(values)

    @_once
    def rows(self, which: RowSet, reward: str) -> Selection:
        if which is RowSet.REWARDED and reward != GOAL:
            return Selection(self.batch, self.batch.guardrails_rewarded[reward])
        return cast(Selection, getattr(self, which.value))

    @_once
    def reward_of(self, rows: Selection, reward: str) -> Array:
        return rows.take(self.rewards(reward)).astype(np.float64)

    @_once
    def units_of(self, rows: Selection) -> Units:
        return self.units.take(rows.impression_index)

    @_once
    def propensities_under(self, model: ClickModel) -> Propensities:
        return model.propensities(self.batch)

    @_once
    def metrics_under(self, model: ClickModel) -> dict[str, Discount]:
        found = self.propensities_under(model)
        return {str(m): m.discount(found.table, found.curve_index) for m in self._spec.metrics}

    def discounts(self, rows: Selection, rankers: Iterable[str], model: ClickModel) -> Discounts:
        return {
            (ranker, metric): self.rankings[ranker].discounts(rows, discount)
            for ranker in rankers
            for metric, discount in self.metrics_under(model).items()
        }

    def placement(self, rows: Selection, model: ClickModel) -> Placement:
        return self._placement(rows, self._spec.discounting(model))

    @_once
    def _placement(self, rows: Selection, model: ClickModel) -> Placement:
        discounts = self.discounts(rows, self.rankings, model)
        return Placement(rows.impression_index, self.units_of(rows), discounts)

    def weights(self, rows: Selection, model: ClickModel | None = None) -> Array:
        """0 for a row that was not shown."""
        return self._weights(rows, model or self._spec.model)

    @_once
    def _weights(self, rows: Selection, model: ClickModel) -> Array:
        if rows is not self.all or self.batch.all_shown:
            return self.propensities_under(model).weights(rows)
        weights = np.zeros(len(rows))
        weights[self.shown.indices] = self.weights(self.shown, model)
        return weights

    def parameters(self, rows: Selection, model: ClickModel) -> dict[str, Array]:
        """See `WeightedRows.parameters`."""
        if not model.fitted:
            return {}
        placed = (LOGGED, *self._spec.names) if self._spec.has_click_metric else (LOGGED,)
        return {
            name: self.propensities_under(model).parameters(
                rows, np.minimum(self.rankings[name].places(rows), self.batch.deepest)
            )
            for name in placed
        }

    def weighted(
        self, which: RowSet, reward: str, columns: Iterable[str], model: ClickModel
    ) -> WeightedRows:
        rows = self.rows(which, reward)
        observed = Observed(
            reward=self.reward_of(rows, reward),
            weight=self.weights(rows, model),
            position=rows.position,
            columns={name: rows.take(self.batch.values[f"number:{name}"]) for name in columns},
        )
        trust = trust_rewards(model, self.propensities_under(model), rows, observed.weight)
        placed = self.placement(rows, model)
        return WeightedRows(placed, observed, self.parameters(rows, model), trust)


class Collector(ABC):
    learns = False  # the log's pairs, afresh in each shard, so that few shards suit it

    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self.spec = spec
        self.sums = sums

    @abstractmethod
    def add(self, ranked: RankedBatch) -> None: ...

    def finish(self) -> dict[str, Spill]:
        """Add any last tables, and return the rows that it left on disk for a later step."""
        return {}
