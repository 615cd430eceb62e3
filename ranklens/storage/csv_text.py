"""CSV that is safe to open in a spreadsheet.

Labels come from users' logs, and a spreadsheet runs a cell that starts with `=`, `+`, `-` or `@`
as a formula. Such a cell gets a leading apostrophe, and control characters are spelled out.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]|'['=+\-@]")
_NUMBERS = re.compile(r"(-?\d+(\.\d+)?(e[-+]\d+)?( |$))+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def safe_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    value = _CONTROL.sub(lambda match: repr(match[0])[1:-1], value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBERS.fullmatch(value) else value


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(safe_cell, rows[0]))
    writer.writerows(map(safe_cell, row.values()) for row in rows)
    return text.getvalue()
