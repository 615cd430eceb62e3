"""The names under which a summary keeps its numbers."""

from typing import NamedTuple

GOAL = ""  # the reward that is judged, beside any guardrails
SHOWN = ""  # the curve that values are shown under; `curves.py` names the others


class Term(NamedTuple):
    """A number that each impression contributes. Estimates are functions of the terms' means."""

    kind: str
    ranker: str = ""
    metric: str = ""


IMPRESSIONS = Term("impressions")
ATTRACTIVENESS = Term("attractiveness")  # of all the impression's rows


def gain(ranker: str, metric: str) -> Term:
    """Σ discount · attractiveness for `logged`. For any other ranker, its excess over that."""
    return Term("gain", ranker, metric)


class Weighting(NamedTuple):
    """One way of turning rewards into terms. Each has tables of its own."""

    estimator: str = "ips"
    clipped: bool = False
    per_segment: bool = False  # pooled within each segment, not over the whole log
    reward: str = GOAL
    curve: str = SHOWN


class TableKey(NamedTuple):
    name: str
    weighting: Weighting | None = None  # None if the table describes the log itself
    ranker: str = ""  # if each candidate has such a table
