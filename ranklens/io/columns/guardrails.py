"""Where a guardrail's reward comes from: a column of the log or of the events, or a label.

A bare name must fit exactly one of these. `log.NAME`, `events.NAME` and `label.NAME` say which.
"""

from collections.abc import Collection
from typing import NamedTuple

from ranklens.errors import RanklensError, listing, quote
from ranklens.io.columns.roles import Columns

_SOURCES = {"log": "a column of the log", "events": "a column of the events", "label": "a label"}


class Guardrail(NamedTuple):
    name: str  # as the user gave it
    source: str  # a key of _SOURCES
    target: str  # the column, or the label in lower case

    @property
    def key(self) -> str:
        """Its name among the columns of rows."""
        return f"guardrail:{self.name}"


def find_guardrail(
    name: str, log: Columns, events: Columns | None, priced: Collection[str]
) -> Guardrail:
    """An unpriced label of events is taken on trust, until the events have been read."""
    files = {"log": log} | ({"events": events} if events else {})
    source, _, rest = name.partition(".")
    if source in _SOURCES and rest and not any(file.has(name) for file in files.values()):
        label, found = rest.lower(), [source]
    else:
        rest, label = name, name.lower()
        if label not in priced and not any(file.has(name) for file in files.values()):
            for file in files.values():
                file.look_further()
        found = [source for source, file in files.items() if file.has(name)]
        if label in priced or (events and not found):
            found.append("label")
    if len(found) > 1:
        raise ambiguous(name, found)
    if found == ["label"] and (events or label in priced):
        return Guardrail(name, "label", label)
    if found and found[0] in files:
        return Guardrail(name, found[0], rest)
    raise unknown(name, log.names, priced)


def ambiguous(name: str, sources: list[str]) -> RanklensError:
    return RanklensError(
        f"--guardrail {quote(name)} could be {' or '.join(_SOURCES[s] for s in sources)}. "
        f"Write {' or '.join(quote(f'{source}.{name}') for source in sources)}."
    )


def unknown(name: str, columns: Collection[str], labels: Collection[str]) -> RanklensError:
    known = f"\nThe labels: {listing(sorted(labels))}" if labels else ""
    return RanklensError(
        f"--guardrail {quote(name)} is neither a column nor a label, of an event or in --rewards."
        f"\nThe columns: {listing(columns)}{known}"
    )
