"""What a page is made of. All text in a block is plain, and each format escapes it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = "plain"  # or answer, good, bad, unsure, aside, command


@dataclass(frozen=True)
class Bullets:
    title: str
    items: list[str]


@dataclass(frozen=True)
class Bar:
    share: float  # of the full length; negative runs left of the middle if `signed`
    signed: bool = False


Cell = str | Bar


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str]  # the headers of the leading columns, which hold words
    figures: list[str]  # those of the others, which are never cut
    rows: list[list[Cell]]
    caption: list[str] = field(default_factory=list)


Block = Text | Bullets | Table


def printable(text: str) -> str:
    """With control characters spelled out, so that data cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@dataclass(frozen=True)
class Digits:
    """One number of decimals for figures that are read together."""

    decimals: int

    @staticmethod
    def of(values: Iterable[float | None], errors: Iterable[float | None] = ()) -> "Digits":
        largest = max((abs(value) for value in values if value), default=1)
        decimals = max(0, 3 - math.floor(math.log10(largest)))
        finest = min((error for error in errors if error), default=largest)
        return Digits(min(max(decimals, -math.floor(math.log10(finest))), decimals + 3))

    def plain(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        if self.decimals > 12 or abs(value) >= 1e12:
            return f"{value:{sign}.3g}"
        return f"{value:{sign if value else ''}z.{self.decimals}f}"

    def signed(self, value: float | None) -> str:
        return self.plain(value, "+")

    def span(self, low: float | None, high: float | None, sign: str = "") -> str:
        return "-" if low is None else f"[{self.plain(low, sign)}, {self.plain(high, sign)}]"


def percent(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign if value else ''}z.1%}"
