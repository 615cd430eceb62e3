"""Seeded logs of many shapes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

QUERIES = 50_000
BLOCK_ROWS = 1_000_000


@dataclass(frozen=True)
class Shape:
    length: int = 10
    mixed_lengths: bool = False  # from 1 to twice `length`
    shown: int | None = None
    click_rate: float = 0.07
    candidates: int = 2
    given_as: str = "score"  # or rank, or run
    other_documents: bool = False  # runs lack a fifth of the shown ones, and list as many more
    near_production: bool = False
    long_tail: bool = False  # queries are skewed, and a fifth of the impressions have a new one
    trust: float = 0.0
    markets: int = 30
    text_ids: bool = False
    extras: tuple[str, ...] = ()
    unused_columns: int = 0
    order: str = "grouped"  # or "by document", "shuffled", "redelivered"
    layout: str = "rows"  # or lists, structs, clicked, events, "run by impression"
    suffix: str = "parquet"
    files: int = 1
    one_row_group: bool = False

    @property
    def most_rows(self):
        """Larger logs of these shapes take far longer to write than to read."""
        return (
            20_000_000 if self.suffix not in ("parquet", "delta") or self.unused_columns else 10**12
        )

    @property
    def names(self):
        return [f"c{number}" for number in range(self.candidates)]


def labelled(shape, prefix, numbers):
    array = pa.array(numbers)
    return (
        pc.binary_join_element_wise(prefix, array.cast(pa.string()), "")
        if shape.text_ids
        else array
    )


def _hex_ids(rng, count):
    text = pa.py_buffer(rng.bytes(16 * count).hex().encode())
    bounds = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * 32)
    return pa.Array.from_buffers(pa.string(), count, [None, bounds, text])


def _places(scores):
    return (np.argsort(np.argsort(-scores, axis=1), axis=1) + 1).astype(np.int32)


def qualities(shape):
    width = shape.length * (2 if shape.mixed_lengths else 1)
    return np.random.default_rng(0).standard_normal((QUERIES, width), np.float32)


def runs(shape):
    quality, rng = qualities(shape), np.random.default_rng(1)
    docs = np.arange(quality.size)
    for name in shape.names:
        rank = _places(quality + rng.normal(0, 0.6, quality.shape)).ravel()
        listed = docs + docs.size * (rng.random(docs.size) < 0.2) if shape.other_documents else docs
        ids = labelled(shape, "query ", docs // quality.shape[1]), labelled(shape, "doc-", listed)
        yield name, pa.table({"query_id": ids[0], "doc_id": ids[1], "rank": rank})


def ratings(shape):
    """Noisy grades for a tenth of the queries: of their own documents, and of the runs' others."""
    quality = qualities(shape)
    docs = np.arange(quality.size // 10)
    noise = np.random.default_rng(4).normal(0, 0.5, (2, len(docs)))
    grades = np.digitize(quality.ravel()[docs] + noise, [-0.5, 0.5, 1.5]).ravel()
    queries = np.tile(docs // quality.shape[1], 2)
    return pa.table(
        {"query": queries, "doc": np.append(docs, docs + quality.size), "rating": grades}
    )


def blocks(shape, rows):
    """Tables of one row per document."""
    quality, rng = qualities(shape), np.random.default_rng(2)
    total, step = max(2, rows // shape.length), BLOCK_ROWS // shape.length
    for first in range(0, total, step):
        yield _block(shape, quality, rng, np.arange(first, min(first + step, total)))


def _block(shape, quality, rng, numbers):
    count, width = len(numbers), quality.shape[1]

    def noise(scale):
        return scale * rng.standard_normal((count, width), np.float32)

    query = query_id = rng.integers(QUERIES, size=count)
    if shape.long_tail:
        query = (QUERIES * rng.random(count) ** 3).astype(np.int64)
        query_id = np.where(rng.random(count) < 0.2, QUERIES + numbers, query)
    arm = rng.integers(2, size=count, dtype=np.int8)
    production = quality[query] + noise(1.5)
    if "arm" in shape.extras:  # two rankers, each with errors of its own
        production = quality[query] + 1.5 * quality[(query + 1 + arm) % QUERIES]
    doc = np.argsort(-production, axis=1)
    worth, position = quality[query[:, None], doc], np.arange(1, width + 1, dtype=np.int32)
    shown = position <= (shape.shown or width)
    appeal = 1 / (1 + np.exp(1.5 - worth)) + shape.trust / position
    chance = appeal / position ** (1 if shape.click_rate < 0.2 else 0.2)
    click = (
        rng.random((count, width), np.float32) < chance * shape.click_rate / chance.mean()
    ) & shown
    grid = {
        "doc_id": query_id[:, None] * width + doc,
        "position": np.tile(position, (count, 1)),
        "click": click.astype(np.int8),
    }
    for name in shape.names if shape.given_as != "run" else ():
        near = (
            np.take_along_axis(production, doc, 1) + noise(0.03) if shape.near_production else None
        )
        scores = worth + noise(0.6) if near is None else near
        grid[name] = _places(scores) if shape.given_as == "rank" else scores
    if "revenue" in shape.extras:
        grid["revenue"] = (click & (rng.random((count, width), np.float32) < 0.1)) * (5.0 + doc)
    if "chance" in shape.extras:
        grid["chance"] = (rng.uniform(0.5, 1, (count, width)) / position).astype(np.float32)
    if shape.order == "by document":
        grid = {
            name: np.take_along_axis(values, np.argsort(doc, axis=1), 1)
            for name, values in grid.items()
        }

    lengths = rng.integers(1, width, size=count) if shape.mixed_lengths else np.full(count, width)
    kept, owner = position <= lengths[:, None], np.repeat(np.arange(count), lengths)
    columns = {name: values[kept] for name, values in grid.items()}
    columns["doc_id"] = labelled(shape, "doc-", columns["doc_id"])
    columns["position"] = pa.array(
        columns["position"], mask=columns["position"] > shape.shown if shape.shown else None
    )
    described = {
        "impression_id": _hex_ids(rng, count) if shape.text_ids else pa.array(numbers),
        "query_id": labelled(shape, "query ", query_id),
    }
    if "arm" in shape.extras:
        described["arm"] = pa.array(arm)
    if "user_id" in shape.extras:
        described["user_id"] = pa.array(rng.integers(1_000_000, size=count))
    if "market" in shape.extras:
        described["market"] = pa.array([f"market {n}" for n in range(shape.markets)]).take(
            rng.integers(shape.markets, size=count)
        )
    if "timestamp" in shape.extras:
        seconds = 1_767_225_600 + numbers * 3 // 10
        described["timestamp"] = pa.array(seconds * 1000, pa.timestamp("ms", "UTC"))
    unused = dict.fromkeys(
        (f"feature_{n}" for n in range(shape.unused_columns)), np.zeros(len(owner), np.int8)
    )
    return pa.table(
        {name: values.take(owner) for name, values in described.items()} | columns | unused
    )
