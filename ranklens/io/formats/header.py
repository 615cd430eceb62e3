"""Find the separator and the header of delimited text.

Exports put titles above the header and use several separators. The names that ranklens expects
tell which line and separator are meant; `csv.Sniffer` picks the comma in `id;score,new;click`.
"""

import csv
import re
from dataclasses import dataclass

from ranklens.errors import RanklensError
from ranklens.io.formats.base import Dialect, fold

SEPARATORS = (",", "\t", ";", "|", "\x01", " ")
NUMBER = r"[-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"
TREC_RUN = ("query_id", "iteration", "doc_id", "rank", "score", "tag")
TREC_QRELS = ("query_id", "iteration", "doc_id", "rating")
_TREC_START = rf"\s*\S+\s+(?:[Qq]0|{NUMBER})\s+\S+\s+{NUMBER}"
_RUN_LINE = re.compile(rf"{_TREC_START}\s+{NUMBER}\s+\S")
_QRELS_LINE = re.compile(rf"{_TREC_START}\s*(#|$)")
_LINES_SEARCHED = 30


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str  # a space stands for any run of white space
    size: int  # the bytes before the first row
    is_trec: bool = False
    escapes_quotes: bool = False  # the first rows have a backslash before a quote inside a field


def fields_of(line: str, separator: str) -> list[str]:
    try:
        line = " ".join(line.split()) if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a field too long to be a name
        return line.split(separator)


def find_header(name: str, head: bytes, dialect: Dialect) -> Header:
    """Take the line and separator that give most of the expected names; titles give none."""
    lines, end = [], 0
    for raw in head[: 1 << 26].splitlines(keepends=True):
        text = raw.decode(errors="surrogateescape").rstrip("\r\n")
        if text.strip(' \t,;|"'):
            lines.append((text, end, end + len(raw)))
        end += len(raw)
        if len(lines) == _LINES_SEARCHED:
            break
    if dialect.names:
        return _given_header(name, lines, dialect.names)
    if dialect.trec or dialect.qrels:
        first = re.search(rb"(?m)^[ \t]*[^#\s].*", head)
        line = first[0].decode(errors="replace") if first else ""
        if dialect.trec and _RUN_LINE.match(line):
            return Header(TREC_RUN, " ", 0, is_trec=True)
        if dialect.qrels and _QRELS_LINE.match(line):
            return Header(TREC_QRELS, " ", 0, is_trec=True)

    def merit(number: int, separator: str) -> tuple[int, bool, int]:
        fields = fields_of(lines[number][0], separator)
        known = len({fold(field.strip()) for field in fields} & dialect.expected)
        below = lines[number + 1 : number + 2]
        fits = len(fields) > 1 and all(
            len(fields_of(b[0], separator)) == len(fields) for b in below
        )
        return known if separator != " " or fits else 0, fits and separator != " ", -number

    # The usual file needs no search, which matters when there are thousands of them.
    best = max(((0, separator) for separator in SEPARATORS), key=lambda choice: merit(*choice))
    if merit(*best) < (3, True, 0):
        choices = [(number, s) for number in range(len(lines)) for s in SEPARATORS]
        best = max(choices, key=lambda choice: merit(*choice))
    text, _, size = lines[best[0]]
    names = tuple(field.strip() for field in fields_of(text, best[1]))
    "".join(names).encode(errors="surrogateescape").decode()  # refuses another encoding
    widths = {len(fields_of(line, best[1])) for line, _, _ in lines[best[0] + 1 :]}
    if widths == {len(names) + 1} and all(
        line.endswith(best[1]) for line, _, _ in lines[best[0] + 1 :]
    ):
        names += ("",)  # every row, but not the header, ends in a separator
    return Header(names, best[1], size)


def _given_header(name: str, lines: list[tuple[str, int, int]], names: tuple[str, ...]) -> Header:
    text, start, end = lines[0]
    # Lists written as text hold commas, so the rarer separators go first.
    for separator in ("\x01", "\t", ";", "|", ",", " "):
        fields = fields_of(text, separator)
        if len(fields) == len(names):
            has_header = [fold(field) for field in fields] == [fold(given) for given in names]
            return Header(names, separator, end if has_header else start)
    raise RanklensError(
        f"{name}: {len(names)} column names were given, but no separator splits the first line "
        "into that many."
    )
