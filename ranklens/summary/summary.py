"""Everything that the commands need from a log, in a form that adds up."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from ranklens.summary.aggregates import TRAFFIC, Aggregates
from ranklens.summary.keys import SHOWN, TableKey
from ranklens.summary.table import Table

ALL_TRAFFIC = TableKey("all traffic")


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
    guardrails: list[str]
    # By reward and by name: each curve's `label`, its `eta`, and that of the candidates' `own`.
    curves: dict[str, dict[str, dict[str, Any]]]

    def curve_of(self, reward: str, name: str, ranker: str) -> tuple[str, float | None]:
        """The label and the η of the curve that weights this ranker's changes."""
        curve = self.curves[reward][name]
        return curve["label"], curve["own"].get(ranker, curve["eta"])

    @property
    def fixed(self) -> dict[str, Any]:
        """What summaries must agree in to be added. Curves that were measured may differ."""
        fixed = asdict(self) | {
            "metrics": sorted(self.metrics),
            "guardrails": sorted(self.guardrails),
        }
        del fixed["curves"]
        given = self.propensities or {}
        stated = {
            key: given[key] for key in ("eta", "eta_range", "curves", "per_row") if key in given
        }
        fitted = any(curve["fitted"] for curve in given.get("curves", ()))
        return fixed | {"propensities": "measured" if fitted or self.eta_assumed else stated}

    @property
    def eta_assumed(self) -> bool:
        return bool(self.propensities and self.propensities.get("assumed"))

    @property
    def of_policies(self) -> bool:
        return "probability" in self.rankers.values()

    def differences(self, other: "Settings") -> list[tuple[str, str, str]]:
        """The name and both values of each setting that differs."""
        ours, theirs = self.fixed, other.fixed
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


def period_of(microseconds: tuple[int, int] | None) -> tuple[str, str] | None:
    if microseconds is None or not -6e16 < microseconds[0] <= microseconds[1] < 2.5e17:
        return None  # or outside the years 1 to 9999
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    first, last = (
        (epoch + timedelta(microseconds=own)).isoformat(timespec="seconds") for own in microseconds
    )
    return first, last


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
    period: tuple[str, str] | None = None  # the first and the last impression's time, if known

    @property
    def goal_name(self) -> str:
        """That of the reward that is judged."""
        columns = (self.columns.get(role) for role in ("reward", "events.reward", "rewarded"))
        priced = [label for label, worth in (self.settings.rewards or {}).items() if worth]
        return "+".join(priced) if 0 < len(priced) < 3 else next(filter(None, columns), "reward")

    @property
    def all_traffic(self) -> Table:
        """With what `--missing skip` left out."""
        tables = self.aggregates.tables
        return tables.get(ALL_TRAFFIC, tables[TRAFFIC]).of(None)

    def table(self, name: str, segment: int | None = None) -> Table:
        return self.aggregates.tables[TableKey(name)].of(segment)

    def agrees_with(self, other: "Summary") -> bool:
        """Whether both hold the same numbers, rounding aside."""
        ours, theirs = self.aggregates, other.aggregates
        if ours.segments != theirs.segments:
            return False
        # Another release or command may have kept other tables beside these.
        for key, table in ours.tables.items():
            shown = (
                key.weighting and key.weighting.curve == SHOWN and key.name in ("terms", "buckets")
            )
            if not (shown or key == TRAFFIC):
                continue
            if not (twin := theirs.tables.get(key)):
                return False
            if not np.array_equal(table.keys, twin.keys):
                return False
            tolerance = 1e-9 * np.abs(table.values).max(axis=0, initial=1)
            if (np.abs(table.values - twin.ordered(table.columns)) > tolerance).any():
                return False
        return True
