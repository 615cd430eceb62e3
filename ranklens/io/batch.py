"""The one type that leaves the reading layer.

Estimators and collectors see only batches, so they know nothing of files, layouts or row order. A
batch holds many impressions in flat arrays: `starts` says where each one's rows begin.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import id_keys
from ranklens.arrays.rows import take
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import RunTable


class Labels(NamedTuple):
    names: list[str | None]
    codes: Array  # each impression's index into names

    def take(self, chosen: Array) -> "Labels":
        used, codes = np.unique(self.codes.take(chosen), return_inverse=True)
        return Labels([self.names[code] for code in used.tolist()], codes)


@dataclass(frozen=True)
class Batch:
    """Whole, checked impressions. Each one's rows are in position order, the unshown ones last."""

    starts: Array
    lengths: Array
    keys: Array  # per impression
    position: Array
    reward: Array
    values: dict[str, Array]  # per row: "score:NAME", "rank:NAME", "propensity" and so on
    docs: Array | None  # keys, per row
    ids: dict[str, pa.Array]  # per impression: query and user
    labels: dict[str, Labels]
    runs: dict[str, RunTable]  # by the role that keys them
    guardrails: dict[str, Array] = field(default_factory=dict)  # further rewards, per row
    doc_ids: pa.Array | None = None  # per row: the ids behind `docs`, if the job asked for them

    def __len__(self) -> int:
        return len(self.keys)

    def keeping(self, mask: Array) -> "Batch":
        """The impressions that are true in the mask. Check `len` before using the result."""
        if mask.all():
            return self
        chosen = np.flatnonzero(mask)
        lengths = self.lengths.take(chosen)
        rows = ragged.spans(self.starts.take(chosen), lengths)
        return Batch(
            starts=ragged.starts_of(lengths),
            lengths=lengths,
            keys=self.keys.take(chosen),
            position=self.position.take(rows),
            reward=self.reward.take(rows),
            values={name: values.take(rows) for name, values in self.values.items()},
            docs=None if self.docs is None else self.docs.take(rows),
            ids={role: take(ids, chosen) for role, ids in self.ids.items()},
            labels={name: labels.take(chosen) for name, labels in self.labels.items()},
            runs=self.runs,
            guardrails={name: values.take(rows) for name, values in self.guardrails.items()},
            doc_ids=None if self.doc_ids is None else take(self.doc_ids, rows),
        )

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def shortest(self) -> int:
        return int(self.lengths.min())

    @cached_property
    def uniform(self) -> bool:
        return self.shortest == self.longest

    @cached_property
    def all_shown(self) -> bool:
        return bool(self._bottom.max() != UNSHOWN)

    @cached_property
    def _bottom(self) -> Array:
        if self.uniform:
            return self.position[self.longest - 1 :: self.longest].astype(np.int64)
        return self.position.take(self.starts[1:] - 1)

    @cached_property
    def shown(self) -> Array:
        """How many rows each impression showed."""
        return self.lengths if self.all_shown else self.per_impression(self.position != UNSHOWN)

    @cached_property
    def last(self) -> Array:
        """Each impression's last position, or 0."""
        if self.all_shown:
            return self._bottom
        return np.where(self.shown > 0, self.position.take(self.starts[:-1] + self.shown - 1), 0)

    @cached_property
    def deepest(self) -> int:
        return int(self.last.max())

    @cached_property
    def gapless(self) -> bool:
        """Whether every impression used the positions 1, 2, 3 and so on."""
        return bool((self.last == self.shown).all())

    @cached_property
    def spanned(self) -> Array:
        """How many positions lie from each impression's first to its last."""
        if self.gapless:
            return self.shown
        spanned: Array = np.maximum(self.last - self.position.take(self.starts[:-1]) + 1, 0)
        return spanned

    @cached_property
    def impression_index(self) -> Array:
        return ragged.group_index(self.starts)

    def impression_of(self, rows: Array) -> Array:
        return rows // self.longest if self.uniform else self.impression_index.take(rows)

    def per_row(self, values: Array) -> Array:
        """Each impression's value, repeated for its rows."""
        if self.uniform:
            return np.repeat(values, self.longest)
        return values.take(self.impression_index, mode="clip")

    def per_impression(self, values: Array) -> Array:
        """The sum of the rows' values in each impression."""
        if values.dtype == bool:
            return self._mark_counter.counts(values)
        if self.uniform:
            sums: Array = np.einsum("ij->i", values.reshape(len(self), -1))
            return sums
        return ragged.sums(values, self.starts)

    @cached_property
    def _mark_counter(self) -> ragged.MarkCounter:
        return ragged.MarkCounter(self.starts)

    @cached_property
    def rewarded(self) -> Array:
        return ragged.true_rows(self.reward != 0)

    @cached_property
    def guardrails_rewarded(self) -> dict[str, Array]:
        return {name: ragged.true_rows(own != 0) for name, own in self.guardrails.items()}

    @cached_property
    def queries(self) -> Array:
        return id_keys(self.ids["query"])
