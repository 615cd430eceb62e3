"""Terms by independent unit: into a summary, and out of it as moments.

An impression that is its own unit goes straight into running moments. One that belongs to a user
is added to the sums of the user's bucket, since the user may return in a later log.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import SHOWN, TableKey, Term, Weighting
from ranklens.summary.segments import OWN_UNIT, Units
from ranklens.summary.table import KEY_BITS, Table, merged_moments, moments_of


def add_moments(
    sums: Accumulator, weighting: Weighting, names: tuple[Term, ...], terms: Array, units: Units
) -> None:
    """Impressions whose terms are all 0 need not be given: the table `units` counts them."""
    whole_log = weighting.curve != SHOWN
    if whole_log:  # a segment's spread under another curve is scaled from that under the shown one
        totals = {name: units.total(own) for name, own in zip(names, terms, strict=True)}
        sums.add(TableKey("totals", weighting), Table.per_segment("sum", totals))
        units = replace(units, only=0)
    if units.buckets is not None:
        shared = units.buckets != OWN_UNIT
        columns = dict(zip(names, terms if shared.all() else terms[:, shared], strict=True))
        segments = None if whole_log else units.segments[shared]
        by_bucket = Table.sums(units.buckets[shared], columns, segments)
        sums.add(TableKey("buckets", weighting), by_bucket)
        terms = terms[:, ~shared]
        units = units.take(np.flatnonzero(~shared))
    segments = units.segments
    starts = np.array([0, len(segments)] if len(segments) else [0])
    if units.only is None:
        order = ragged.sort_order(segments)
        terms, segments = terms.take(order, axis=1), segments.take(order)
        starts = ragged.runs_in(segments)
    rows = [moments_of(terms[:, first:stop]) for first, stop in pairwise(starts.tolist())]
    values = np.array(rows).reshape(len(rows), 1 + len(names) + len(names) ** 2)
    table = Table("moments", names, segments[starts[:-1]] << KEY_BITS, values)
    if whole_log:
        table = replace(table, keys=table.own_keys, segmented=False)
    sums.add(TableKey("terms", weighting), table)


def totals_by_segment(tables: Mapping[TableKey, Table], weighting: Weighting) -> Table | None:
    """The sum of each term, under the shown curve."""
    if not (own := tables.get(TableKey("terms", weighting))):
        return None
    sums = own.values[:, :1] * own.values[:, 1 : 1 + len(own.columns)]
    parts = [replace(own, kind="sum", values=sums)]
    if buckets := tables.get(TableKey("buckets", weighting)):
        parts.append(replace(buckets, keys=buckets.keys - buckets.own_keys))
    return Table.combined(parts)


def over_units(units: Table, own: Table | None, buckets: Table | None, size: int) -> Array:
    """One row of moments over all units, of their impressions and then `size - 1` terms."""
    impressions = units["impressions"]
    alone = units.own_keys == OWN_UNIT
    with_terms, without_terms, of_buckets = rows = np.zeros((3, 1 + size + size * size))
    if own and len(own.values):
        found = own.values[0]
        with_terms[0] = found[0]
        with_terms[2 : 1 + size] = found[1:size]
        with_terms[1 + size :].reshape(size, size)[1:, 1:] = found[size:].reshape(size - 1, -1)
    without_terms[0] = impressions[alone].sum() - with_terms[0]
    with_terms[1] = without_terms[1] = 1
    if not alone.all():
        sums = np.zeros((size, OWN_UNIT + 1))
        sums[0, units.own_keys] = impressions
        if buckets:
            sums[1:, buckets.own_keys] = buckets.ordered((own or buckets).columns).T
        of_buckets[:] = moments_of(sums[:, units.own_keys[~alone]])
    return np.asarray(merged_moments(rows, np.array([0, 3]), size)[0])
