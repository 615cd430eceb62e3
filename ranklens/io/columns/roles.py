"""Which column plays which role.

The rest of ranklens speaks of roles (impression, position, reward and so on), never of a file's own
column names. `ROLES` declares each role once, and `Columns` finds them in a file: by what `-c`
says, else by their usual names.
"""

import difflib
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ranklens.errors import RanklensError, listing, quote
from ranklens.io.formats.base import Reader, fold

LOG, RUN, EVENTS = "", "run.", "events."
"""The kinds of file, as `-c` writes them before a role."""


@dataclass(frozen=True)
class Role:
    """What a column can be for."""

    kind: Literal["id", "label", "time", "position", "reward", "number", "propensity", "choice"]
    usual_names: tuple[str, ...] = ()  # the first wins over the others
    scopes: tuple[str, ...] = (LOG,)  # the files in which `-c` can name it
    per_row: bool = False  # it describes a document, not a whole impression
    # A folder such as score=0.8 or user_id=5 more likely names an experiment than a column.
    in_folders: bool = False

    @property
    def read_as(self) -> Literal["whole", "number", "text"]:
        """What a format without types should parse it as."""
        if self.kind in ("id", "label", "time"):
            return "text"
        return "whole" if self.kind in ("position", "reward") else "number"


_EVERYWHERE = (LOG, RUN, EVENTS)
_COUNT_NAMES = (
    *("impressions", "impression_count", "n_impressions", "num_impressions"),
    *("shows", "views", "count", "n"),
)
ROLES = {
    "impression": Role(
        "id", ("impression_id", "request_id", "search_id"), _EVERYWHERE, in_folders=True
    ),
    "query": Role("id", ("query_id", "qid", "query"), (LOG, RUN), in_folders=True),
    "doc": Role("id", ("doc_id", "item_id", "product_id"), _EVERYWHERE, per_row=True),
    "position": Role("position", ("position", "pos", "rank"), per_row=True, in_folders=True),
    "reward": Role(
        "reward", ("click", "clicked", "reward"), (LOG, EVENTS), per_row=True, in_folders=True
    ),
    "user": Role("id", ("user_id",)),
    "event": Role("label", ("event", "action_name", "event_type"), (EVENTS,), in_folders=True),
    "time": Role("time", ("timestamp",), (LOG, EVENTS)),
    "page": Role("position"),
    "rewarded": Role("id"),
    "record": Role("label", ("action_name", "event", "event_type", "record_type")),
    "count": Role("number", _COUNT_NAMES),
    "propensity": Role("propensity", per_row=True),
    "logging_probability": Role("propensity", per_row=True),
    # In a log, these are named by an option of their own, and several columns may play each.
    "score": Role("number", ("score",), (RUN,), per_row=True),
    "rank": Role("position", ("rank", "position", "pos"), (RUN,), per_row=True),
    "probability": Role("choice", scopes=(), per_row=True),
    "number": Role("number", scopes=(), per_row=True),
}
ROLE_NAMES = {
    scope: {name: role.usual_names for name, role in ROLES.items() if scope in role.scopes}
    for scope in _EVERYWHERE
}
PAIR_ROLES = ("query", "doc")
_JOINING = ("impression", "query", "doc")


def parse_mapping(given: Iterable[str]) -> dict[str, str]:
    """The values of `-c`, as role to name. An empty name turns the role off."""
    known = [scope + role for scope, roles in ROLE_NAMES.items() for role in roles]
    mapping: dict[str, str] = {}
    for item in given:
        role, equals, name = item.partition("=")
        role = role.strip().lower()
        role = "events.event" if role == "event" else role
        if not equals or role not in known:
            raise RanklensError(f"-c {quote(item)} is not ROLE=NAME. The roles: {listing(known)}.")
        if mapping.setdefault(role, name.strip()) != name.strip():
            raise RanklensError(
                f"The role {role} is given twice, as {quote(mapping[role])} and as "
                f"{quote(name.strip())}. Keep one of them."
            )
    return mapping


def expected_names(
    mapping: dict[str, str], scope: str, others: Iterable[str] = ()
) -> frozenset[str]:
    """The names that a header line of such a file is likely to hold."""
    mapped = [part for name in mapping.values() for part in name.split(",")]
    usual = [n for role, names in ROLE_NAMES[scope].items() if role != "count" for n in names]
    return frozenset(fold(name) for name in (*mapped, *usual, *others) if name)


def watched_names(mapping: dict[str, str], scope: str, *roles: str) -> tuple[str, ...]:
    """The usual names of those roles that `-c` leaves open."""
    return tuple(
        n for role in roles if scope + role not in mapping for n in ROLES[role].usual_names
    )


def _like(name: str, columns: list[str]) -> list[str]:
    """By exact name, else folded, else by the last part of a nested name."""
    if name in columns:
        return [name]
    folded = fold(name)
    return [column for column in columns if fold(column) == folded] or [
        column for column in columns if fold(column.rpartition(".")[2]) == folded
    ]


