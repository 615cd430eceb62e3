"""Options from a TOML file, so that a team states its columns and its gate once.

From weakest to strongest: the file's top level, its table for the command, the command line.
"""

import os
import tomllib
from typing import Any

from ranklens.click_models.given import parse_eta
from ranklens.errors import RanklensError
from ranklens.options import ALL, Delivery, Options
from ranklens.options.commands import specs_of

_CURVE_OPTIONS = {"eta", "propensities"}


def with_config(command: str, given: dict[str, Any]) -> dict[str, Any]:
    """The given options on top of the file's. `config` becomes the file that was used, if any."""
    path, table = (None, {}) if given.get("no_config") else _find(given.get("config"))
    if path is None:
        return given | {"config": None}
    folder = os.path.dirname(path)
    try:
        sections = {name: table.pop(name) for name in ALL if isinstance(table.get(name), dict)}
        own = {name: _checked(section, name, folder) for name, section in sections.items()}
        shared = _checked(table, None, folder)
    except RanklensError as error:
        raise RanklensError(f"{path}: {error}") from None
    shared = {name: shared[name] for name in specs_of(command) if name in shared}
    return _overridden(_overridden(shared, own.get(command, {})), given) | {"config": path}


def _load(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise RanklensError(f"{path} cannot be read as TOML: {error}") from None


def _find(named: str | None) -> tuple[str | None, dict[str, Any]]:
    paths = [named] if named else filter(os.path.isfile, ("ranklens.toml", "pyproject.toml"))
    for path in paths:
        document = _load(path)
        tools = document.pop("tool", None)
        table = tools.get("ranklens") if isinstance(tools, dict) else None
        if os.path.basename(path) != "pyproject.toml":
            return path, document | table if isinstance(table, dict) else document
        if isinstance(table, dict):
            return path, table
        if named:
            raise RanklensError(f"{path} has no [tool.ranklens] table.")
    return None, {}


def _checked(table: dict[str, Any], command: str | None, folder: str) -> dict[str, Any]:
    given = {key.replace("-", "_"): value for key, value in table.items()}
    if given.keys() & {"config", "no_config"}:
        raise RanklensError("a config file cannot choose the config file.")
    delivery = {name: given.pop(name) for name in Delivery.specs() if name in given}
    checked = vars(Options.of(given, command)) | vars(Delivery.of(delivery))
    if "eta" in given:
        parse_eta(given["eta"])
    specs = Options.specs() | Delivery.specs()
    return {
        name: _relative_to(folder, name, checked[name]) if specs[name].takes_path else checked[name]
        for name in given | delivery
    }


def _relative_to(folder: str, option: str, value: Any) -> Any:
    """Paths in the file start at its folder."""
    if isinstance(value, tuple):  # of an option that repeats; a TOML table's entries are pairs
        items = ["=".join(map(str, item)) if isinstance(item, tuple) else item for item in value]
        return tuple(_relative_to(folder, option, item) for item in items)
    if option == "propensities" and not str(value).strip("0123456789.,e- []"):
        return value
    if not isinstance(value, str):
        raise RanklensError(f"{option} takes a path, not {value!r}.")
    if option == "run" and not os.path.exists(os.path.join(folder, value)):
        name, equals, path = value.partition("=")
        if equals and "/" not in name:
            return f"{name}={_relative_to(folder, '', path)}"
    if "://" in value or value == "-":
        return value
    return os.path.join(folder, os.path.expanduser(value))


def _overridden(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Roles merge one by one. Any source of propensities replaces the others."""
    roles, stated = _roles(lower), _roles(upper)
    if _CURVE_OPTIONS & upper.keys() or stated.get("propensity", "").partition("=")[2]:
        lower = {name: value for name, value in lower.items() if name not in _CURVE_OPTIONS}
        roles.pop("propensity", None)
    kept = [column for role, column in roles.items() if role not in stated]
    return lower | upper | {"column": [*kept, *upper.get("column", ())]}


def _roles(options: dict[str, Any]) -> dict[str, str]:
    return {column.partition("=")[0].strip(): column for column in options.get("column", ())}
