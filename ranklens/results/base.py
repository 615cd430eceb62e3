"""What every command's result has, and how it becomes a table."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

SegmentLabels = dict[str, str | None]


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class Hold(NamedTuple):
    """A warning that could turn a loss into a pass."""

    code: str
    message: str
    ranker: str | None  # the only candidate that it concerns, if not all


@dataclass(frozen=True)
class LogSize:
    files: int
    rows: int
    impressions: int
    rewarded_rows: int


def segment_text(segment: SegmentLabels | None) -> str:
    return ", ".join(f"{name}={label or ''}" for name, label in (segment or {}).items())


class Tabular:
    answer: str

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        raise NotImplementedError

    def rows(self) -> list[dict[str, Any]]:
        """What `--format csv` prints."""
        raise NotImplementedError

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows())

    def _repr_html_(self) -> str:
        rows = self.rows()
        names = [
            name
            for name in rows[0]
            if name != "explanation" and any(row[name] not in (None, "") for row in rows)
        ]
        lines = ["<tr>" + "".join(f"<th>{name}</th>" for name in names) + "</tr>"]
        for row in rows:
            cells = (
                f"{v:.4g}" if isinstance(v, float) else "" if v is None else str(v)
                for v in map(row.get, names)
            )
            lines.append(
                "<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in cells) + "</tr>"
            )
        texts = [self.answer, *(f"Warning: {w.message}" for w in getattr(self, "warnings", ()))]
        answer, *warnings = (f"<p>{html.escape(text)}</p>" for text in texts)
        # The classes keep a notebook from reading $x$ in a label as mathematics.
        content = "".join([answer, "<table>", *lines, "</table>", *warnings])
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
