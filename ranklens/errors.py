"""The error that users see, and how their text is quoted in it."""

import re
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

ERROR_EXIT = 2
FLAG_LIKE = re.compile(r"(^|[\s(])-[-a-z]")
_URL_LOGIN = re.compile(r"(\b[a-z][a-z0-9+]*://)[^\s/:@]*:\S*@")
_URL_QUERY = re.compile(r"(\b(?:s3|gs|gcs)://[^\n'\"]*?)\?[A-Za-z][\w-]*=[^\s'\"]*")


class RanklensError(ValueError):
    """Bad input or options. The message names the cause and what fixes it."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


def redact(text: str) -> str:
    """Drop the parts of any URL that can hold credentials."""
    return _URL_QUERY.sub(r"\1", _URL_LOGIN.sub(r"\1", text))


def quote(value: object) -> str:
    """A value from the user's data, short enough for a message."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[object], most: int = 60) -> str:
    """Names from the user's data. One that could be taken for an option is quoted."""
    shown = [quote(name) if FLAG_LIKE.search(name) else name[:60] for name in map(str, names)]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def import_extra(module: str, extra: str, option: str) -> ModuleType:
    """A library that only `option` needs, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RanklensError(
            f"{option} needs the extra ranklens[{extra}]. "
            f'In a clone of ranklens, run: pip install ".[{extra}]"'
        ) from error
