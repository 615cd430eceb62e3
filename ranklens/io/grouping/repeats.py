"""Put an impression's rows in order, and count a row that was delivered twice once.

Pipelines that deliver at least once repeat rows. Two rows at one position are a repeat if they
agree, and otherwise show that the id does not name one impression.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.grouping.impressions import Impressions


class NeedsIdentities(Exception):
    """Some rows may be repeats, and the columns that would tell were not read."""


class Repeats(NamedTuple):
    rows: Array  # sorted
    originals: Array
    conflicting: Array  # the rows that share a position with another document or score


def in_position_order(group: Impressions) -> tuple[Impressions, Array]:
    """The impressions sorted, and the rows whose position equals that of the row before."""
    position = group.rows["position"]
    not_after = position[1:] <= position[:-1]
    not_after[group.starts[1:-1] - 1] = False
    if not_after.any() and (not_after & (position[1:] != position[:-1])).any():
        order = ragged.sort_order(group.impression_index, position)
        moved = {n: c if n == "impression" else c.take(order) for n, c in group.rows.items()}
        return in_position_order(group.with_rows(Rows(moved)))
    return group, np.flatnonzero(not_after) + 1


def find_repeats(group: Impressions, tied_rows: Array, values: Iterable[str]) -> Repeats:
    """Rows are repeats if they agree in their position, their identity and the named values."""
    rows = group.rows
    if "identity" not in rows:
        raise NeedsIdentities
    compared = [rows[name] for name in values]
    shown = tied_rows[rows["position"][tied_rows] != UNSHOWN]
    agree = rows["identity"][shown] == rows["identity"][shown - 1]
    for column in compared:
        # A float32 score comes back from text a little different.
        tolerance = 2e-7 if column.dtype.kind == "f" else 0
        agree &= np.isclose(column[shown], column[shown - 1], tolerance, 0, equal_nan=True)
    chains = ragged.starts_at(np.diff(shown) != 1) if len(shown) else np.zeros(1, np.int64)
    originals = np.repeat(shown[chains[:-1]] - 1, np.diff(chains))
    unshown = _unshown_repeats(group, compared) if len(shown) < len(tied_rows) else shown[:0]
    repeats = np.concatenate([shown, unshown])
    order = np.argsort(repeats)
    return Repeats(repeats[order], np.concatenate([originals, unshown])[order], shown[~agree])


def _unshown_repeats(group: Impressions, compared: list[Array]) -> Array:
    identity = group.rows["identity"]
    rows = np.flatnonzero((group.rows["position"] == UNSHOWN) & (identity != EMPTY_KEY))
    keys = pair_keys(mix(group.impression_index[rows].view(np.uint64)), identity[rows])
    if not ragged.has_repeats(keys):
        return rows[:0]
    for column in compared:
        bits = column[rows].astype(np.float32).view(np.uint32)
        keys = pair_keys(mix(keys), bits.astype(np.uint64))
    return rows.take(ragged.repeated_rows(keys))


def without_repeats(group: Impressions, repeats: Repeats) -> Impressions:
    reward = group.rows["reward"].copy()
    np.maximum.at(reward, repeats.originals, reward[repeats.rows])
    return group.with_rows(Rows(group.rows, reward=reward)).without_rows(repeats.rows)
