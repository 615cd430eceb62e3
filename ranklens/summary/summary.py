"""Everything that the commands need from a log, in a form that adds up."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranklens.summary.aggregates import Aggregates
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Table


@dataclass(frozen=True)
class Settings:
    """What shaped the numbers. Summaries merge only if these agree."""

    rankers: dict[str, str]  # each candidate's kind
    metrics: list[str]
    propensities: dict[str, Any] | None
    click_model: str | None
    clip: float | None
    estimators: list[str]  # those whose terms it holds
    missing: str | None
    cluster: str
    by: list[str]
    where: list[str]
    max_rewards: int | None
    depth: int | None
    page_size: int | None
    window_seconds: float | None
    rewards: dict[str, float] | None

    @property
    def eta_assumed(self) -> bool:
        return bool(self.propensities and self.propensities.get("assumed"))

    @property
    def of_policies(self) -> bool:
        return "probability" in self.rankers.values()

    def differences(self, other: "Settings") -> list[tuple[str, str, str]]:
        """The name and both values of each setting that differs."""
        ours, theirs = asdict(self), asdict(other)
        for values in (ours, theirs):
            values["metrics"] = sorted(values["metrics"])
        return [
            (name, brief(ours[name]), brief(theirs[name]))
            for name in ours
            if ours[name] != theirs[name]
        ]


def brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if text in ("null", "[]", "{}"):
        return "none"
    return text if len(text) < 120 else text[:117] + "..."


@dataclass(frozen=True)
class Fingerprint:
    """One-way digests of the impression ids that one pass over a log met."""

    whole: str
    files: list[str]
    impressions: int
    sample: list[str]  # of the ids with the smallest hashes

    @cached_property
    def _sampled(self) -> frozenset[str]:
        return frozenset(self.sample)

    def overlap(self, other: "Fingerprint") -> float:
        """About what share of the smaller one's impressions both hold; 1 if they share a file."""
        if {self.whole, *self.files} & {other.whole, *other.files}:
            return 1.0
        smaller, larger = sorted((self, other), key=lambda fingerprint: fingerprint.impressions)
        shared = len(self._sampled & other._sampled)
        if_contained = len(larger.sample) * smaller.impressions / larger.impressions
        return shared / max(if_contained, 30)  # so that one shared id is never many


@dataclass(frozen=True)
class Summary:
    settings: Settings
    aggregates: Aggregates
    counts: dict[str, int]  # files read, and what reading left out
    columns: dict[str, str]
    allow_gaps: bool = False
    fingerprints: list[Fingerprint] = field(default_factory=list)

    @staticmethod
    def merged(parts: Sequence["Summary"]) -> "Summary":
        return replace(
            parts[0],
            aggregates=Aggregates.merged([part.aggregates for part in parts]),
            counts=dict(sum((Counter(part.counts) for part in parts), Counter[str]())),
            allow_gaps=all(part.allow_gaps for part in parts),
            fingerprints=[fingerprint for part in parts for fingerprint in part.fingerprints],
        )

    def table(self, name: str, segment: int | None = None) -> Table:
        return self.aggregates.tables[TableKey(name)].of(segment)

    def agrees_with(self, other: "Summary") -> bool:
        """Whether both hold the same numbers, rounding aside."""
        ours, theirs = self.aggregates, other.aggregates
        if ours.segments != theirs.segments or ours.tables.keys() != theirs.tables.keys():
            return False
        for name, table in ours.tables.items():
            twin = theirs.tables[name]
            if not np.array_equal(table.keys, twin.keys):
                return False
            tolerance = 1e-9 * np.abs(table.values).max(axis=0, initial=1)
            if (np.abs(table.values - twin.ordered(table.columns)) > tolerance).any():
                return False
        return True
