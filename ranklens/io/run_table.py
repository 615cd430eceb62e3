"""Runs in memory, indexed by list and by document."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows, changes, distinct

UNRANKED = 1 << 22
"""The index, in a ranker's order, of a document that it does not rank."""


@dataclass(frozen=True)
class RunLists:
    """One run's lists, each from its best document down."""

    keys: Array  # one per list, mixed
    starts: Array
    docs: Array
    first: Array  # the index in its list of the first document tied with this one
    tied: Array | None  # how many are, itself included; None if no two tie

    @staticmethod
    def of(rows: Rows) -> "RunLists":
        """Sorts the rows in place."""
        if not rows.count:
            none = np.zeros(0, np.uint64)
            return RunLists(none, np.zeros(1, np.int64), none, np.zeros(0, np.int32), None)
        starts = ragged.runs_in(rows["key"])
        codes = distinct(pa.array(rows["key"].take(starts[:-1])))[1]
        order = ragged.order_by_value(np.repeat(codes, np.diff(starts)), rows["order"])
        for name in rows:  # a column at a time, so that the run is never held twice
            rows[name] = rows[name].take(order)
        del order
        if len(again := ragged.repeated_rows(pair_keys(mix(rows["key"]), rows["doc"]))):
            for name in rows:  # a document counts once
                rows[name] = np.delete(rows[name], again)
        new_list = changes(rows["key"])
        starts = ragged.starts_at(new_list)
        first, tied = ragged.offsets(starts), None
        if not (new_place := new_list | changes(rows["order"])).all():
            ties = ragged.starts_at(new_place)
            first, tied = first - ragged.offsets(ties), np.repeat(np.diff(ties), np.diff(ties))
        first = np.minimum(first, UNRANKED - 1).astype(np.int32)
        return RunLists(mix(rows["key"][starts[:-1]]), starts, rows["doc"], first, tied)

    def pairs(self) -> Array:
        """A key for each document in its list."""
        return pair_keys(np.repeat(self.keys, np.diff(self.starts)), self.docs)


class RunTable:
    """Runs with the same kind of key, behind one index, so that a row is looked up once for all.

    `lists` and `pairs` give the entry of a list and of a document in it. The other arrays hold,
    for each run, a value per entry; their last is that of a key that no run has. A table that
    is `reused` for many batches is worth making smaller.
    """

    def __init__(self, runs: Mapping[str, RunLists], reused: bool = False) -> None:
        self.runs = dict(runs)
        list_keys, lists = _united(run.keys for run in runs.values())
        self.lists = KeyIndex(list_keys)
        self.start, self.length = {}, {}
        self.first: dict[str, Array] = {}
        self.tied: dict[str, Array] = {}
        for (name, run), own in zip(runs.items(), lists, strict=True):
            self.start[name] = _spread(run.starts[:-1], own, len(list_keys), 0)
            self.length[name] = _spread(
                np.diff(run.starts).astype(np.int32), own, len(list_keys), 0
            )
        keys = self._place_pairs()
        self.pairs = (
            KeyIndex(keys, *self._share_entries()) if reused and len(keys) else KeyIndex(keys)
        )

    def _place_pairs(self) -> Array:
        """Fills `first` and `tied`. Returns each entry's key."""
        keys, entries = _united(run.pairs() for run in self.runs.values())
        for (name, run), own in zip(self.runs.items(), entries, strict=True):
            self.first[name] = _spread(run.first, own, len(keys), UNRANKED)
            if run.tied is not None:
                self.tied[name] = _spread(run.tied, own, len(keys), 1)
        return keys

    def _share_entries(self) -> tuple[Array, int]:
        """Documents with the same places in every run share an entry: few, so they stay cached.

        Returns each document's new entry, and their number.
        """
        columns = [*self.first.values(), *self.tied.values()]
        codes = np.zeros(len(columns[0]) - 1, np.int32)
        for values in columns:
            codes = distinct(pa.array(codes * np.int64(UNRANKED + 1) + values[:-1]))[1]
        examples = np.full(codes.max() + 2, len(codes))
        examples[codes] = np.arange(len(codes))
        self.first = {name: values[examples] for name, values in self.first.items()}
        self.tied = {name: values[examples] for name, values in self.tied.items()}
        return codes, len(examples) - 1


def _united(key_sets: Iterator[Array]) -> tuple[Array, list[Array]]:
    """All the keys, and where each set's keys stand among them."""
    keys = next(key_sets)
    entries = [np.arange(len(keys))]
    index: KeyIndex | None = None
    for own in key_sets:
        index = index or KeyIndex(keys)
        found = index.find(own)
        new = np.flatnonzero(found == len(keys))
        if len(new):
            found[new] = len(keys) + np.arange(len(new))
            keys, index = np.concatenate([keys, own[new]]), None
        entries.append(found)
    return keys, entries


def _spread(values: Array, entries: Array, count: int, elsewhere: int) -> Array:
    table = np.full(count + 1, elsewhere, values.dtype)
    table[entries] = values
    return table
