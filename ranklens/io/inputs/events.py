"""Rewards that are kept in files of their own (`--events`).

Each event names an impression and a document. `grouping/event_rewards.py` joins them to the log.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import EMPTY_KEY, id_keys
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, listing, quote
from ranklens.io.columns import guardrails, times
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.conditions import Filter, find_filters
from ranklens.io.columns.layout import LayoutFinder
from ranklens.io.columns.roles import EVENTS
from ranklens.io.formats.base import Chunk, Dialect, Reader, Wanted
from ranklens.io.inputs.shards import Convert, Input

HOUR = 60 * times.MICROS_PER_MINUTE
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_window(text: str | None) -> int | None:
    """The value of `--window`, in microseconds."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(s|m|min|h|d)", text.strip().lower())
    if not match:
        raise RanklensError(f"--window {quote(text)} is not a time such as 90s, 30m, 2h or 7d.")
    return round(float(match[1]) * _SECONDS[match[2]] * 1e6)


def rewards_in(rows: Rows) -> list[str]:
    """The columns that hold a reward: the goal's and the guardrails'."""
    return [name for name in rows if name == "reward" or name.startswith("guardrail:")]


@dataclass(frozen=True)
class EventLayout:
    roles: dict[str, tuple[str, ...]]
    guardrails: dict[str, str]  # those that are columns of the events, by `Guardrail.key`
    filters: tuple[Filter, ...]

    def one(self, role: str) -> str | None:
        return next(iter(self.roles.get(role, ())), None)


