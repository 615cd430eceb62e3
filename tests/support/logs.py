"""Small seeded logs as lists of rows, and ways to save them."""

import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

QUERIES = 6


def tidy_log(seed=0, impressions=120, length=5):
    """Lists of one length, with no gaps or ties."""
    rng, rows = random.Random(seed), []
    for number in range(impressions):
        query, ranks = rng.randrange(QUERIES), rng.sample(range(1, length + 1), length)
        described = {"query_id": query, "device": rng.choice(["mobile", "desktop", "tablet"])}
        for position, doc in enumerate(rng.sample(range(length + 2), length), 1):
            rows.append(
                {
                    "impression_id": seed * 100_000 + number,
                    **described,
                    "doc_id": query * 1000 + doc,
                    "position": position,
                    "click": int(rng.random() < 0.45 / position),
                    "new": round(rng.random(), 6),
                    "order": ranks[position - 1],
                }
            )
    return rows


def rough_log(seed, impressions=90, longest=9):
    """With gaps, ties, unshown rows, repeated documents, empty scores and graded rewards."""
    rng, rows = random.Random(seed), []
    for number in range(impressions):
        count, query = rng.randint(1, longest), rng.randrange(QUERIES + 1)
        used = sorted(rng.sample(range(1, count + 1 + (rng.random() < 0.4)), count))
        positions = [*used, *[None] * rng.choice([0, 0, 1, 3])]
        docs = [rng.randrange(longest + 3) if p else 500 + i for i, p in enumerate(positions)]
        ranks = rng.choice(
            [
                rng.sample(used, count) + [None] * (len(positions) - count),
                rng.sample(range(1, len(positions) + 1), len(positions)),
                [rng.choice([None, *range(1, longest + 3)]) for _ in positions],
                [None] * len(positions),
            ]
        )
        scored, device = rng.random() < 0.9, rng.choice(["mobile", "desktop"])
        for position, doc, rank in zip(positions, docs, ranks, strict=True):
            scores = [None, float("nan"), 1.0, 1.0, 2.0, *(rng.random() * 3 for _ in range(6))]
            rows.append(
                {
                    "impression_id": seed * 100_000 + number,
                    "query_id": query,
                    "device": device,
                    "doc_id": query * 1000 + doc,
                    "position": position,
                    "click": rng.choice([0, 0, 0, 0, 1, 1, 2.5]) if position else 0,
                    "new": rng.choice(scores) if scored else None,
                    "order": rank,
                }
            )
    return rows


def run_rows(seed, lists=None, key="query_id", docs=12, ties=True):
    """A run with unshown documents, and with `ties` also documents listed twice."""
    rng, rows = random.Random(seed), []
    for name, query in (lists or {query: query for query in range(QUERIES)}).items():
        listed = rng.sample([*range(docs), 500], rng.randint(1, docs))
        for doc in listed + (rng.choices(listed, k=2) if ties else []):
            score = float(rng.randrange(docs)) if ties else rng.random()
            rows.append({key: name, "doc_id": query * 1000 + doc, "score": score})
    return rows


def table(rows):
    return pa.Table.from_pylist(rows)


def save(rows, path, **how):
    """As Parquet, JSON Lines or CSV, by the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(rows if isinstance(rows, pa.Table) else table(rows), path, **how)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding=how.pop("encoding", "utf-8")) as file:
            writer = csv.DictWriter(file, list(rows[0]), **({"lineterminator": "\n"} | how))
            writer.writeheader()
            writer.writerows(rows)
    return path


def changed(rows, **functions):
    """With each named column set to a function of the row."""
    return [row | {name: function(row) for name, function in functions.items()} for row in rows]


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def flattened(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in flattened(item, f"{path}/{key}").items()}
    return {path: value}


def assert_same_numbers(result, expected, parts=("estimates", "comparisons")):
    found, wanted = (r if isinstance(r, dict) else r.to_dict() for r in (result, expected))
    assert wanted[parts[0]]
    assert found["log"]["impressions"] == wanted["log"]["impressions"]
    found, wanted = (flattened({part: whole[part] for part in parts}) for whole in (found, wanted))
    assert found.keys() == wanted.keys()
    for path, value in wanted.items():
        close = pytest.approx(value, rel=1e-9, abs=1e-11) if isinstance(value, float) else value
        assert found[path] == close, path


def codes(result):
    return {notice.code for notice in (*result.warnings, *result.notes)}
