"""Signs that rewards went missing between the user and the estimate.

Rewards are seldom lost at random: one platform spells its ids differently, or one day's file is
absent. What is left may favour a worse ranker, so each sign holds a pass.
"""

from collections import Counter

import numpy as np

from ranklens.arrays import ragged
from ranklens.diagnostics.log_shape import named
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.times import time_text
from ranklens.io.grouping.read_stats import TIME_STEP, ReadStats
from ranklens.summary.table import Table
from ranklens.wording import counted, share

MANY = 0.05
_SURELY_SOME = 15  # where this many rewards are expected, none come once in 3 million times


def report_lost_rewards(notices: Notices, counts: Counter[str], traffic: Table) -> None:
    _unmatched(notices, counts)
    _mistimed(notices, counts)
    _stretches(notices, counts, traffic)
    _over_max_rewards(notices, counts, traffic)


def unmatched_events(counts: Counter[str]) -> int:
    excused = counts["worthless_events"] + counts["left_out_events"]
    return counts["events"] - counts["matched_events"] - excused


UNMATCHED = declare(
    "unmatched_rewards",
    Severity.HOLD,
    "Over 5% of the events or rewarded ids match no shown document.",
)
EVENTS = declare("events", Severity.NOTE, "How many events were matched, unmatched and late.")


def _lost_shares(counts: Counter[str]) -> dict[str, float]:
    """For each reward: the share of its events whose impression is nowhere in the log, plus the
    share of those in the impressions used that match no document. So a filter moves neither."""
    shares = {}
    for reward, read in named(counts, "read:").items():
        found = counts[f"found:{reward}"]
        strays = read - found - counts[f"left_out:{reward}"]
        shares[reward] = strays / read + (found - counts[f"matched:{reward}"]) / max(found, 1)
    return shares


def _unmatched(notices: Notices, counts: Counter[str]) -> None:
    noun = "event" if counts["events"] else "rewarded id"
    total = counts["events"] + counts["rewarded_ids"] - counts["worthless_events"]
    if not total:
        return
    unmatched = unmatched_events(counts) + counts["unmatched_rewarded_ids"]
    text = f"Of {counted(total, noun)}, {unmatched:,} matched no shown document"
    if counts["left_out_events"]:
        text += f", {counts['left_out_events']:,} belong to impressions that were left out"
    if counts["late_events"]:
        text += f", {counts['late_events']:,} came after the window"
    shares = _lost_shares(counts) or {"reward": unmatched / total}  # format 1 has only the totals
    reward = max(shares, key=shares.__getitem__)
    if shares[reward] <= MANY:
        notices.add(EVENTS, f"{text}.")
        return
    whose = "the rewards"
    if reward != "reward":
        whose += f" of {quote(reward.removeprefix('guardrail:'))}"
    notices.add(
        UNMATCHED,
        f"{text}. That loses about {share(min(shares[reward], 1))} of {whose}. Check that both "
        "sides spell their ids alike, and hold the same traffic.",
    )


EARLY = declare(
    "early_events",
    Severity.HOLD,
    "Over 5% of the events come more than 5 minutes, or the `--window`, before their impression.",
)
LATE = declare("late_events", Severity.HOLD, "Over half of the events come after the `--window`.")


def _mistimed(notices: Notices, counts: Counter[str]) -> None:
    matched = counts["matched_events"]
    early = max(counts["events_before_impression"], counts["early_events"])
    if early > MANY * matched:
        left_out = f", and --window left out {counts['early_events']:,} of them"
        notices.add(
            EARLY,
            f"{share(early / matched)} of the events come before their impression"
            f"{left_out if counts['early_events'] else ''}. Check both sides' time zones, and "
            "that impression ids are not reused.",
        )
    if counts["late_events"] > matched / 2:
        notices.add(
            LATE,
            f"{share(counts['late_events'] / matched)} of the events come after the --window, and "
            "do not count. Check both sides' time zones, or widen it.",
        )


GAP = declare(
    "rewards_gap",
    Severity.HOLD,
    "Events or a reward field are missing for a part of the log: 5% of it or more.",
)


def _stretches(notices: Notices, counts: Counter[str], traffic: Table) -> None:
    impressions, rows = traffic.total("impressions"), traffic.total("rows")
    every = impressions + counts["open_window_impressions"]
    rewarded = traffic.total("rewarded_impressions")
    for part, problem in (
        (
            counts["impressions_in_gaps"] / impressions,
            "lies in stretches of time without any event. Add the missing events.",
        ),
        (
            counts["impressions_after_events"] / every,
            "comes after the last event, and was left out. Add the missing events, or choose the "
            "period with --where.",
        ),
        (
            counts["rows_without_reward_field"] / rows,
            "is in files that never have the reward's field. Check its name there.",
        ),
    ):
        if part >= MANY and part * rewarded > _SURELY_SOME:
            notices.add(GAP, f"{share(min(part, 1))} of the log {problem}")


def impressions_in_gaps(stats: ReadStats, name: str, time_column: str) -> int:
    """Those in stretches of time that got no reward from the events, and surely should have.

    A long one at either end is refused: every value would be too low, and `--where` mends it.
    """
    steps = sorted(stats.impressions_at)
    sizes = np.array([stats.impressions_at[step] for step in steps])
    silent = np.array([step not in stats.rewarded_at for step in steps])
    if silent.all():
        return 0
    starts = ragged.runs_in(silent)
    parts = ragged.sums(sizes, starts) / sizes.sum()
    gaps = silent[starts[:-1]] & (parts * stats.rewarded_at.total() > _SURELY_SOME)
    for end, side, operator, step in (
        (0, "before", ">=", min(stats.rewarded_at) + 1),
        (-1, "after", "<", max(stats.rewarded_at)),
    ):
        if gaps[end] and parts[end] >= MANY:
            moment = time_text(step * TIME_STEP)
            rest = f"{time_column}{operator}{moment}"
            raise RanklensError(
                f"{name}: the events cover only part of the log's period. {share(parts[end])} of "
                f"the impressions come {side} about {moment}, and none of those has a reward. Add "
                f"the missing events, or keep the rest with --where '{rest}'."
            )
    return int(ragged.sums(sizes, starts)[gaps].sum())


OVER_MAX = declare(
    "many_over_max_rewards",
    Severity.HOLD,
    "`--max-rewards` left out over a fifth of the rewarded impressions.",
)


def _over_max_rewards(notices: Notices, counts: Counter[str], traffic: Table) -> None:
    over = counts["over_max_rewards_impressions"]
    if over > 0.2 * (rewarded := over + traffic.total("rewarded_impressions")):
        notices.add(
            OVER_MAX,
            f"--max-rewards left out {share(over / rewarded)} of the rewarded impressions. That "
            "chooses traffic by its outcome, which can change the order of rankers. Raise it.",
        )