@dataclass(frozen=True)
class EventRows(Input):
    """Gives `key` and `doc` as keys, `reward`, `guardrail:NAME`, and `time` if it is `timed`.

    Events that are worth nothing are only counted.
    """

    dialect: Dialect
    finder: LayoutFinder
    timed: bool
    valued: bool = False  # the first file has a column of rewards

    def layout(self, reader: Reader) -> EventLayout:
        return reader.find(self._layout)

    def _layout(self, reader: Reader) -> EventLayout:
        finder = self.finder
        columns = finder.columns(reader, EVENTS)
        required = ["impression", "doc", *(["time"] if finder.options.window else [])]
        roles = {role: columns.role(role) for role in (*required, "reward")}
        if finder.guardrails or not roles["reward"]:
            roles["event"] = columns.role("event")
        if self.timed and (time := columns.if_clear("time")):
            roles["time"] = (time,)
        if missing := [role for role in required if not roles[role]]:
            raise columns.missing(missing)
        if finder.prices and not (roles["reward"] or roles["event"]):
            raise columns.missing(["event"], ", which --rewards needs")
        own = [guardrail for guardrail in finder.guardrails if guardrail.source == "events"]
        return EventLayout(
            {role: names for role, names in roles.items() if names},
            {guardrail.key: columns.named(guardrail.target, "--guardrail") for guardrail in own},
            find_filters(finder.event_conditions, columns),
        )

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        layout = self.layout(reader)
        if self.valued != ("reward" in layout.roles):  # without one, each event is worth 1
            raise RanklensError(
                f"{reader.source.name} {'lacks the' if self.valued else 'has a'} reward column, "
                "unlike the first file of events. Give the files the same columns."
            )
        names = [name for columns in layout.roles.values() for name in columns]
        names += [*layout.guardrails.values(), *(where.column for where in layout.filters)]
        wanted: dict[str, Literal["number", "text"]] = dict.fromkeys(names, "text")
        return wanted, partial(self._convert, layout)

    def _convert(
        self, layout: EventLayout, cells: Cells, chunk: Chunk, counts: Counter[str]
    ) -> Rows:
        for where in layout.filters:
            cells.ignore(~where.condition.passes(where.sides(cells)))
        used = np.ones(cells.count, bool) if cells.ignored is None else ~cells.ignored
        rows = Rows(
            key=id_keys(cells.compound_ids(layout.roles["impression"], "impression", False)),
            doc=id_keys(cells.ids(layout.roles["doc"][0], "doc")),
            **self._rewards(layout, cells, used, counts),
        )
        time = layout.one("time")
        if time and self.finder.options.window:
            rows["time"] = cells.times(time).values
        elif time:
            rows["time"] = times.times_or_none(cells.columns[time])
        elif self.timed:
            rows["time"] = np.full(cells.count, times.NO_TIME)
        cells.raise_first()
        return _worth_joining(rows.filter(used), counts, bool(self.finder.options.window))

    def _rewards(
        self, layout: EventLayout, cells: Cells, used: Array, counts: Counter[str]
    ) -> dict[str, Array]:
        prices, reward, event = self.finder.prices, layout.one("reward"), layout.one("event")
        labelled = (reward or event) if prices else event
        rewards = {key: cells.rewards(column, None) for key, column in layout.guardrails.items()}
        aside = {}  # the labels of guardrails, which need no price
        for guardrail in self.finder.guardrails:
            if guardrail.source == "label":
                aside[guardrail.target] = 0.0
                rewards[guardrail.key] = np.zeros(cells.count, np.int8)
                if labelled:
                    rewards[guardrail.key] = cells.has_label(labelled, guardrail.target)
        kinds: list[str] = []
        if labelled:
            labels, codes = cells.labels(labelled)
            kinds = [labels[code] for code in np.flatnonzero(np.bincount(codes[used])).tolist()]
            named = {guardrail.name.lower() for guardrail in self.finder.guardrails} | set(aside)
            counts.update(f"label:{kind}" for kind in {*kinds[:100], *named.intersection(kinds)})
        if labelled and prices:
            return rewards | {"reward": cells.rewards(labelled, aside | prices)}
        if reward:
            return rewards | {"reward": cells.rewards(reward, None)}
        if not labelled:
            return rewards | {"reward": np.ones(cells.count, np.int8)}
        counts.update(f"event:{kind}" for kind in kinds[:100] if kind not in aside)
        return rewards | {"reward": np.array([n not in aside for n in labels], np.int8).take(codes)}

    def check(self, counts: Counter[str], reader: Reader) -> None:
        """What can be told only when all the events have been read."""
        name = reader.source.name
        labels = [key.removeprefix("label:") for key in counts if key.startswith("label:")]
        if not counts["events"]:
            chosen = " that match --where" if self.finder.event_conditions else ""
            raise RanklensError(f"{name} holds no events{chosen}.")
        for guardrail in self.finder.guardrails:
            if guardrail.source != "label" and guardrail.name.lower() in labels:
                raise guardrails.ambiguous(guardrail.name, [guardrail.source, "label"])
            known = [*labels, *(self.finder.prices or ())]
            if guardrail.source == "label" and guardrail.target not in known:
                raise guardrails.unknown(guardrail.name, reader.columns, labels)
        kinds = sorted(key.removeprefix("event:") for key in counts if key.startswith("event:"))
        if len(kinds) > 1:
            example = ",".join(f"{kind}=X" for kind in kinds[:6] if kind)
            raise RanklensError(
                f"{name} holds several kinds of event "
                f"({listing((kind or 'none' for kind in kinds), 12)}). Say what each is worth, as "
                f"in --rewards {example}, with 0 for those that are no reward."
            )
        if not counts["read:reward"]:
            raise RanklensError(
                f"No event in {name} is worth anything as the reward. Give one kind a price with "
                "--rewards, or check -c events.reward=NAME."
            )


def _worth_joining(rows: Rows, counts: Counter[str], windowed: bool) -> Rows:
    """Count the events, and keep those that could reward a row."""
    worth = np.zeros(rows.count, bool)
    for name in rewards_in(rows):
        worth |= (own := rows[name] != 0)
        counts[f"read:{name}"] += int(np.count_nonzero(own))
        if "time" in rows:
            hours, sizes = np.unique(rows["time"][own] // HOUR, return_counts=True)
            for hour, size in zip(hours.tolist(), sizes.tolist(), strict=True):
                counts[f"hour:{hour}:{name}"] += size
    counts["events"] += rows.count
    counts["worthless_events"] += rows.count - int(np.count_nonzero(worth))
    if windowed and rows.count:
        counts[f"last:{rows['time'].max()}"] = 1
    # Events without an impression match nothing, and would all crowd one partition.
    return rows.filter(worth & (rows["key"] != EMPTY_KEY))


def last_event(counts: Counter[str]) -> int:
    """The time of the latest event, of any kind, if there is a window."""
    return max((int(key[5:]) for key in counts if key.startswith("last:")), default=0)
