"""Summaries of format 1, whose tables and terms were named by strings, as today's.

They hold terms under one curve. Those under the others follow from their sums by weight.
"""

from dataclasses import replace
from statistics import fmean
from typing import Any

from ranklens.options import PLACEBO
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.curves import (
    OBSERVED_POWER,
    STRONG,
    UNKNOWN_ETAS,
    WEAK,
    guess_around,
    with_power,
)
from ranklens.summary.fit_errors import fit_errors, loadings_of
from ranklens.summary.keys import ATTRACTIVENESS, GOAL, SHOWN, TableKey, Term, Weighting, gain
from ranklens.summary.table import Column, Table

Document = dict[str, Any]


def checksummed(document: Document, tables: dict[str, Table]) -> list[Any]:
    """What its checksum covered, besides the tables' numbers."""
    described = [document[key] for key in ("settings", "counts", "fingerprints", "segments")]
    return [*described, [(name, table.kind, table.columns) for name, table in tables.items()]]


def migrated(document: Document, old: dict[str, Table]) -> tuple[Document, dict[TableKey, Table]]:
    settings: Document = dict(document["settings"], guardrails=[])
    settings["estimators"] = ["ips", "pooled"] if settings.pop("pooled") else ["ips"]
    given = settings["propensities"] or {}
    loadings = [loadings_of(curve.get("loadings", [])) for curve in given.get("curves", ())]
    tables = {}
    for path, table in old.items():
        family, _, name = path.rpartition("/")
        weighting = Weighting(
            estimator=family.partition("-")[0],
            clipped=family.endswith("-clipped"),
            per_segment="per-segment" in family,
        )
        rename = _term if name in ("terms", "buckets", "gradient") else _column
        table = replace(table, columns=tuple(map(rename, table.columns)))
        if name == "gradient":
            name, table = "fit_errors", fit_errors(table, loadings, table.columns)
        tables[TableKey(name, weighting if family else None)] = table
    aggregates = Aggregates(tuple(map(tuple, document["segments"])), tables)
    basis, curves = _curves(given, cascade=settings["click_model"] == "cascade")
    for name, (_, _, power) in curves.items():
        if name != SHOWN:
            aggregates = with_power(aggregates, GOAL, name, power, settings["clip"])
    settings["curves"] = {
        GOAL: {n: {"label": label, "eta": eta, "own": {}} for n, (label, eta, _) in curves.items()}
    }
    settings["propensities"] = given | {"basis": basis} if given else None
    if "curves" in given:
        settings["propensities"]["curves"] = [
            {key: own for key, own in curve.items() if key != "loadings"}
            | {"fitted": "loadings" in curve}
            for curve in given["curves"]
        ]
    return document | {"settings": settings, "period": None}, aggregates.tables


def _curves(
    given: Document, cascade: bool
) -> tuple[str, dict[str, tuple[str, float | None, float]]]:
    """The basis, and each curve that it allows: its label, η, and power of the given curve."""
    if (eta := given.get("eta")) is not None:
        low, high = UNKNOWN_ETAS if given["assumed"] else guess_around(eta)
        etas = {SHOWN: eta, WEAK: low, STRONG: high}
        return "guessed", {n: (f"η = {x:.3g}", x, x / eta if eta else 1) for n, x in etas.items()}
    fitted = [curve["tail_eta"] for curve in given.get("curves", ()) if "loadings" in curve]
    if not fitted:
        return "stated", {SHOWN: ("the given curve", None, 1)}
    eta = None if cascade else fmean(fitted)
    weak = f"the given curve to the power {OBSERVED_POWER}", eta and eta * OBSERVED_POWER
    return "observed", {SHOWN: ("the given curve", eta, 1), WEAK: (*weak, OBSERVED_POWER)}


def _term(column: Column) -> Column:
    if column[0] == "placebo":
        return gain(PLACEBO, column[1])
    return ATTRACTIVENESS if column == ("reward",) else Term(*column)


def _column(column: Column) -> Column:
    return ("missing", column[1]) if column[0] == "lacking" else column
