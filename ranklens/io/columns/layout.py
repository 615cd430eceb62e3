"""How one log file is laid out: its roles' columns, and whether a row is a whole list."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ranklens.errors import RanklensError
from ranklens.io.columns.conditions import Condition
from ranklens.io.columns.lists import holds_lists
from ranklens.io.columns.roles import Columns, expected_names, parse_mapping
from ranklens.io.formats.base import Reader
from ranklens.options import Options


@dataclass(frozen=True)
class Needs:
    """What a job wants from the log, beyond impressions, positions and rewards."""

    roles: Mapping[str, str] = field(default_factory=dict)  # each with the option that needs it
    lenient_roles: Mapping[str, str] = field(default_factory=dict)  # the same, but may be empty
    optional: tuple[str, ...] = ()  # roles that are read if they are there
    values: tuple[tuple[str, str], ...] = ()  # (score, rank or probability; column)
    labels: tuple[str, ...] = ()  # columns that hold one value per impression, or "day"
    single_rows: bool = False  # a row may be an impression, and positions are optional
    fingerprints: bool = False


@dataclass(frozen=True)
class Layout:
    impression: tuple[str, ...]  # none: each row is an impression
    roles: dict[str, str]
    values: dict[tuple[str, str], str]
    labels: dict[str, str]
    conditions: tuple[str, ...]  # the column of each
    id_conditions: tuple[bool, ...]
    time_conditions: tuple[bool, ...]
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
        read += [] if options.events else ["rewarded" if rewarded else "reward"]
        roles = {role: name for role in read if (name := columns.one(role))}
        roles |= {role: name for role in needs.optional if (name := _quietly(columns, role))}
        impression = columns.role("impression")
        lists = self._has_lists(reader, roles)

        lacking = [] if impression or lists or needs.single_rows else ["impression"]
        lacking += [] if "position" in roles or lists or needs.single_rows else ["position"]
        lacking += [] if "reward" in roles or rewarded or options.events else ["reward"]
        if lacking:
            raise columns.missing(lacking)
        if options.events and not impression:
            raise columns.missing(["impression"], ", which --events needs")
        for role, needed_by in required.items():
            if role not in roles:
                raise columns.missing([role], f", which {needed_by} needs")

        values = {(kind, name): columns.named(name, f"--{kind}") for kind, name in needs.values}
        tested = tuple(columns.named(c.column, "--where") for c in self.conditions)
        ids = {*impression, *(_quietly(columns, role) for role in ("query", "doc", "user"))}
        time = _quietly(columns, "time")
        zero_based = frozenset(
            columns.named(name, "--zero-based")
            for name in options.zero_based
            if columns.has(name) or not options.run
        )
        return Layout(
            impression,
            roles,
            values,
            {
                n: columns.named(n, "--by" if n in options.by else "a key column of --propensities")
                for n in needs.labels
                if not (n == "day" and by_day)
            },
            tested,
            tuple(column in ids for column in tested),
            tuple(
                c.moment is not None or n == time
                for c, n in zip(self.conditions, tested, strict=True)
            ),
            zero_based,
            _quietly(columns, "doc"),
            lists,
        )

    @staticmethod
    def _has_lists(reader: Reader, roles: dict[str, str]) -> bool:
        if "rewarded" in roles:
            return True
        for role in ("position", "reward"):
            if role in roles:
                return holds_lists(reader, roles[role]) or (
                    role == "reward" and holds_lists(reader, roles.get("doc"), of_ids=True)
                )
        return holds_lists(reader, roles.get("doc"), of_ids=True)


def _quietly(columns: Columns, role: str) -> str | None:
    """The column of a role that the job can do without, so that two likely names do no harm."""
    try:
        return columns.one(role)
    except RanklensError:
        if columns.mapping.get(role):
            raise
        return None
