"""Which arm is set against which: in each segment, every other arm against the control."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.backtesting.gaps import NONE
from ranklens.errors import RanklensError, listing, quote
from ranklens.results.base import SegmentLabels
from ranklens.summary.aggregates import Segment

_CONTROL_NAMES = ("control", "baseline", "production", "prod")


class Matchup(NamedTuple):
    """An arm has several groups where the propensities have a curve for each device or the like."""

    segment: SegmentLabels | None
    arm: str
    control: str
    groups: list[int]
    control_groups: list[int]


def matchups_of(groups: Sequence[Segment], by: Sequence[str], stated: str | None) -> list[Matchup]:
    """`groups` are in natural order. Each holds its labels for `by` first, and its arm last."""
    names = dict.fromkeys(group[-1] for group in groups if group[-1])
    if stated is not None and stated not in names:
        raise RanklensError(f"--control {quote(stated)} is not an arm. The arms: {listing(names)}.")
    segments: dict[Segment, dict[str, list[int]]] = {}
    for number, group in enumerate(groups):
        if arm := group[-1]:
            segments.setdefault(group[: len(by)], {}).setdefault(arm, []).append(number)
    matchups = []
    for segment, arms in segments.items():
        labels = dict(zip(by, segment, strict=True)) or None
        control = stated or min(arms, key=_claim_to_be_control)
        others = {arm: own for arm, own in arms.items() if arm != control} or {control: []}
        for arm, own in others.items():
            matchups.append(Matchup(labels, arm, control, own, arms.get(control, [])))
    return matchups


def _claim_to_be_control(arm: str) -> tuple[bool, int, str]:
    """A telling name, or else the first: numbers by size, then text by alphabet."""
    return arm.lower() not in _CONTROL_NAMES, len(arm) if arm.isdecimal() else 99, arm


def control_groups(matchups: Sequence[Matchup], groups: Sequence[Segment]) -> Array:
    """For each group, the control's group with the same other labels."""
    numbers = {group: number for number, group in enumerate(groups)}
    controls = np.full(len(groups), NONE)
    for matchup in matchups:
        for own in matchup.groups:
            controls[own] = numbers.get((*groups[own][:-1], matchup.control), NONE)
    return controls
