"""How an option is declared and checked, once for the command line, config and library."""

import difflib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from ranklens.errors import RanklensError, quote

ALL = ("estimate", "diagnose", "compare", "propensity")
ESTIMATING = ("estimate", "diagnose", "compare")
RANKERS, BIAS, METHOD, GATE = "Candidates", "Position bias", "Estimation", "The gate"
LOG, TRAFFIC, OUTPUT, RUNNING = "Reading the log", "Choosing traffic", "Output", "Running"


@dataclass(frozen=True)
class Spec:
    """How an option is spelled, checked and explained."""

    kind: type
    metavar: str
    help: str
    group: str
    commands: tuple[str, ...] = ALL
    choices: tuple[str, ...] = ()
    between: tuple[float, float] | None = None
    repeats: bool = False
    short: str | None = None


def option(kind: type, metavar: str, help: str, group: str, default: Any = None, **how: Any) -> Any:
    spec = Spec(kind, metavar, help, group, **how)
    default = () if spec.repeats else False if kind is bool else default
    return field(default=default, metadata={"spec": spec})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _checked(name: str, spec: Spec, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    number = isinstance(value, Real) and not isinstance(value, bool)
    if spec.kind is object:
        return value
    if spec.kind is str and isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if spec.kind is str and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    elif number and (
        spec.kind in (str, float) or (spec.kind is int and isinstance(value, Integral))
    ):
        value = spec.kind(value)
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


def _items(spec: Spec, value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
        return pairs if spec.kind is object else [f"{key}={item or ''}" for key, item in pairs]
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Declared:
    """A set of options whose values are checked against their `Spec`."""

    @classmethod
    def specs(cls, command: str | None = None) -> dict[str, Spec]:
        specs = {item.name: item.metadata["spec"] for item in fields(cls)}
        return {name: s for name, s in specs.items() if command is None or command in s.commands}

    @classmethod
    def of(cls, given: Mapping[str, Any], command: str | None = None) -> Self:
        specs = cls.specs(command)
        values = {}
        for name, value in given.items():
            if name not in specs:
                close = difflib.get_close_matches(name, specs, n=1)
                hint = f" Did you mean {close[0]}?" if close else ""
                raise RanklensError(f"Unknown option {quote(name)}.{hint}")
            spec = specs[name]
            if value is not None and spec.repeats:
                values[name] = tuple(_checked(name, spec, item) for item in _items(spec, value))
            elif value is not None:
                values[name] = _checked(name, spec, value)
        return cls(**values)
