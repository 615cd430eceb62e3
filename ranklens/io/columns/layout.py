"""What a job needs from a log, and where one file holds it.

A command states its `Needs`. For each file, `LayoutFinder` turns them into a `Layout`: the column
behind each role, and whether a row is one document or a whole list. Files of one log may differ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ranklens.errors import RanklensError
from ranklens.io.columns.conditions import Condition
from ranklens.io.columns.lists import holds_lists
from ranklens.io.columns.roles import ROLES, Columns, expected_names, parse_mapping
from ranklens.io.formats.base import Reader
from ranklens.options import Options


@dataclass(frozen=True)
class Needs:
    """What a job wants from the log, beyond impressions, positions and rewards."""

    roles: Mapping[str, str] = field(default_factory=dict)  # each with the option that needs it
    lenient_roles: Mapping[str, str] = field(default_factory=dict)  # the same, but may be empty
    optional: tuple[str, ...] = ()  # roles that are read if they are there
    values: tuple[tuple[str, str], ...] = ()  # (score, rank, probability or number; column)
    labels: tuple[str, ...] = ()  # columns that hold one value per impression, or "day"
    single_rows: bool = False  # a row may be an impression, and positions are optional
    fingerprints: bool = False


class Value(NamedTuple):
    """A column that holds a number per row."""

    role: str
    column: str


class Filter(NamedTuple):
    """A `--where` condition, with its column in one file."""

    condition: Condition
    column: str
    on_id: bool
    on_time: bool


@dataclass(frozen=True)
class Layout:
    impression: tuple[str, ...]  # none: each row is an impression
    roles: dict[str, str]
    values: dict[str, Value]  # by their keys in `Batch.values`
    labels: dict[str, str]
    filters: tuple[Filter, ...]
    zero_based: frozenset[str]
    doc: str | None  # read or not: it tells repeated rows from different ones
    lists: bool

    def described(self) -> dict[str, str]:
        return ({"impression": ",".join(self.impression)} if self.impression else {}) | self.roles


class LayoutFinder:
    def __init__(self, options: Options, needs: Needs) -> None:
        self.options = options
        self.needs = needs
        self.mapping = parse_mapping(options.column)
        self.conditions = tuple(map(Condition.parse, options.where))
        self.expected = expected_names(self.mapping, "", [name for _, name in needs.values])
        self._known: dict[object, Layout] = {}
        if bool(self.mapping.get("page")) and not options.page_size:
            raise RanklensError("The role page needs --page-size N, the results on a full page.")
        if options.page_size and "page" not in self.mapping:
            self.mapping["page"] = "page"
        if options.window and not options.events:
            raise RanklensError("--window limits how late an event may come, so it needs --events.")

    def layout(self, reader: Reader) -> Layout:
        return reader.find(self._remembered)

    def _remembered(self, reader: Reader) -> Layout:
        shape = (*reader.columns.items(), *reader.source.partition)
        if shape not in self._known:
            self._known[shape] = self._find(reader)
        return self._known[shape]

    def _find(self, reader: Reader) -> Layout:
        options, needs = self.options, self.needs
        columns = Columns(reader, self.mapping, "", [name for _, name in needs.values])
        required = {**needs.lenient_roles, **needs.roles}
        rewarded = columns.one("rewarded")
        if options.events or rewarded:
            required["doc"] = "--events" if options.events else "-c rewarded"
        if options.window:
            required["time"] = "--window"
        by_day = "day" in needs.labels and (columns.one("time") or not columns.has("day"))
        if by_day:
            required["time"] = "--by day"
        read = ["position", "page", *required]
        if not options.events:
            read.append("rewarded" if rewarded else "reward")
        roles = {role: name for role in read if (name := columns.one(role))}
        roles |= {role: name for role in needs.optional if (name := _quietly(columns, role))}
        impression = columns.role("impression")
        lists = self._has_lists(reader, roles)

        row_will_do = lists or needs.single_rows
        present = {
            "impression": impression or row_will_do,
            "position": "position" in roles or row_will_do,
            "reward": "reward" in roles or rewarded or options.events,
        }
        if missing := [role for role, found in present.items() if not found]:
            raise columns.missing(missing)
        if options.events and not impression:
            raise columns.missing(["impression"], ", which --events needs")
        for role, needed_by in required.items():
            if role not in roles:
                raise columns.missing([role], f", which {needed_by} needs")

        values = {r: Value(r, name) for r, name in roles.items() if ROLES[r].kind == "propensity"}
        for role, name in needs.values:
            asked_by = "an estimator" if role == "number" else f"--{role}"
            values[f"{role}:{name}"] = Value(role, columns.named(name, asked_by))
        labels = {
            n: columns.named(n, "--by" if n in options.by else "a key column of --propensities")
            for n in needs.labels
            if not (n == "day" and by_day)
        }
        zero_based = frozenset(
            columns.named(name, "--zero-based")
            for name in options.zero_based
            if columns.has(name) or not options.run
        )
        filters, doc = self._filters(columns), _quietly(columns, "doc")
        return Layout(impression, roles, values, labels, filters, zero_based, doc, lists)

    def _filters(self, columns: Columns) -> tuple[Filter, ...]:
        ids = {
            *columns.role("impression"),
            *(_quietly(columns, r) for r in ("query", "doc", "user")),
        }
        time, filters = _quietly(columns, "time"), []
        for condition in self.conditions:
            column = columns.named(condition.column, "--where")
            on_time = condition.moment is not None or column == time
            filters.append(Filter(condition, column, column in ids, on_time))
        return tuple(filters)

    @staticmethod
    def _has_lists(reader: Reader, roles: dict[str, str]) -> bool:
        if "position" in roles and "rewarded" not in roles:
            return holds_lists(reader, roles["position"])
        return (
            "rewarded" in roles
            or holds_lists(reader, roles.get("reward"))
            or holds_lists(reader, roles.get("doc"), of_ids=True)
        )


def _quietly(columns: Columns, role: str) -> str | None:
    """The column of a role that the job can do without, so that two likely names do no harm."""
    try:
        return columns.one(role)
    except RanklensError:
        if columns.mapping.get(role):
            raise
        return None
