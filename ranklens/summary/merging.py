"""Adds summaries up, each under its own curves. The weakest basis among them is the sum's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from ranklens.summary.aggregates import Aggregates
from ranklens.summary.curves import BASES, FIT, STRONG, WEAK, WEAK_FIT, with_curve
from ranklens.summary.keys import SHOWN
from ranklens.summary.summary import Settings, Summary

_LABELS = {
    SHOWN: "each summary's curve",
    WEAK: "each summary's weakest curve",
    STRONG: "each summary's strongest curve",
    FIT: "each summary's fit",
    WEAK_FIT: "each summary's weakened fit",
}


def merged(parts: Sequence[Summary]) -> Summary:
    """They must agree in `Settings.fixed`."""
    if len(parts) == 1:
        return parts[0]
    settings = _settings([part.settings for part in parts])
    aggregates = [part.aggregates for part in parts]
    for reward, curves in settings.curves.items():
        for name in reversed(curves):
            aggregates = [with_curve(own, reward, name) for own in aggregates]
    times = [time for part in parts for time in part.period or ()]
    return replace(
        parts[0],
        settings=settings,
        aggregates=Aggregates.merged(aggregates),
        counts=dict(sum((Counter(part.counts) for part in parts), Counter[str]())),
        allow_gaps=all(part.allow_gaps for part in parts),
        fingerprints=[fingerprint for part in parts for fingerprint in part.fingerprints],
        period=(min(times), max(times)) if len(times) == 2 * len(parts) else None,
    )


def _settings(parts: list[Settings]) -> Settings:
    first = parts[0]
    records = [part.propensities or {} for part in parts]
    alike = all(
        (part.curves, own.get("curves")) == (first.curves, records[0].get("curves"))
        for part, own in zip(parts, records, strict=True)
    )
    if alike:
        return first
    weakest = min(records, key=lambda own: BASES.index(own["basis"]))
    curves = {
        reward: {
            name: _curve(name, [part.curves[reward] for part in parts])
            for name in _LABELS
            if any(name in part.curves[reward] for part in parts)
        }
        for reward in first.curves
    }
    return replace(first, propensities=weakest | {"mixed": True}, curves=curves)


def _curve(name: str, parts: list[dict[str, dict[str, Any]]]) -> dict[str, Any]:
    etas = [part.get(name, part[SHOWN])["eta"] for part in parts]
    return {"label": _LABELS[name], "eta": None if None in etas else fmean(etas), "own": {}}
