"""What a page is made of. All text in a block is plain, and each format escapes it."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
TONES = {"better": "good", "no_worse": "good", "worse": "bad", "inconclusive": "unsure"}


class Text(NamedTuple):
    text: str
    tone: str = "plain"  # or answer, advice, warning, aside, command; or a verdict's, in `TONES`


class Bullets(NamedTuple):
    title: str
    items: list[str]


class Bar(NamedTuple):
    share: float  # of the full length; negative runs left of the middle if `signed`
    signed: bool = False


Cell = str | Bar | Text  # a `Text` is a verdict, in its tone


class Table(NamedTuple):
    title: str
    labels: list[str]  # the headers of the leading columns, which hold words
    figures: list[str]  # those of the others, which are never cut
    rows: list[list[Cell]]
    caption: Sequence[str] = ()

    @staticmethod
    def of(
        title: str, labels: int, rows: list[dict[str, Cell]], caption: Sequence[str] = ()
    ) -> "Table":
        """From rows that map each header to its cell. The first `labels` columns hold words."""
        headers, cells = list(rows[0]), [list(row.values()) for row in rows]
        return Table(title, headers[:labels], headers[labels:], cells, caption)


class Span(NamedTuple):
    """A lift and its bounds."""

    label: str
    lift: float
    low: float
    high: float
    verdict: Text
    margin: float | None = None  # as a share of the baseline


class Spans(NamedTuple):
    rows: list[Span]
    caption: str


class Series(NamedTuple):
    name: str
    x: Sequence[Any]  # numbers, dates or labels
    y: Sequence[float | None]
    band: tuple[Sequence[float | None], Sequence[float | None]] | None = None


class Lines(NamedTuple):
    series: list[Series]
    x_label: str
    y_label: str
    percent: bool = False
    caption: str = ""
    crosses: Sequence[tuple[Any, float | None]] = ()  # points to single out


Chart = Spans | Lines
Block = Text | Bullets | Table


class Section(NamedTuple):
    """Only the report has room for the title and the chart."""

    title: str
    blocks: list[Block]
    chart: Chart | None = None


class Page(NamedTuple):
    title: str
    opening: list[Block]  # the answer, with all that changes its meaning
    sections: list[Section]

    @property
    def details(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]


def printable(text: str) -> str:
    """With control characters spelled out, so that data cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class Digits(NamedTuple):
    """One number of decimals for figures that are read together."""

    decimals: int

    @staticmethod
    def of(values: Iterable[float | None], errors: Iterable[float | None] = ()) -> "Digits":
        """Four digits of the largest value, and up to three more to show the smallest error."""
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


def verdict_cell(verdict: str | None, remark: str = "") -> Text:
    words = (verdict or "").replace("_", " ")
    return Text(f"{words} ({remark})" if remark else words, TONES.get(verdict or "", "plain"))
