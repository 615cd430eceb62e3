"""Lists that were filled up to one length, as tensors are, with an id that names no document.

Taken for documents, such items get places of their own in a candidate's order. Which id pads can
only be guessed, so a likely one is refused, and `--padding` names it.
"""

from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.arrays.keys import id_keys
from ranklens.errors import RanklensError, quote
from ranklens.io.columns import values
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.lists import as_lists
from ranklens.io.formats.base import Reader

ADVICE = " If it only pads a list, add --padding ''."
_USUAL = ("", "0", "-1", "pad", "PAD", "<pad>", "<PAD>", "[PAD]")
_SAMPLE_ROWS = 2000


def _key(text: str) -> int:
    return int(id_keys(pa.array([text.encode(errors="surrogateescape")]))[0])


def find_padding(cells: Cells, docs: Array, padding: str | None) -> Array | None:
    """The rows that `--padding` names. Their other values are not checked."""
    if padding is None:
        return None
    padded: Array = docs == np.uint64(_key(padding))
    cells.ignore(padded)
    return padded


def may_be_padded(reader: Reader, column: str, lists: bool) -> bool:
    """Whether the first rows repeat a document so often that all of them are worth reading."""
    with suppress(RanklensError, pa.ArrowException, OSError, UnicodeError, StopIteration):
        first = next(reader.read(None, {column: "text"})).columns[column][:_SAMPLE_ROWS]
        docs = id_keys(values.parse_ids(as_lists(first).flatten() if lists else first))
        commonest = np.unique(docs, return_counts=True)[1].max(initial=0)
        return bool(np.count_nonzero(docs[1:] == docs[:-1]) > len(docs) / 500) or bool(
            commonest > len(docs) / 8
        )
    return False


def count_repeats(docs: Array, counts: Counter[str], prefix: str) -> None:
    """`docs` holds a document for each list that repeats it."""
    keys, lists = np.unique(docs, return_counts=True)
    counts[f"{prefix}all"] += len(docs)
    for index in np.argsort(lists)[-20:].tolist():
        counts[f"{prefix}{keys[index]}"] += int(lists[index])


def refuse_padding(name: str, counts: Counter[str], prefix: str, lists: float) -> None:
    """Real lists repeat various documents, and padded ones the same."""
    repeats = {k.removeprefix(prefix): n for k, n in counts.items() if k.startswith(prefix)}
    total = repeats.pop("all", 0)
    key = max(repeats, key=repeats.__getitem__, default=None)
    if key is None or repeats[key] < max(5, 0.01 * lists, 0.8 * total):
        return
    known = [text for text in _USUAL if _key(text) == int(key)]
    which, value = (f"the id {quote(known[0])}", quote(known[0])) if known else ("one id", "ID")
    raise RanklensError(
        f"{name}: {repeats[key]:,} lists repeat {which}, which looks like padding. "
        f"Drop its rows with --padding {value}, or give real documents ids of their own."
    )
