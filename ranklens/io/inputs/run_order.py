"""A run's one order, from its scores and its ranks, and the counts that show it to be doubtful.

Both need whole lists, so this runs on all of a run, or on a partition of it.
"""

from collections import Counter

import numpy as np
import pyarrow as pa

from ranklens.arrays import ragged
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows, changes, distinct
from ranklens.errors import RanklensError, quote
from ranklens.io.columns import padding


def ordered(rows: Rows, name: str, counts: Counter[str]) -> Rows:
    """Only `key`, `doc` and `order`. Where scores tie, the ranks decide."""
    if not rows.count:
        return rows
    _count_repeats(rows, name, counts)
    keys = [rows["order"], *([rows["digits"]] if "digits" in rows else [])]
    if "rank" in rows and _compare_with_ranks(rows, name, counts):
        keys.append(rows["rank"])
    order = ragged.dense_ranks(*keys) if len(keys) > 1 else rows["order"]
    return Rows(key=rows["key"], doc=rows["doc"], order=order)


def _compare_with_ranks(rows: Rows, name: str, counts: Counter[str]) -> bool:
    """Count how the scores move from each rank to the next. True unless they always fall."""
    lists = distinct(pa.array(rows["key"]))[1]
    by_rank = ragged.order_by_value(lists, rows["rank"])
    steps = ~changes(lists.take(by_rank)) & changes(rows["rank"].take(by_rank))
    order = rows["order"].take(by_rank)
    falling = int(np.count_nonzero(steps & (order[1:] > order[:-1])))
    counts[f"run:falling:{name}"] += falling
    counts[f"run:rising:{name}"] += int(np.count_nonzero(steps & (order[1:] < order[:-1])))
    return falling < rows.count - int(lists.max()) - 1


def _count_repeats(rows: Rows, name: str, counts: Counter[str]) -> None:
    pairs = pair_keys(mix(rows["key"]), rows["doc"])
    suspects = ragged.suspected_repeats(pairs)
    order, starts = ragged.group_by(pairs.take(suspects))
    order = suspects.take(order)
    counts[f"run_pairs:{name}"] += rows.count - len(suspects) + len(starts) - 1
    if not len(suspects):
        return
    # A row that was delivered twice agrees with itself, and does no harm.
    places = rows["order"].take(order)
    differs = np.minimum.reduceat(places, starts[:-1]) != np.maximum.reduceat(places, starts[:-1])
    counts[f"run_pairs_twice:{name}"] += int(np.count_nonzero(differs))
    counts[f"run:lists:{name}"] += len(distinct(pa.array(rows["key"]))[0])
    repeated = order.take(starts[:-1][np.diff(starts) > 1])
    padding.count_repeats(rows["doc"].take(repeated), counts, f"padding:run:{name}:")


def check_run(name: str, counts: Counter[str]) -> None:
    run = f"The run {quote(name)}"
    padding.refuse_padding(run, counts, f"padding:run:{name}:", counts[f"run:lists:{name}"])
    if counts[f"run:rising:{name}"] > 2 * counts[f"run:falling:{name}"]:
        raise RanklensError(
            f"{run} has scores that run against its ranks: they rise down the list, as distances "
            "do. Add -c run.score= to follow the ranks, or -c run.rank= to put high scores first."
        )
