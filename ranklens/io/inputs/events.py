"""Rewards that are kept in files of their own (`--events`).

Each event names an impression and a document. `grouping/event_rewards.py` joins them to the log.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ranklens.arrays.keys import EMPTY_KEY, id_keys
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, listing, quote
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.roles import Columns
from ranklens.io.formats.base import Chunk, Dialect, Reader, Wanted
from ranklens.io.inputs.shards import Convert, Input

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_window(text: str | None) -> int | None:
    """The value of `--window`, in microseconds."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(s|m|min|h|d)", text.strip().lower())
    if not match:
        raise RanklensError(f"--window {quote(text)} is not a time such as 90s, 30m, 2h or 7d.")
    return round(float(match[1]) * _SECONDS[match[2]] * 1e6)


@dataclass(frozen=True)
class EventRows(Input):
    """Gives `key` and `doc` as keys, `worth`, and `time` if there is a window."""

    dialect: Dialect
    mapping: dict[str, str]
    prices: dict[str, float] | None
    timed: bool

    def roles(self, reader: Reader) -> dict[str, tuple[str, ...]]:
        return reader.find(self._roles)

    def _roles(self, reader: Reader) -> dict[str, tuple[str, ...]]:
        columns = Columns(reader, self.mapping, "events.")
        required = ["impression", "doc", *(["time"] if self.timed else [])]
        roles = {role: columns.role(role) for role in (*required, "reward")}
        roles["event"] = () if roles["reward"] else columns.role("event")
        if missing := [role for role in required if not roles[role]]:
            raise columns.missing(missing)
        if self.prices and not (roles["reward"] or roles["event"]):
            raise columns.missing(["event"], ", which --rewards needs")
        return {role: names for role, names in roles.items() if names}

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        roles = self.roles(reader)
        names = [name for columns in roles.values() for name in columns]
        wanted: dict[str, Literal["number", "text"]] = dict.fromkeys(names, "text")
        return wanted, partial(self._convert, roles)

    def _convert(
        self, roles: dict[str, tuple[str, ...]], cells: Cells, chunk: Chunk, counts: Counter[str]
    ) -> Rows:
        rows = Rows(
            key=id_keys(cells.compound_ids(roles["impression"], needed=False)),
            doc=id_keys(cells.ids(roles["doc"][0])),
            worth=np.ones(cells.count, np.int8),
        )
        if "reward" in roles or self.prices:
            rows["worth"] = cells.rewards((roles.get("reward") or roles["event"])[0], self.prices)
        elif "event" in roles:
            counts.update(f"event:{label}" for label in cells.labels(roles["event"][0])[0][:100])
        if self.timed:
            rows["time"] = cells.times(roles["time"][0]).values
        cells.raise_first()
        counts["events"] += cells.count
        # Events without an impression match nothing, and would all crowd one partition.
        kept = rows["key"] != EMPTY_KEY
        kept[rows["time"].argmax() if self.timed else 0] = True
        return rows.filter(kept)


def check_one_kind(counts: Counter[str], name: str) -> None:
    kinds = sorted(key.removeprefix("event:") for key in counts if key.startswith("event:"))
    if len(kinds) > 1:
        example = ",".join(f"{kind}=1" for kind in kinds[:6] if kind)
        raise RanklensError(
            f"{name} holds several kinds of event "
            f"({listing((kind or 'none' for kind in kinds), 12)}). Say what each is worth, as in "
            f"--rewards {example}."
        )