@dataclass
class Columns:
    """One file's columns, looked up by name or by role."""

    reader: Reader
    mapping: dict[str, str]
    scope: str = ""
    candidates: Collection[str] = ()
    elsewhere: Sequence[str] = ()  # fields of other parts, which are null in this one if absent

    def __post_init__(self) -> None:
        self._list_names()

    def look_further(self) -> None:
        self.reader.look_further()
        self._list_names()

    def _list_names(self) -> None:
        self.names = list(dict.fromkeys([*self.reader.columns, *self.reader.source.partition]))
        self._absent = [name for name in self.elsewhere if name not in self.names]

    def _matching(self, name: str) -> list[str]:
        return _like(name, self.names) or _like(name, self._absent)

    def has(self, name: str) -> bool:
        return bool(self._matching(name))

    def named(self, name: str, asked_by: str) -> str:
        found = self._matching(name)
        if len(found) > 1:
            raise self._error(f"has several columns like {quote(name)}: {listing(found)}.", "")
        if not found:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f"Did you mean {quote(close[0])}?" if close else ""
            raise self._error(f"has no column {quote(name)}, which {asked_by} names.", hint)
        return found[0]

    def role(self, role: str) -> tuple[str, ...]:
        """The role's columns: none, one, or several for a compound id."""
        option = self.scope + role
        if option in self.mapping:
            return tuple(self.named(name, f"-c {option}") for name in self._parts(option))
        # Runs and events usually spell their ids as the log does.
        shared = self._parts(role) if self.scope and role in (*_JOINING, "time") else []
        if shared and all(map(self.has, shared)):
            return tuple(self.named(name, f"-c {role}") for name in shared)
        return self._by_usual_name(role)

    def one(self, role: str) -> str | None:
        return next(iter(self.role(role)), None)

    def if_clear(self, role: str) -> str | None:
        """The column of a role that the job can do without, so that two likely names do no harm."""
        try:
            return self.one(role)
        except RanklensError:
            if self.mapping.get(self.scope + role):
                raise
            return None

    def _parts(self, option: str) -> list[str]:
        name = self.mapping.get(option, "")
        compound = option.endswith("impression") and name not in self.names
        return [part.strip() for part in (name.split(",") if compound else [name]) if part]

    def _by_usual_name(self, role: str) -> tuple[str, ...]:
        taken = {
            fold(name)
            for option, name in self.mapping.items()
            if option.removeprefix(self.scope) in ROLE_NAMES[self.scope]
            and (option.startswith(self.scope) or option in _JOINING)
        }
        places: list[Collection[str]] = [self.reader.columns]
        if ROLES[role].in_folders:
            places.append(self.names)
        if role not in ("impression", "position"):  # no log leaves these empty throughout
            places.append(self._absent)
        for names in places:
            if found := self._among(role, {name for name in names if fold(name) not in taken}):
                return found
        return ()

    def _among(self, role: str, eligible: set[str]) -> tuple[str, ...]:
        usual = [[c for c in self._matching(n) if c in eligible] for n in ROLES[role].usual_names]
        first, *others = usual or [[]]
        candidates = {fold(name) for name in self.candidates}
        found = first or [column for columns in others for column in columns]
        if not first and (len(found) > 1 or "rank" in candidates):
            found = [column for column in found if fold(column) not in candidates]
        if len(found) > 1:
            raise self._error(
                f"has more than one column that could be the {role}: {listing(found)}.",
                f"Choose with -c {shlex.quote(f'{self.scope}{role}={found[0]}')}.",
            )
        return tuple(found)

    def missing(self, roles: list[str], reason: str = "") -> RanklensError:
        # "impressions" is close to "impression_id", but is a count.
        counts = set(map(fold, _COUNT_NAMES))
        by_folded = {fold(name): name for name in self.names if fold(name) not in counts}
        options = []
        for role in roles:
            usual = [fold(name) for name in ROLES[role].usual_names]
            close = [n for u in usual for n in difflib.get_close_matches(u, by_folded, 1, 0.78)]
            guess = by_folded[close[0]] if close else "NAME"
            options.append("-c " + shlex.quote(f"{self.scope}{role}={guess}"))
        advice = f"Name {'them' if len(roles) > 1 else 'it'} with {' '.join(options)}."
        headless = any(name.replace(".", "").isdigit() for name in self.names)
        if self.reader.separator and headless and self.scope != EVENTS:
            option = "--run-names" if self.scope == RUN else "--names"
            advice += f" If the file has no header, give one with {option} a,b,c."
        elif self.reader.separator and "position" in roles:
            advice += " If each row holds a whole list, write lists as [1, 2] or as 1 2."
        return self._error(f"has no {' or '.join(roles)} column{reason}.", advice)

    def _error(self, problem: str, advice: str) -> RanklensError:
        return RanklensError(
            f"{self.reader.source.name} {problem} {advice}".strip()
            + f"\nIts columns: {listing(self.names)}"
        )
