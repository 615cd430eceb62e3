"""Counts that show a log to be something else than it was read as.

An id per row, counts in place of impressions, positions read in the wrong way and padded lists all
read without an error. Here they are only counted, per impression where that will do, and
`diagnostics/` judges them.
"""

from collections import Counter

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.io.batch import Batch
from ranklens.io.columns import padding
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.columns.layout import Layout, LayoutFinder


def count_signs(batch: Batch, finder: LayoutFinder, layout: Layout, counts: Counter[str]) -> None:
    options = finder.options
    counts["graded_rewards"] += _count(batch.reward.take(batch.rewarded) != 1)
    if options.skip_bad:
        for name, reward in batch.guardrails.items():
            counts[f"rewarded:guardrail:{name}"] += _count(batch.per_impression(reward != 0))
    for name, (role, column) in layout.values.items():
        if role == "rank" and column in layout.zero_based:
            counts[f"top_ranks:{name}"] += _count(batch.values[name] == 1)
    if finder.needs.single_rows:
        return
    if batch.shortest == 1:
        counts["one_row_impressions"] += _count((batch.lengths == 1) & (batch.shown == 1))
    if batch.docs is not None:
        padding.count_repeats(_repeated_ends(batch, batch.docs), counts, "padding:log:")
    if not batch.gapless:
        tops = batch.position.take(batch.starts[:-1])
        if not options.allow_gaps:
            counts["no_top_impressions"] += _count((tops > 1) & (tops != UNSHOWN))
        if layout.roles.get("position") in layout.zero_based:
            counts["shifted_lists"] += _count(tops == 2)
        if layout.roles.get("page") in layout.zero_based and options.page_size:
            counts["shifted_pages"] += _count(tops == options.page_size + 1)
    if options.page_size or layout.roles.get("position") in layout.zero_based:
        _count_holes(batch, counts)


def _count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def _repeated_ends(batch: Batch, docs: Array) -> Array:
    """The last shown document of each list that ends with it twice, but began with another."""
    lasts = batch.starts[:-1] + batch.shown - 1
    twice = docs.take(lasts, mode="clip") == docs.take(lasts - 1, mode="clip")
    lists = np.flatnonzero(twice & (batch.shown > 2))
    ends: Array = docs.take(lasts.take(lists))
    return np.asarray(ends[ends != docs.take(batch.starts.take(lists))])


def _count_holes(batch: Batch, counts: Counter[str]) -> None:
    """For each position, the lists that reach it from above, and those that jump to it."""
    position = batch.position[1:]
    follows = (ragged.offsets(batch.starts)[1:] > 0) & (position <= 1000)
    jumps = follows & (position - batch.position[:-1] > 1)
    for name, chosen in (("reached", follows), ("hole", jumps)):
        found = np.bincount(position[chosen])
        counts.update({f"{name}:{p}": int(found[p]) for p in np.flatnonzero(found).tolist()})
