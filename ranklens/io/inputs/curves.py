"""Propensities by position: the `Curve` that every click model takes, and how users give one.

`--propensities` is a list of numbers, a file of the user's own, or the file that `ranklens
propensity` writes. The library also takes an array, or that command's result.
"""

import math
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, listing, quote
from ranklens.io.columns import values
from ranklens.io.columns.cells import UNSHOWN, Cells
from ranklens.io.columns.roles import Columns
from ranklens.io.formats.base import Dialect, Reader, Wanted, fold
from ranklens.io.formats.opening import decoding
from ranklens.io.formats.sources import find_sources
from ranklens.io.inputs.shards import first_reader
from ranklens.storage.locations import Location

VALUE_COLUMN = {"pbm": "propensity", "cascade": "continuation"}
BASES = ("randomised", "observed", "stated")
_NUMBER_NOTES = ("tail_eta", "trust_bias")
_TEXT_NOTES = ("error_loadings", "trust_loadings", "basis")
NOTE_COLUMNS = ("ci_low", "ci_high", "source", *_NUMBER_NOTES, *_TEXT_NOTES)
_NOT_KEYS = {
    fold(name)
    for name in (*NOTE_COLUMNS, "", "unnamed:0", "std_error", "note", "notes", "comment", "remarks")
}


