"""What stays the same from one simulated log to the next: queries, documents and rankers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.errors import RanklensError

GRADE_SHARES = (0.50, 0.25, 0.13, 0.08, 0.04)
MAX_PAIRS = 20_000_000


@dataclass(frozen=True, eq=False)
class Policy:
    """One fixed order per query."""

    noisy_grades: Array

    @cached_property
    def order(self) -> Array:
        """Each query's documents, from the top."""
        return np.argsort(-self.noisy_grades, axis=1, kind="stable")

    @cached_property
    def scores(self) -> Array:
        """Short scores that give the order exactly, with no ties."""
        steps = np.arange(self.order.shape[1])
        ordered = np.rint(np.take_along_axis(self.noisy_grades, self.order, 1) * 1000)
        scores = np.empty(self.order.shape)
        np.put_along_axis(
            scores, self.order, (np.minimum.accumulate(ordered + steps, axis=1) - steps) / 1000, 1
        )
        return scores

    def as_run(self) -> pa.Table:
        queries, docs = self.order.shape
        query = np.repeat(np.arange(queries), docs)
        rank = np.tile(np.arange(1, docs + 1, dtype=np.int32), queries)
        return pa.table(
            {"query_id": query, "doc_id": query * docs + self.order.ravel(), "rank": rank}
        )


@dataclass(frozen=True, eq=False)
class World:
    grades: Array  # by query and document
    scale: float = 1.0

    @staticmethod
    def drawn(queries: int, docs: int, seed: int | None) -> "World":
        if not 1 <= queries * docs <= MAX_PAIRS or docs < 1:
            raise RanklensError(f"Queries times documents must be from 1 to {MAX_PAIRS:,}.")
        return World(np.random.default_rng(seed).choice(5, size=(queries, docs), p=GRADE_SHARES))

    @cached_property
    def attractiveness(self) -> Array:
        attractiveness: Array = (2.0**self.grades - 1) / 15 * self.scale
        return attractiveness

    def policy(self, noise: float, seed: int | None = None) -> Policy:
        """A ranker that sees each grade through Gaussian noise."""
        if not 0 <= noise < np.inf:
            raise RanklensError(f"The noise must be a number of 0 or more, not {noise}.")
        return Policy(self.grades + np.random.default_rng(seed).normal(0, noise, self.grades.shape))

    def by_place(self, policy: Policy, weights: Array | float = 1.0) -> Array:
        """The mean attractiveness at each of a policy's places, with a weight per document."""
        ordered = np.take_along_axis(self.attractiveness * weights, policy.order, 1)
        means: Array = ordered.mean(axis=0)
        return means
