"""What stays the same from one simulated log to the next: queries, documents and rankers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.errors import RanklensError

GRADE_SHARES = (0.50, 0.25, 0.13, 0.08, 0.04)
MAX_PAIRS = 20_000_000
KINDS_OF_USER = 6


@dataclass(frozen=True, eq=False)
class Policy:
    """One fixed order per context."""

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
    """A context is a query, as one kind of user sees it on one day. Without those, a query."""

    grades: Array  # by context and document; a query's contexts are adjacent
    scale: float = 1.0
    shares: tuple[float, ...] = (1.0,)  # of a query's traffic in each of its contexts

    @staticmethod
    def drawn(queries: int, docs: int, seed: int | None) -> "World":
        if not 1 <= queries * docs <= MAX_PAIRS or docs < 1:
            raise RanklensError(f"Queries times documents must be from 1 to {MAX_PAIRS:,}.")
        return World(np.random.default_rng(seed).choice(5, size=(queries, docs), p=GRADE_SHARES))

    def varied(self, taste: float, drift: float, day_sizes: Array, seed: int) -> "World":
        """Grades that differ between kinds of user by `taste`, and take a step of `drift` a day."""
        queries, docs = self.grades.shape
        kinds, days = KINDS_OF_USER if taste else 1, len(day_sizes)
        if self.grades.size * kinds * days > MAX_PAIRS:
            raise RanklensError(
                f"Queries times documents may be at most {MAX_PAIRS // (kinds * days):,} with this "
                "--personalised, --drift and --days."
            )
        rng = np.random.default_rng([seed, 0x7A57E])
        grades = self.grades[:, None, None] + rng.normal(0, taste, (queries, kinds, 1, docs))
        grades = grades + rng.normal(0, drift, (queries, 1, days, docs)).cumsum(axis=2)
        shares = np.tile(day_sizes / day_sizes.sum() / kinds, kinds)
        return replace(self, grades=grades.clip(0, 4).reshape(-1, docs), shares=tuple(shares))

    @property
    def queries(self) -> int:
        return len(self.grades) // len(self.shares)

    @cached_property
    def attractiveness(self) -> Array:
        attractiveness: Array = (2.0**self.grades - 1) / 15 * self.scale
        return attractiveness

    def policy(self, noise: float, seed: int | None = None) -> Policy:
        """A ranker that sees each grade through Gaussian noise, which is fixed for a query."""
        if not 0 <= noise < np.inf:
            raise RanklensError(f"The noise must be a number of 0 or more, not {noise}.")
        errors = np.random.default_rng(seed).normal(0, noise, (self.queries, self.grades.shape[1]))
        return Policy(self.grades + errors.repeat(len(self.shares), axis=0))

    def per_query(self, policy: Policy) -> Policy:
        """The policy's order in each query's first context, which is all that a run can hold."""
        return Policy(policy.noisy_grades[:: len(self.shares)])

    def in_every_context(self, per_query: Policy) -> Policy:
        return Policy(per_query.noisy_grades.repeat(len(self.shares), axis=0))

    def by_place(self, policy: Policy, weights: Array | float = 1.0) -> Array:
        """The mean attractiveness at each of a policy's places, with a weight per document."""
        ordered = np.take_along_axis(self.attractiveness * weights, policy.order, 1)
        means: Array = np.tile(self.shares, self.queries) @ ordered / self.queries
        return means
