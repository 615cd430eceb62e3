"""A summary as JSON. docs/summaries.md describes the format."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from ranklens.errors import RanklensError
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.summary import Fingerprint, Settings, Summary
from ranklens.summary.table import KEY_BITS, Table

FORMAT = "ranklens-summary"
VERSION = 1


def is_summary(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{") and f'"{FORMAT}"'.encode() in head


def to_json(summary: Summary) -> str:
    tables = {
        name: {
            "kind": table.kind,
            "columns": table.columns,
            "segments": (table.keys >> KEY_BITS).tolist() if table.segmented else None,
            "keys": table.own_keys.tolist(),
            "values": table.values.tolist(),
        }
        for name, table in summary.aggregates.tables.items()
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        "checksum": None,
        "settings": asdict(summary.settings),
        "columns": summary.columns,
        "allow_gaps": summary.allow_gaps,
        "counts": summary.counts,
        "fingerprints": [asdict(fingerprint) for fingerprint in summary.fingerprints],
        "segments": summary.aggregates.segments,
        "tables": tables,
    }
    document["checksum"] = _checksum(document, summary.aggregates)
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def from_json(text: bytes, name: str) -> Summary:
    try:
        document = json.loads(text)
        version = document["version"] + 0
        summary = _summary(document) if version == VERSION else None
        intact = summary is None or _checksum(document, summary.aggregates) == document["checksum"]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        intact = False
    if not intact:
        raise RanklensError(
            f"{name} is a summary that was cut off or changed. Make it again from its log."
        )
    if summary is None:
        raise RanklensError(
            f"{name} is a summary of format version {version}, and this ranklens reads version "
            f"{VERSION}. Upgrade ranklens."
        )
    return summary


def _summary(document: dict[str, Any]) -> Summary:
    tables = {}
    for name, table in document["tables"].items():
        size = len(table["columns"])
        width = 1 + size + size * size if table["kind"] == "moments" else size
        segmented = table["segments"] is not None
        keys = np.array(table["keys"], np.int64)
        tables[name] = Table(
            table["kind"],
            tuple(map(tuple, table["columns"])),
            keys | np.array(table["segments"], np.int64) << KEY_BITS if segmented else keys,
            np.array(table["values"], np.float64).reshape(len(keys), width),
            segmented,
        )
    return Summary(
        Settings(**document["settings"]),
        Aggregates(tuple(map(tuple, document["segments"])), tables),
        document["counts"],
        document["columns"],
        document["allow_gaps"],
        [Fingerprint(**fingerprint) for fingerprint in document["fingerprints"]],
    )


def _checksum(document: dict[str, Any], aggregates: Aggregates) -> str:
    """Of the content, not its spelling, so that a summary may be reformatted."""
    tables = sorted(aggregates.tables.items())
    described = [document[key] for key in ("settings", "counts", "fingerprints", "segments")]
    described.append([(name, table.kind, table.columns) for name, table in tables])
    canonical = json.loads(json.dumps(described), parse_int=float)
    digest = hashlib.sha256(json.dumps(canonical, sort_keys=True).encode())
    for _, table in tables:
        digest.update(table.keys.astype("<i8").tobytes())
        digest.update((table.values + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()[:32]