@dataclass(frozen=True)
class Curve:
    values: list[float]  # from position 1
    tail_eta: float | None = None  # deeper positions fall off with this power; None: none exist
    # Row r holds the factors of log p_r's error, so that their covariance is L Lᵀ.
    loadings: list[list[float]] = field(default_factory=list)
    segment: dict[str, str | None] = field(default_factory=dict)
    basis: str = "stated"  # one of BASES: what the values rest on
    trust: float = 0.0  # b, where a row at position k has the attractiveness click / p_k − b / k
    trust_loadings: list[float] = field(default_factory=list)  # L's row for b itself, not log b

    def to(self, depth: int) -> Array:
        """The values at positions 1 to `depth`; 0 where the curve has ended."""
        known = len(self.values)
        deeper = np.arange(known + 1, depth + 1) / known
        tail = 0 * deeper if self.tail_eta is None else self.values[-1] * deeper**-self.tail_eta
        return np.concatenate([self.values[:depth], tail])

    def raised(self, power: float) -> "Curve":
        """The same curve with its η multiplied by `power`. The trust bias stays as it is."""
        return replace(
            self,
            values=[value**power for value in self.values],
            tail_eta=None if self.tail_eta is None else self.tail_eta * power,
            loadings=[[factor * power for factor in row] for row in self.loadings],
        )

    def described(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        defaults = asdict(Curve([]))
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


@runtime_checkable
class Fitted(Protocol):
    """The result of `ranklens.propensity`."""

    curves: list[Curve]
    settings: dict[str, Any]


def read_curves(given: object, model: str, encoding: str, scratch: Location) -> list[Curve]:
    """The value of `--propensities`: one curve, or one per segment."""
    if isinstance(given, Fitted):
        if (fitted_for := given.settings["click_model"]) != model:
            raise RanklensError(f"These --propensities were fitted for --click-model {fitted_for}.")
        return sorted(given.curves, key=_segment_order)
    if isinstance(given, os.PathLike):
        given = os.fspath(given)
    if not isinstance(given, str):
        return [_listed(np.atleast_1d(np.asarray(given, object)).tolist(), model)]
    if re.fullmatch(r"(?i)([-+\d.e\s,]|nan|inf)+", given) and not os.path.exists(given):
        return [_listed(given.split(","), model)]
    sources = find_sources([given], scratch)
    expected = frozenset({"position", "pos", "rank", *VALUE_COLUMN.values()})
    reader = first_reader(sources, Dialect(encoding, None, expected))
    if len(reader.columns) == 2 and all(name[:1].isdecimal() for name in reader.columns):
        reader = first_reader(sources, Dialect(encoding, ("position", VALUE_COLUMN[model])))
    with decoding(reader.source):
        return _from_file(reader, model)


def _listed(items: list[Any], model: str) -> Curve:
    propensities = []
    for item in items or [""]:
        try:
            propensities.append(float(item))
        except (TypeError, ValueError):
            propensities.append(math.nan)
        if not 1e-100 <= propensities[-1] <= 1:
            raise RanklensError(f"--propensities: {quote(item)} is not a probability in (0, 1].")
    # Under the cascade model, the last probability of going on holds for all deeper positions.
    return Curve(propensities, 0.0 if model == "cascade" else None)


def _segment_order(curve: Curve) -> str:
    return str(tuple(curve.segment.values()))


def _from_file(reader: Reader, model: str) -> list[Curve]:
    name, columns = reader.source.name, Columns(reader, {})
    position = columns.one("position")
    for other, column in VALUE_COLUMN.items():
        if other != model and columns.has(column) and not columns.has(VALUE_COLUMN[model]):
            raise RanklensError(
                f"{name} holds a {column} per position, so it is for --click-model {other}."
            )
    if not position or not columns.has(VALUE_COLUMN[model]):
        raise RanklensError(
            f"{name} needs the columns position and {VALUE_COLUMN[model]}. "
            f"Its columns: {listing(columns.names)}"
        )
    value = columns.named(VALUE_COLUMN[model], "--propensities")
    keys = [n for n in reader.columns if n not in (position, value) and fold(n) not in _NOT_KEYS]
    notes = {n: columns.named(n, n) for n in (*_NUMBER_NOTES, *_TEXT_NOTES) if columns.has(n)}
    # What `propensity` wrote without naming a basis counts as observed, the weaker of its two.
    fitted = "error_loadings" in notes or all(map(columns.has, ("source", "ci_low", "ci_high")))
    wanted: Wanted = dict.fromkeys([position, value, *keys, *notes.values()], "text")
    parts = []
    for chunk in reader.read(None, wanted):
        cells = Cells(reader, chunk.columns, chunk.count, chunk.locate)
        rows = Rows(
            position=cells.places(position, "position", zero_based=True) - 1,
            value=cells.chances(value, True),
        )
        outside = (rows["position"] == 0) | (rows["position"] == UNSHOWN - 1)
        cells.reject(
            "position", position, outside, "is not a position. Number them from 1, the top."
        )
        for note, column in notes.items():
            rows[note] = cells.scores(column) if note in _NUMBER_NOTES else cells.texts(column)
        rows |= {f"key:{key}": cells.texts(key) for key in keys}
        cells.raise_first()
        parts.append(rows)
    if not sum(part.count for part in parts):
        raise RanklensError(f"{name} holds no positions.")
    table = Rows.concat(parts)
    labels = [[_label(value) for value in table[f"key:{key}"].to_pylist()] for key in keys]
    segments: dict[tuple[str | None, ...], list[int]] = {}
    for row in np.argsort(table["position"], kind="stable").tolist():
        segments.setdefault(tuple(column[row] for column in labels), []).append(row)
    if keys and len(segments) == table.count > 1 and table["position"].max() > 1:
        segments, keys = {(): [row for (row,) in segments.values()]}, []  # notes, not keys
    curves = [
        _curve(name, table.take(np.array(rows)), dict(zip(keys, label, strict=True)), fitted)
        for label, rows in segments.items()
    ]
    if model == "cascade" and any(curve.trust for curve in curves):
        raise RanklensError(f"{name} has a trust_bias, which --click-model cascade cannot use.")
    return sorted(curves, key=_segment_order)


def check_key_names(names: list[str]) -> None:
    for name in names:
        if fold(name) in {*_NOT_KEYS, "position", *VALUE_COLUMN.values()}:
            raise RanklensError(
                f"--by {name}: a table of propensities has a column of that name. Rename the log's."
            )


def _label(value: bytes | int) -> str | None:
    """Without the apostrophe that keeps a spreadsheet from running the label as a formula."""
    return re.sub(r"^'(?=['=+\-@])", "", values.id_text(value)) or None


def _curve(name: str, rows: Rows, segment: dict[str, str | None], fitted: bool) -> Curve:
    where = name + "".join(f", {key}={label or ''}" for key, label in segment.items())
    wrong = np.flatnonzero(rows["position"] != np.arange(1, rows.count + 1))
    if len(wrong):
        problem = f"position {wrong[0] + 1} is missing"
        if rows["position"][wrong[0]] == wrong[0]:
            problem = f"position {wrong[0]} is there twice"
        hint = " Any further column is taken for a segment's key." if segment else ""
        raise RanklensError(f"{where}: {problem}. Give each position from 1 on once.{hint}")
    curve = Curve(rows["value"].tolist(), segment=segment, basis="observed" if fitted else "stated")
    try:
        return _with_notes(curve, rows)
    except ValueError as error:
        raise RanklensError(f"{where}: {error}. Correct it, or fit the curve again.") from None


def _with_notes(curve: Curve, rows: Rows) -> Curve:
    """What holds for the whole curve is repeated on each of its rows, or left empty."""
    if "tail_eta" in rows and not math.isnan(tail := float(rows["tail_eta"][-1])):
        if not 0 <= tail <= 10:
            raise ValueError("tail_eta is not from 0 to 10")
        curve = replace(curve, tail_eta=tail)
    if "trust_bias" in rows:
        trust, *others = {b for b in rows["trust_bias"].tolist() if not math.isnan(b)} or {0.0}
        if others or not 0 <= trust <= 10:
            raise ValueError("trust_bias is not one number from 0 to 10")
        curve = replace(curve, trust=trust)
    if "basis" in rows:
        basis, *others = set(map(values.id_text, rows["basis"].to_pylist())) - {""} or {curve.basis}
        if others or basis not in BASES:
            raise ValueError(f"basis is not one of {listing(BASES)}")
        curve = replace(curve, basis=basis)
    loadings = _numbers(rows, "error_loadings")
    of_trust = max(_numbers(rows, "trust_loadings"), key=len) if curve.trust else []
    if not (width := max(map(len, [*loadings, of_trust]))):
        return curve
    *loadings, of_trust = (row + [0.0] * (width - len(row)) for row in (*loadings, of_trust))
    return replace(curve, loadings=loadings, trust_loadings=of_trust if curve.trust else [])


def _numbers(rows: Rows, column: str) -> list[list[float]]:
    """A column whose cells hold numbers with spaces between them."""
    cells = rows[column].to_pylist() if column in rows else [b""] * rows.count
    with suppress(ValueError):
        numbers = [[float(item) for item in values.id_text(cell).split()] for cell in cells]
        if all(abs(number) < 1e6 for row in numbers for number in row):
            return numbers
    raise ValueError(f"{column} is damaged")
