"""The options of `simulate`. The defaults are the standard world."""

import math
from dataclasses import dataclass
from typing import Any

from ranklens.options import MAX_IMPRESSION_ROWS, option
from ranklens.options.running import Overwriting

_WORLD, _RANKERS, _USERS, _TRAFFIC = "The world", "Rankers", "Users", "Traffic"


def _option(
    kind: type, metavar: str, help: str, group: str, default: Any = None, **how: Any
) -> Any:
    stated = "" if default is None else f" Default: {default}."
    return option(kind, metavar, help + stated, group, default, commands=("simulate",), **how)


# fmt: off
@dataclass(frozen=True)
class Scenario(Overwriting):
    impressions: int = _option(int, "N", "Lists shown.", _TRAFFIC, 10_000, between=(1, 10**10))
    seed: int = _option(
        int, "N", "Of the traffic. Another seed gives other impressions of the same world.",
        _TRAFFIC, 0, between=(0, 10**8))
    days: int | None = _option(
        int, "N", "Add a timestamp, spread over N days.", _TRAFFIC, between=(1, 36_500))
    start: str = _option(str, "DATE", "The first of those days.", _TRAFFIC, "2026-01-01")
    swaps: float = _option(
        float, "SHARE", "Of impressions whose top document swaps with one at a random position.",
        _TRAFFIC, 0, between=(0, 1))
    shuffled: float = _option(
        float, "SHARE", "Of impressions shown in random order, marked in the column shuffled.",
        _TRAFFIC, 0, between=(0, 1))

    queries: int = _option(int, "N", "Equally likely queries.", _WORLD, 100, between=(1, 10**7))
    docs: int = _option(
        int, "N", "Documents per query.", _WORLD, 10, between=(1, MAX_IMPRESSION_ROWS))
    depth: int | None = _option(
        int, "N", "Documents shown; the rest are logged without a position. Default: all.",
        _WORLD, between=(1, MAX_IMPRESSION_ROWS))
    attractiveness: float = _option(
        float, "X", "Of the best documents. Lower it for a lower click rate.",
        _WORLD, 1, between=(0, 1))
    rewards: str = _option(
        str, "KIND", "click (0 or 1), graded (a click is worth 1, 2 or 5) or revenue (log-normal).",
        _WORLD, "click", choices=("click", "graded", "revenue"))
    world_seed: int = _option(
        int, "N", "Of the grades. The logging ranker takes the next seed, and candidates those "
        "after it.", _WORLD, 1, between=(0, 10**9))
    metric: tuple[str, ...] = _option(
        str, "NAME@K", "The metrics to give the truth for. Default: dcg@10 and dcg@5.",
        _WORLD, repeats=True)

    score: tuple[str, ...] = _option(
        str, "NAME[=NOISE]", "A candidate, as a score column: grade plus this much noise. "
        "Default: new=0.3.", _RANKERS, repeats=True)
    run: tuple[str, ...] = _option(
        str, "NAME[=NOISE]", "A candidate, as a run file beside the log.", _RANKERS, repeats=True)
    logging_noise: float = _option(
        float, "X", "The noise of the ranker in production.", _RANKERS, 1.5, between=(0, 1000))
    loggers: int = _option(
        int, "N", "Production rankers that share the traffic, as in an A/B test.",
        _RANKERS, 1, between=(1, 100))

    eta: float = _option(
        float, "X", "Users look at position r with chance r^-X.", _USERS, 1, between=(0, 10))
    trust: float = _option(
        float, "B", "Trust bias: a user who looks at position r clicks with chance B / r more, "
        "whatever is there. Try 0.2.", _USERS, 0, between=(0, 0.9))
    personalised: float = _option(
        float, "X", "Six kinds of user, whose grades for a document differ by about X. The "
        "rankers know who is asking. Try 1.", _USERS, 0, between=(0, 10))
    drift: float = _option(
        float, "X", "Grades take a random step of about X on each of --days, or of 7 days. The "
        "rankers follow them. Try 0.4.", _USERS, 0, between=(0, 10))
    device: tuple[str, ...] = _option(
        str, "NAME=ETA", "An equal share of traffic with its own η, in the column device.",
        _USERS, repeats=True)
    continuation: float | None = _option(
        float, "P", "Cascade users: they read down, and go on after a click with this chance.",
        _USERS, between=(0.001, 1))
    users: int | None = _option(
        int, "N", "Add user_id: N returning users, who mostly repeat one query each.",
        _USERS, between=(1, math.inf))
    user_skew: float = _option(
        float, "X", "1 makes users equally active; at 2, a hundredth of them make a tenth of the "
        "traffic.", _USERS, 2, between=(1, 10))
# fmt: on
