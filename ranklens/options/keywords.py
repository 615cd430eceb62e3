"""Messages are written once, with flags. This respells them for someone who writes Python."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ranklens.errors import FLAG_LIKE
from ranklens.options.spec import Spec, flag

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NUMBER = r"\d+(?:\.\d+)?"
_WORD = r"\S*[^\s.,;:)]"


def with_keywords(text: str, specs: Mapping[str, Spec], arguments: Any = ()) -> str:
    """`--page-size 10` becomes `page_size=10`, and a flag with no value its keyword in backticks.

    What is in quotes or backticks stays as it is, and so does any text among the `arguments`.
    """
    names = {flag(name): name for name in specs}
    names |= {spec.short: name for name, spec in specs.items() if spec.short}
    own = {re.escape(t) for t in _texts(arguments) if FLAG_LIKE.search(t) and t not in names}
    kept = "|".join([*sorted(own, key=len, reverse=True), _QUOTED, "`[^`]*`"])
    flags = rf"(?<![^\s(])(?P<flag>{'|'.join(names)})(?![\w-]|\.\w)"

    def respelled(match: re.Match[str]) -> str:
        if not match["flag"]:
            return match[0]
        name, value = names[match["flag"]], match["next"]
        spec = specs[name]
        if value and spec.kind is not bool:
            if re.fullmatch(f"{_QUOTED}|{_NUMBER}|[A-Z]+", value):
                return f"{name}={value}"
            # A plain word is the sentence going on, except in "add --zero-based rank."
            advised = text[: match.start()].endswith("dd ") and text.startswith(".", match.end())
            if advised or value in spec.choices or not value.isalpha():
                return f"{name}={value!r}"
        keyword = f"{name}=True" if spec.kind is bool else f"`{name}`"
        return f"{keyword} {value}" if value else keyword

    return re.sub(rf"{kept}|{flags}(?: (?![-(`])(?P<next>{_QUOTED}|{_WORD}))?", respelled, text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fsdecode(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(item)
