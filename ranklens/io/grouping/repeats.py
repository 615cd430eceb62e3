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
from ranklens.io.inputs.events import rewards_in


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


def find_repeats(
    group: Impressions, tied_rows: Array, identity: str, values: Iterable[str]
) -> Repeats:
    """Rows are repeats if they agree in their position, their identity and the named values."""
    rows = group.rows
    if identity not in rows:
        raise NeedsIdentities
    compared = [rows[name] for name in values]
    shown = tied_rows[rows["position"][tied_rows] != UNSHOWN]
    agree = rows[identity][shown] == rows[identity][shown - 1]
    for column in compared:
        # A float32 score comes back from text a little different.
        tolerance = 2e-7 if column.dtype.kind == "f" else 0
        agree &= np.isclose(column[shown], column[shown - 1], tolerance, 0, equal_nan=True)
    chains = ragged.starts_at(np.diff(shown) != 1) if len(shown) else np.zeros(1, np.int64)
    originals = np.repeat(shown[chains[:-1]] - 1, np.diff(chains))
    unshown = shown[:0]
    if len(shown) < len(tied_rows):
        unshown = _unshown_repeats(group, rows[identity], compared, shown)
    repeats = np.concatenate([shown, unshown])
    order = np.argsort(repeats)
    return Repeats(repeats[order], np.concatenate([originals, unshown])[order], shown[~agree])


def _unshown_repeats(
    group: Impressions, identity: Array, compared: list[Array], shown_repeats: Array
) -> Array:
    """Without an id, equal rows may be different documents that tie. So they are repeats only as
    far as their impression's shown rows are: if those came k times, one in k is kept."""
    unshown, owners = group.rows["position"] == UNSHOWN, group.impression_index
    shown = ragged.sums(~unshown, group.starts)
    copies = shown // np.maximum(shown - np.bincount(owners[shown_repeats], None, len(group)), 1)
    rows: Array = np.flatnonzero(unshown)
    rows = rows[(identity[rows] != EMPTY_KEY) | (copies[owners[rows]] > 1)]
    keys = pair_keys(mix(owners[rows].view(np.uint64)), identity[rows])
    if not ragged.has_repeats(keys):
        return np.zeros(0, np.int64)
    for column in compared:
        bits = column[rows].astype(np.float32).view(np.uint32)
        keys = pair_keys(mix(keys), bits.astype(np.uint64))
    order, starts = ragged.group_by(keys)
    rows = rows[order]
    period = np.where(identity[rows] == EMPTY_KEY, copies[owners[rows]], len(rows))
    repeated: Array = rows[ragged.offsets(starts) % period != 0]
    return repeated


def without_repeats(group: Impressions, repeats: Repeats) -> Impressions:
    """The row that stays gets the larger rewards, and the earlier time."""
    rows = Rows(group.rows)
    merges: dict[str, np.ufunc] = dict.fromkeys(rewards_in(rows), np.maximum)
    for name, merge in (merges | ({"time": np.minimum} if "time" in rows else {})).items():
        rows[name] = rows[name].copy()
        merge.at(rows[name], repeats.originals, rows[name][repeats.rows])
    return group.with_rows(rows).without_rows(repeats.rows)
