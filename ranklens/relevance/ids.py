"""Ids on their way out to a file, or back from one."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays.rows import as_text
from ranklens.io.columns.values import id_text


def strings(ids: pa.Array) -> pa.Array:
    try:
        return as_text(ids).cast(pa.string())
    except pa.ArrowInvalid:  # Parquet can hold ids that are not text
        return pa.array(map(id_text, ids.to_pylist()), pa.string())


def respelled(ids: pa.Array, suspect: str, spell: Callable[[str], object]) -> pa.Array:
    """Only the ids that match the pattern `suspect` go through Python."""
    marked = pc.match_substring_regex(ids, suspect)
    spelled = pa.array(map(spell, ids.filter(marked).to_pylist()), pa.string())
    return pc.replace_with_mask(ids, marked, spelled)
