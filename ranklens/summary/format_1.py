"""Summaries of format 1, whose tables and terms were named by strings, as today's."""

from dataclasses import replace
from typing import Any

from ranklens.options import PLACEBO
from ranklens.summary.keys import ATTRACTIVENESS, TableKey, Term, Weighting, gain
from ranklens.summary.table import Column, Table

Document = dict[str, Any]


def checksummed(document: Document, tables: dict[str, Table]) -> list[Any]:
    """What its checksum covered, besides the tables' numbers."""
    described = [document[key] for key in ("settings", "counts", "fingerprints", "segments")]
    return [*described, [(name, table.kind, table.columns) for name, table in tables.items()]]


def migrated(document: Document, old: dict[str, Table]) -> tuple[Document, dict[TableKey, Table]]:
    settings = dict(document["settings"])
    settings["estimators"] = ["ips", "pooled"] if settings.pop("pooled") else ["ips"]
    tables = {}
    for path, table in old.items():
        family, _, name = path.rpartition("/")
        weighting = Weighting(
            estimator=family.partition("-")[0],
            clipped=family.endswith("-clipped"),
            per_segment="per-segment" in family,
        )
        rename = _term if name in ("terms", "buckets", "gradient") else _column
        renamed = replace(table, columns=tuple(map(rename, table.columns)))
        tables[TableKey(name, weighting if family else None)] = renamed
    return document | {"settings": settings}, tables


def _term(column: Column) -> Column:
    if column[0] == "placebo":
        return gain(PLACEBO, column[1])
    return ATTRACTIVENESS if column == ("reward",) else Term(*column)


def _column(column: Column) -> Column:
    return ("missing", column[1]) if column[0] == "lacking" else column
