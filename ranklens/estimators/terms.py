"""What every estimator ends in: named terms per impression, tallied by independent unit."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.options import LOGGED
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.segments import OWN_UNIT, Units
from ranklens.summary.table import KEY_BITS, Column, Table, moments_of


def family_name(estimator: str, clipped: bool = False, per_segment: bool = False) -> str:
    """The prefix of the tables that one way of weighting fills."""
    name = "pooled-per-segment" if per_segment and estimator == "pooled" else estimator
    return {"snips": "ips"}.get(name, name) + ("-clipped" if clipped else "")


def clipped_at(weights: Array, clip: float | None) -> Array:
    return weights if clip is None else np.minimum(weights, clip)


def gain_factors(
    discounts: Mapping[str, Sequence[Array]], metrics: Sequence[str]
) -> dict[Column, Array]:
    """Candidates are kept as differences from `logged`, which are exactly 0 where they agree."""
    logged = discounts[LOGGED]
    return {
        ("gain", ranker, metric): own[number] if ranker == LOGGED else own[number] - logged[number]
        for ranker, own in discounts.items()
        for number, metric in enumerate(metrics)
    }


def per_impression(impression_index: Array, row_terms: Sequence[Array]) -> tuple[Array, Array]:
    """The first row of each impression among sorted `owners`, and the sums of its rows' terms."""
    starts = ragged.runs_in(impression_index)
    groups = np.zeros(len(impression_index), np.int64)
    groups[starts[1:-1]] = 1
    groups.cumsum(out=groups)
    sums = np.empty((len(row_terms), len(starts) - 1))
    for number, terms in enumerate(row_terms):
        sums[number] = ragged.sums_at(groups, terms, len(starts) - 1)
    return starts[:-1], sums


def tally_units(accumulator: Accumulator, units: Units) -> None:
    if units.buckets is None:
        counts = units.total()
        keys = np.arange(len(counts)) << KEY_BITS | OWN_UNIT
        accumulator.add(
            "units", Table("sum", (("impressions",),), keys, counts[:, None].astype(float))
        )
    else:
        accumulator.add(
            "units", Table.sums(units.buckets, {("impressions",): None}, units.segments)
        )


def tally_terms(
    accumulator: Accumulator, family: str, columns: tuple[Column, ...], terms: Array, units: Units
) -> None:
    """Impressions whose terms are all 0 need not be given: the table of units counts them."""
    if units.buckets is not None:
        shared = units.buckets != OWN_UNIT
        bucketed = terms if shared.all() else terms[:, shared]
        sums = Table.sums(
            units.buckets[shared], dict(zip(columns, bucketed, strict=True)), units.segments[shared]
        )
        accumulator.add(f"{family}/buckets", sums)
        terms, units = terms[:, ~shared], units.take(np.flatnonzero(~shared))
    segments, starts = units.segments, np.array([0, terms.shape[1]][: 1 + bool(terms.shape[1])])
    if units.only is None:
        order = ragged.sort_order(segments)
        terms, segments = terms.take(order, axis=1), segments.take(order)
        starts = ragged.runs_in(segments)
    rows = [
        moments_of(terms[:, a:b])
        for a, b in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)
    ]
    values = np.array(rows).reshape(len(rows), 1 + len(columns) + len(columns) ** 2)
    accumulator.add(
        f"{family}/terms", Table("moments", columns, segments[starts[:-1]] << KEY_BITS, values)
    )


def weight_sums(
    weights: Array, clip: float | None, units: Units, *ranker: str
) -> dict[Column, Array]:
    """What ESS and the clipped count need, from the rewarded rows' weights."""
    used = clipped_at(weights, clip)
    # 1 / (1 / 49) is a hair above 49, and is not clipped by 49.
    clipped = (
        np.zeros(units.segment_count) if clip is None else units.total(weights > clip * (1 + 1e-12))
    )
    return {
        ("weight", *ranker): units.total(used),
        ("weight_squared", *ranker): units.total(used * used),
        ("clipped", *ranker): clipped,
    }
