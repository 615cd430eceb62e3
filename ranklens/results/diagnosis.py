"""The rows that only `diagnose` fills."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class WeightBin:
    """The weights above half of `up_to`, and no larger than it."""

    up_to: float
    row_share: float
    mass_share: float


@dataclass(frozen=True)
class Weights:
    """Of the rewarded rows, after any clipping."""

    count: int
    ess: float
    max: float | None
    p99: float | None
    top_share: float | None
    histogram: list[WeightBin] = field(default_factory=list)


@dataclass(frozen=True)
class PositionStats:
    position: int
    rows: int
    reward_rate: float
    propensity: float
    corrected_rate: float


@dataclass(frozen=True)
class ClipStep:
    """What a clip would do to each ranker's `ips` value on the first metric."""

    clip: float | None
    n_clipped: int
    ess: float
    values: dict[str, float]
    changes: dict[str, float | None]  # as a share of the unclipped value


@dataclass(frozen=True)
class Mover:
    ranker: str
    query: str
    impressions: int
    rewarded_rows: int
    contribution: float  # to the whole log's difference from logged
    difference: float  # per impression of this query
