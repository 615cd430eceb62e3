"""What a job needs from a log, and where one file holds it.

A command states its `Needs`. For each file, `LayoutFinder` turns them into a `Layout`: the column
behind each role, and whether a row is one document or a whole list. Files of one log may differ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ranklens.errors import RanklensError
from ranklens.io.columns.cells import parse_prices
from ranklens.io.columns.conditions import Condition, Filter, find_filters
from ranklens.io.columns.guardrails import Guardrail
from ranklens.io.columns.lists import holds_lists, uses_bars
from ranklens.io.columns.roles import EVENTS, LOG, ROLES, Columns, expected_names, parse_mapping
from ranklens.io.formats.base import Reader
from ranklens.options import Options


@dataclass(frozen=True)
class Needs:
    """What a job wants from the log, beyond impressions, positions and rewards."""

    roles: Mapping[str, str] = field(default_factory=dict)  # each with the option that needs it
    lenient_roles: Mapping[str, str] = field(default_factory=dict)  # the same, but may be empty
    # Roles that are read if they are there. But for `user`, they never make a log fail: where
    # they cannot be read, they are absent or empty.
    optional: tuple[str, ...] = ()
    values: tuple[tuple[str, str], ...] = ()  # (score, rank, probability or number; column)
    # Columns that hold one value per impression, or "day"; best each with the option that asks.
    labels: tuple[str, ...] | Mapping[str, str] = ()
    single_rows: bool = False  # a row may be an impression, and positions are optional
    fingerprints: bool = False
    guardrails: tuple[str, ...] = ()  # further rewards: columns or labels
    doc_ids: bool = False  # the documents' own ids too, beside their keys
    period: bool = False  # the first and last time, if the log has readable times


class Value(NamedTuple):
    """A column that holds a number per row."""

    role: str
    column: str


@dataclass(frozen=True)
class Layout:
    impression: tuple[str, ...]  # none: each row is an impression
    roles: dict[str, str]
    optional: frozenset[str]  # the roles that the job can do without, found or not
    values: dict[str, Value]  # by their keys in `Batch.values`
    guardrails: dict[str, str]  # those that are columns of the log, by `Guardrail.key`
    labels: dict[str, str]
    filters: tuple[Filter, ...]
    zero_based: frozenset[str]
    doc: str | None  # read or not: it tells repeated rows from different ones
    lists: bool
    bars: bool  # lists in text are written a|b

    def described(self) -> dict[str, str]:
        return ({"impression": ",".join(self.impression)} if self.impression else {}) | self.roles

    @property
    def needed(self) -> dict[str, str]:
        return {role: name for role, name in self.roles.items() if role not in self.optional}

    def with_optional(self, role: str, column: str) -> "Layout":
        return replace(self, roles=self.roles | {role: column}, optional=self.optional | {role})


class LayoutFinder:
    def __init__(self, options: Options, needs: Needs) -> None:
        self.options = options
        self.needs = needs
        self.mapping = parse_mapping(options.column)
        self.prices = parse_prices(options.rewards)
        self.conditions: list[Condition] = []
        self.event_conditions: list[Condition] = []
        for condition in map(Condition.parse, options.where):
            if options.events and condition.column.startswith(EVENTS):
                column = condition.column.removeprefix(EVENTS)
                self.event_conditions.append(replace(condition, column=column))
            else:
                self.conditions.append(condition)
        self.expected = expected_names(self.mapping, LOG, [name for _, name in needs.values])
        # `Log` sets these from its files, before it asks for a layout.
        self.guardrails: list[Guardrail] = []
        self.fields: dict[str, list[str]] = {}  # by scope: of parts that leave out null fields
        self._known: dict[object, Layout] = {}
        if bool(self.mapping.get("page")) and not options.page_size:
            raise RanklensError("The role page needs --page-size N, the results on a full page.")
        if options.page_size and "page" not in self.mapping:
            self.mapping["page"] = "page"
        if options.window and not options.events:
            raise RanklensError("--window limits how late an event may come, so it needs --events.")

    def columns(self, reader: Reader, scope: str = LOG) -> Columns:
        candidates = [name for _, name in self.needs.values if scope == LOG]
        elsewhere = self.fields.get(scope, ()) if reader.omits_nulls else ()
        return Columns(reader, self.mapping, scope, candidates, elsewhere)

    def asker_of(self, label: str) -> str:
        """The option that asks for a label."""
        if isinstance(self.needs.labels, Mapping):
            return self.needs.labels[label]
        if label in self.options.by:
            return "--by"
        return "--arm" if label == self.options.arm else "a key column of --propensities"

    def layout(self, reader: Reader) -> Layout:
        return reader.find(self._remembered)

    def _remembered(self, reader: Reader) -> Layout:
        shape = (reader.omits_nulls, *reader.columns.items(), *reader.source.partition)
        if shape not in self._known:
            self._known[shape] = self._find(reader)
        return self._known[shape]

    def _find(self, reader: Reader) -> Layout:
        options, needs, columns = self.options, self.needs, self.columns(reader)
        by_day = "day" in needs.labels and bool(columns.one("time") or not columns.has("day"))
        required = self._required(columns, by_day)
        read = ["position", "page", *required]
        if not options.events:
            read.append("rewarded" if columns.one("rewarded") else "reward")
        if "user" in needs.optional:  # it changes the intervals, so it must not be a guess
            read.append("user")
        roles = {role: name for role in read if (name := columns.one(role))}
        impression, doc = columns.role("impression"), columns.if_clear("doc")
        if doc and doc == roles.get("reward"):  # its items are ID-LABEL
            roles["doc"] = doc
        lists = _has_lists(reader, roles)

        row_will_do = lists or needs.single_rows
        present = {
            "impression": impression or row_will_do,
            "position": "position" in roles or row_will_do,
            "reward": "reward" in roles or "rewarded" in roles or options.events,
        }
        if missing := [role for role, found in present.items() if not found]:
            raise columns.missing(missing)
        if options.events and not impression:
            raise columns.missing(["impression"], ", which --events needs")
        for role, needed_by in required.items():
            if role not in roles:
                raise columns.missing([role], f", which {needed_by} needs")

        filters = find_filters(self.conditions, columns)
        optional = [*needs.optional]
        if needs.period or options.events or any(where.on_time for where in filters):
            optional.append("time")
        optional = [role for role in optional if role not in roles and role != "user"]
        return Layout(
            impression=impression,
            roles=roles | {role: name for role in optional if (name := columns.if_clear(role))},
            optional=frozenset(optional),
            values=self._values(columns, roles),
            guardrails={
                guardrail.key: columns.named(guardrail.target, "--guardrail")
                for guardrail in self.guardrails
                if guardrail.source == "log"
            },
            labels={
                name: columns.named(name, self.asker_of(name))
                for name in needs.labels
                if not (name == "day" and by_day)
            },
            filters=filters,
            zero_based=frozenset(
                columns.named(name, "--zero-based")
                for name in options.zero_based
                if columns.has(name) or not options.run
            ),
            doc=doc,
            lists=lists,
            bars=lists and uses_bars(reader, roles.get("doc")),
        )

    def _required(self, columns: Columns, by_day: bool) -> dict[str, str]:
        """The roles that options need, each with such an option."""
        options, required = self.options, {**self.needs.lenient_roles, **self.needs.roles}
        if options.padding is not None:
            required["doc"] = "--padding"
        if columns.one("rewarded"):
            required["doc"] = "-c rewarded"
        if options.events:
            required["doc"] = "--events"
        if options.window:
            required["time"] = "--window"
        if by_day:
            required["time"] = f"{self.asker_of('day')} day"
        return required

    def _values(self, columns: Columns, roles: dict[str, str]) -> dict[str, Value]:
        values = {r: Value(r, name) for r, name in roles.items() if ROLES[r].kind == "propensity"}
        for role, name in self.needs.values:
            asked_by = "an estimator" if role == "number" else f"--{role}"
            values[f"{role}:{name}"] = Value(role, columns.named(name, asked_by))
        return values


def _has_lists(reader: Reader, roles: dict[str, str]) -> bool:
    if "position" in roles and "rewarded" not in roles:
        return holds_lists(reader, roles["position"])
    return (
        "rewarded" in roles
        or holds_lists(reader, roles.get("reward"))
        or holds_lists(reader, roles.get("doc"), of_ids=True)
    )
