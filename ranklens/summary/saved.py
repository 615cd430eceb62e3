"""A summary as JSON, and back. docs/summaries.md describes the format."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from ranklens.errors import RanklensError
from ranklens.summary import format_1
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.keys import TableKey, Weighting
from ranklens.summary.summary import Fingerprint, Settings, Summary
from ranklens.summary.table import KEY_BITS, Table

FORMAT = "ranklens-summary"
VERSION = 2


def is_summary(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{") and f'"{FORMAT}"'.encode() in head


def to_json(summary: Summary) -> str:
    tables = summary.aggregates.tables
    document = {
        "format": FORMAT,
        "version": VERSION,
        "checksum": None,
        "settings": asdict(summary.settings),
        "columns": summary.columns,
        "allow_gaps": summary.allow_gaps,
        "period": summary.period,
        "counts": summary.counts,
        "fingerprints": [asdict(fingerprint) for fingerprint in summary.fingerprints],
        "segments": summary.aggregates.segments,
        "tables": [_described(key, table) for key, table in tables.items()],
    }
    document["checksum"] = _checksum(_besides_numbers(document), tables.values())
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def from_json(text: bytes, name: str) -> Summary:
    try:
        document = json.loads(text)
        if (version := document["version"]) <= VERSION:
            return _summary(document)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise RanklensError(
            f"{name} is a summary that was cut off or changed. Make it again from its log."
        ) from None
    raise RanklensError(
        f"{name} is a summary of format version {version}, and this ranklens reads up to version "
        f"{VERSION}. Upgrade ranklens."
    )


def _summary(document: dict[str, Any]) -> Summary:
    if document["version"] == 1:
        old = {name: _table(table) for name, table in sorted(document["tables"].items())}
        checksum = _checksum(format_1.checksummed(document, old), old.values())
        document, tables = format_1.migrated(document, old)
    else:
        tables = {_key(table): _table(table) for table in document["tables"]}
        checksum = _checksum(_besides_numbers(document), tables.values())
    if checksum != document["checksum"]:
        raise ValueError("the checksum differs")
    return Summary(
        settings=Settings(**document["settings"]),
        aggregates=Aggregates(tuple(map(tuple, document["segments"])), tables),
        counts=document["counts"],
        columns=document["columns"],
        allow_gaps=document["allow_gaps"],
        period=document["period"] and tuple(document["period"]),
        fingerprints=[Fingerprint(**fingerprint) for fingerprint in document["fingerprints"]],
    )


def _described(key: TableKey, table: Table) -> dict[str, Any]:
    return {
        "name": key.name,
        "weighting": key.weighting and key.weighting._asdict(),
        "ranker": key.ranker,
        "kind": table.kind,
        "columns": table.columns,
        "segments": (table.keys >> KEY_BITS).tolist() if table.segmented else None,
        "keys": table.own_keys.tolist(),
        "values": table.values.tolist(),
    }


def _key(described: dict[str, Any]) -> TableKey:
    weighting = described["weighting"]
    return TableKey(described["name"], weighting and Weighting(**weighting), described["ranker"])


def _table(described: dict[str, Any]) -> Table:
    size = len(described["columns"])
    width = 1 + size + size * size if described["kind"] == "moments" else size
    keys = np.array(described["keys"], np.int64)
    if segmented := described["segments"] is not None:
        keys |= np.array(described["segments"], np.int64) << KEY_BITS
    values = np.array(described["values"], np.float64).reshape(len(keys), width)
    return Table(
        described["kind"], tuple(map(tuple, described["columns"])), keys, values, segmented
    )


def _besides_numbers(document: dict[str, Any]) -> dict[str, Any]:
    """All but the checksum and the tables' values, which are hashed as bytes."""
    tables = [table | {"values": None} for table in document["tables"]]
    return document | {"checksum": None, "tables": tables}


def _checksum(described: object, tables: Iterable[Table]) -> str:
    """Of the content, not its spelling, so that a summary may be reformatted."""
    canonical = json.loads(json.dumps(described), parse_int=float)
    digest = hashlib.sha256(json.dumps(canonical, sort_keys=True).encode())
    for table in tables:
        digest.update(table.keys.astype("<i8").tobytes())
        digest.update((table.values + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()[:32]
