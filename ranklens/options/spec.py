"""How an option is declared and checked, once for the command line, config and library."""

import difflib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from ranklens.errors import RanklensError, quote

ALL = ("estimate", "diagnose", "compare", "propensity", "backtest", "judgments")  # read a log
ESTIMATING = ("estimate", "diagnose", "compare")
RANKERS, BIAS, METHOD, GATE = "Candidates", "Position bias", "Estimation", "The gate"
LOG, TRAFFIC, OUTPUT, RUNNING = "Reading the log", "Choosing traffic", "Output", "Running"


@dataclass(frozen=True)
class Spec:
    """How an option is spelled, checked and explained."""

    kind: type  # `object` is text on the command line, and passes unchecked from elsewhere
    metavar: str
    help: str
    group: str
    commands: tuple[str, ...] = ALL
    choices: tuple[str, ...] = ()
    between: tuple[float, float] | None = None
    repeats: bool = False
    short: str | None = None
    annotation: str = ""  # its type in the library's signatures, where `kind` does not tell it

    @property
    def takes_path(self) -> bool:
        return any(word in self.metavar for word in ("FILE", "PATH", "FOLDER"))


def option(kind: type, metavar: str, help: str, group: str, default: Any = None, **how: Any) -> Any:
    """A field of a `Declared` class. `how` holds the other fields of its `Spec`."""
    spec = Spec(kind, metavar, help, group, **how)
    if spec.repeats or kind is bool:
        default = () if spec.repeats else False
    return field(default=default, metadata={"spec": spec})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _converted(kind: type, value: Any) -> Any:
    """Python and TOML may give a number, a list or a dict where the command line gives text."""
    if kind is str and isinstance(value, Mapping | list | tuple):
        return ",".join(map(str, _items(kind, value)))
    fits = {str: Real, float: Real, int: Integral}.get(kind, ())
    return kind(value) if isinstance(value, fits) and not isinstance(value, bool) else value


def _checked(name: str, spec: Spec, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if spec.kind is object:
        return value
    value = _converted(spec.kind, value)
    if type(value) is not spec.kind:
        wanted = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
        raise RanklensError(f"{flag(name)} takes {wanted[spec.kind]}, not {quote(value)}.")
    if spec.choices:
        value = str(value).lower()
        if value not in spec.choices:
            choices = ", ".join(spec.choices)
            raise RanklensError(f"{flag(name)} takes one of {choices}, not {quote(value)}.")
    if spec.between:
        low, high = spec.between
        if not (low <= value <= high and math.isfinite(value)):
            limit = f"from {low:,} to {high:,}" if high < math.inf else f"of {low:,} or more"
            raise RanklensError(f"{flag(name)} takes a number {limit}, not {value}.")
    return value


def _items(kind: type, value: Any) -> list[Any]:
    """The values of an option that repeats. A dict's entries become pairs, or NAME=VALUE."""
    if not isinstance(value, Mapping):
        return list(value) if isinstance(value, list | tuple) else [value]
    if kind is object:
        return list(value.items())
    return [f"{key}={'' if item is None or item is False else item}" for key, item in value.items()]


@dataclass(frozen=True)
class Declared:
    """A set of options whose values are checked against their `Spec`."""

    @classmethod
    def specs(cls, command: str | None = None) -> dict[str, Spec]:
        specs = {item.name: item.metadata["spec"] for item in fields(cls)}
        return {name: s for name, s in specs.items() if command is None or command in s.commands}

    @classmethod
    def of(cls, given: Mapping[str, Any], command: str | None = None) -> Self:
        """The options as given by name, checked. None stands for an option that was not given."""
        specs = cls.specs(command)
        values = {}
        for name, value in given.items():
            if name not in specs:
                close = difflib.get_close_matches(name, specs, n=1)
                hint = f" Did you mean {close[0]}?" if close else ""
                raise RanklensError(f"Unknown option {quote(name)}.{hint}")
            spec = specs[name]
            if value is not None and spec.repeats:
                values[name] = tuple(_checked(name, spec, v) for v in _items(spec.kind, value))
            elif value is not None:
                values[name] = _checked(name, spec, value)
        return cls(**values)
