"""A summary's terms under curves other than the one that its values are shown under.

Each such curve has a name that says what part it plays, so that summaries which were made under
different curves still add up, each under its own. `click_models/basis.py` chooses the curves.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ranklens.options import PLACEBO
from ranklens.summary.aggregates import TRAFFIC, Aggregates
from ranklens.summary.keys import ATTRACTIVENESS, SHOWN, TableKey
from ranklens.summary.moments import totals_by_segment
from ranklens.summary.table import Table

WEAK, STRONG = "weak", "strong"  # the ends of the range that the basis allows
FIT, WEAK_FIT = "fit", "weak fit"  # the log's own, where a curve was given too

BASES = ("guessed", "observed", "stated", "randomised")  # from the weakest
UNKNOWN_ETAS = (0.4, 1.4)
OBSERVED_POWER = 0.7
"""Rankers lift a document when it suits the user or the day, so an observed fit errs upward."""


def guess_around(eta: float) -> tuple[float, float]:
    return eta / 2, eta * 1.5


def with_curve(aggregates: Aggregates, reward: str, name: str) -> Aggregates:
    """With terms under this name, for a summary whose own basis did not call for them."""
    present = {
        key.weighting.curve for key in _keys_of(aggregates, reward, "terms") if key.weighting
    }
    if name in present:
        return aggregates
    nearest = next((n for n in (FIT, WEAK) if n in present), None) if name == WEAK_FIT else None
    if nearest is None:
        return with_power(aggregates, reward, name, 1)
    copies = {
        TableKey(key.name, key.weighting._replace(curve=name)): table
        for key, table in aggregates.tables.items()
        if key.weighting and (key.weighting.reward, key.weighting.curve) == (reward, nearest)
    }
    return replace(aggregates, tables=aggregates.tables | copies)


def _keys_of(aggregates: Aggregates, reward: str, name: str) -> list[TableKey]:
    keys = (key for key in aggregates.tables if key.name == name)
    return [key for key in keys if key.weighting and key.weighting.reward == reward]


def with_power(
    aggregates: Aggregates, reward: str, name: str, power: float, clip: float | None = None
) -> Aggregates:
    """With terms under the shown curve to this power, from the sums by weight alone.

    The whole log's means are exact for `ips`. Spreads grow as the root mean square of the weights,
    and segments share the change of the mean in proportion to their size.
    """
    tables = dict(aggregates.tables)
    sizes = tables[TRAFFIC]["impressions"]
    for key in _keys_of(aggregates, reward, "weights") + _keys_of(aggregates, reward, "extremes"):
        shown = key.weighting
        if not shown or shown.curve != SHOWN:
            continue
        other = shown._replace(curve=name)
        scale, shifts = 1.0, dict[Any, float]()
        if power != 1:
            scale, shifts = _change(
                tables[TableKey("cells")], power, clip if shown.clipped else None
            )
        for part in ("extremes", "fit_errors", "terms", "buckets"):
            if table := tables.get(TableKey(part, shown)):
                if part in ("terms", "buckets"):
                    table = replace(table.of(None), segmented=False)
                tables[TableKey(part, other)] = _without_placebo(table).scaled(scale)
        if totals := totals_by_segment(tables, shown):
            totals = _without_placebo(totals).scaled(scale)
            shift = {t: shifts.get(t, 0) * sizes / sizes.sum() for t in totals.columns}
            parts = [totals, Table.per_segment("sum", shift)]
            tables[TableKey("totals", other)] = Table.combined(parts)
    return replace(aggregates, tables=tables)


def _change(cells: Table, power: float, clip: float | None) -> tuple[float, dict[Any, float]]:
    """The factor on the terms, and what must then be added to the sum of each."""
    weights = cells["weight"] / cells["rows"]
    old, new = (np.minimum(weights**q, clip or np.inf) for q in (1, power))
    scale = np.sqrt((cells["rows"] @ new**2) / (cells["rows"] @ old**2)) if len(old) else 1.0
    shifts = ((new - scale * old) / weights @ cells.values).tolist()
    by_term = dict(zip(cells.columns, shifts, strict=True))
    return float(scale), by_term | {ATTRACTIVENESS: by_term["reward",]}


def _without_placebo(table: Table) -> Table:
    columns = tuple(column for column in table.columns if PLACEBO not in column)
    return replace(table, columns=columns, values=table.ordered(columns))
