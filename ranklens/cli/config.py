"""Options from a TOML file, under those of the command line."""

import os
import tomllib
from typing import Any

from ranklens.errors import RanklensError
from ranklens.options import ALL, Declared, Delivery, Options

_PATHS = ("events", "propensities", "run", "save", "output", "html", "temp_dir")


def _load(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise RanklensError(f"{path} cannot be read as TOML: {error}") from None


def _find(named: str | None) -> tuple[str | None, dict[str, Any]]:
    for path in [named] if named else filter(os.path.isfile, ("ranklens.toml", "pyproject.toml")):
        document = _load(path)
        tools = document.get("tool")
        if isinstance(tools, dict) and isinstance(tools.get("ranklens"), dict):
            others = {} if os.path.basename(path) == "pyproject.toml" else document
            return path, {key: others[key] for key in others if key != "tool"} | tools["ranklens"]
        if os.path.basename(path) != "pyproject.toml":
            return path, document
        if named:
            raise RanklensError(f"{path} has no [tool.ranklens] table.")
    return None, {}


def _checked(table: dict[str, Any], command: str | None) -> dict[str, Any]:
    given = {key.replace("-", "_"): value for key, value in table.items()}
    delivery = {key: given.pop(key) for key in Delivery.specs() if key in given}
    parsed: list[tuple[Declared, dict[str, Any]]] = [
        (Options.of(given, command), given),
        (Delivery.of(delivery), delivery),
    ]
    return {key: getattr(declared, key) for declared, keys in parsed for key in keys}


def _relative_to(folder: str, key: str, value: Any) -> Any:
    """Paths in the file start at its folder."""
    if isinstance(value, tuple):
        return tuple(
            _relative_to(folder, key, "=".join(map(str, v)) if isinstance(v, tuple) else v)
            for v in value
        )
    if not isinstance(value, str):
        raise RanklensError(f"{key} takes a path, not {value!r}.")
    name, equals, path = value.partition("=")
    if (
        key == "run"
        and equals
        and "/" not in name
        and not os.path.exists(os.path.join(folder, value))
    ):
        return f"{name}={_relative_to(folder, '', path)}"
    is_list = key == "propensities" and not value.strip("0123456789.,e- ")
    return (
        value
        if is_list or "://" in value or value == "-"
        else os.path.join(folder, os.path.expanduser(value))
    )


def with_config(
    command: str, given: dict[str, Any], named: str | None
) -> tuple[str | None, dict[str, Any]]:
    """The file that was used, and its options for the command with the given ones on top."""
    path, table = _find(named)
    if path is None:
        return None, given
    try:
        sections = {name: table.pop(name) for name in ALL if isinstance(table.get(name), dict)}
        own = {name: _checked(section, name) for name, section in sections.items()}
        known = Options.specs(command) | Delivery.specs(command)
        layers = [
            {key: value for key, value in _checked(table, None).items() if key in known},
            own.get(command, {}),
        ]
        for layer in layers:
            layer |= {
                k: _relative_to(os.path.dirname(path), k, layer[k]) for k in _PATHS if k in layer
            }
    except RanklensError as error:
        raise RanklensError(f"{path}: {error}") from None
    merged: dict[str, Any] = {}
    for layer in (*layers, given):
        merged = _overridden(merged, layer)
    return path, merged


def _overridden(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Roles merge one by one. Any source of propensities replaces the others."""
    columns = list(lower.get("column", ()))
    if {"eta", "propensities"} & upper.keys() or any(
        c.startswith("propensity=") and c != "propensity=" for c in upper.get("column", ())
    ):
        lower = {key: value for key, value in lower.items() if key not in ("eta", "propensities")}
        columns = [column for column in columns if not column.startswith("propensity=")]
    return lower | upper | {"column": [*columns, *upper.get("column", ())]}
