"""Chunk size, row order, file split, repeats and thread count never change a result."""

import random
import shutil

import pytest

import ranklens
from ranklens import RanklensError
from ranklens.engine import seen_ids
from tests.support.logs import (
    assert_same_numbers,
    changed,
    codes,
    rough_log,
    run_rows,
    save,
    table,
    tidy_log,
    without,
)

OPTIONS = {
    "score": "new",
    "rank": "order",
    "eta": 1,
    "clip": 4,
    "by": "device",
    "metric": ["dcg@5", "clicks@4"],
}
PARTS = ("estimates", "comparisons", "weights", "positions", "clip_ladder", "movers")


def diagnosed(log, **more):
    return ranklens.diagnose(
        log,
        run=table(run_rows(1)),
        movers=2,
        estimator=["ips", "snips", "pooled"],
        **OPTIONS,
        **more,
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_arrangement(seed, tmp_path, shrink):
    rng = random.Random(seed)
    log = rough_log(seed) if seed % 3 else tidy_log(seed)
    log = changed(log, user_id=lambda row: row["impression_id"] % 17 or None)
    if seed % 2:
        log = changed(
            log,
            impression_id=lambda row: (
                "request " * (row["impression_id"] % 6) + str(row["impression_id"])
            ),
        )
    expected = diagnosed(table(log))

    rows = list(log)
    if seed % 4 == 1:
        rng.shuffle(rows)
    elif seed % 4 == 2:
        for _ in range(3):
            rows.insert(rng.randrange(len(rows)), rows.pop(rng.randrange(len(rows))))
    elif seed % 4 == 3:
        rows = rows[::-1] + rng.sample(rows, 25)
    cuts = sorted([0, *rng.sample(range(1, len(rows)), 2), len(rows)])
    paths = []
    for number, suffix in enumerate(rng.choices([".parquet", ".csv"], k=3)):
        how = {"row_group_size": rng.randint(20, 90)} if suffix == ".parquet" else {}
        paths.append(
            save(rows[cuts[number] : cuts[number + 1]], tmp_path / f"{number}{suffix}", **how)
        )
    shrink(rng.choice([16, 40, 100]))
    result = diagnosed(paths, jobs=rng.randint(1, 4))
    assert_same_numbers(result, expected, PARTS)
    assert result.counts["duplicate_rows"] == len(rows) - len(log)


def test_too_many_recurring_ids_regroup_the_whole_log(shrink, monkeypatch):
    log = tidy_log()
    expected = ranklens.estimate(table(log), **OPTIONS)
    shrink(50)
    monkeypatch.setattr(seen_ids, "MOST_RECURRING", 5)
    assert_same_numbers(ranklens.estimate(table(log + log), **OPTIONS), expected)


def test_a_log_sorted_by_position():
    log = tidy_log(impressions=600)
    by_position = sorted(log, key=lambda row: -row["position"])
    assert_same_numbers(
        ranklens.estimate(table(by_position), **OPTIONS), ranklens.estimate(table(log), **OPTIONS)
    )


@pytest.mark.parametrize("dropped", [(), ("doc_id",)])
def test_a_file_given_twice_or_copied_counts_once(tmp_path, dropped):
    log = without(tidy_log(), *dropped)
    path = save(log, tmp_path / "log.csv")
    result = ranklens.estimate([path, path, shutil.copy(path, "copy.csv")], **OPTIONS)
    assert_same_numbers(result, ranklens.estimate(path, **OPTIONS))
    assert result.counts["duplicate_files"] == 1
    assert result.counts["duplicate_rows"] == len(log)
    assert "duplicates" in codes(result)


def test_a_repeated_row_keeps_the_larger_reward():
    log = tidy_log()
    stale = changed(log[:50], click=lambda row: 0)
    for rows in (stale + log, log + stale):
        assert_same_numbers(
            ranklens.estimate(table(rows), **OPTIONS), ranklens.estimate(table(log), **OPTIONS)
        )


@pytest.mark.parametrize(
    ("dropped", "column"),
    [((), "doc_id"), ((), "new"), (("doc_id",), "click"), (("doc_id",), "query_id")],
)
def test_different_rows_at_one_position_are_refused(dropped, column):
    log = without(tidy_log(), *dropped)
    with pytest.raises(RanklensError, match="impression '8': two different rows are at position 3"):
        ranklens.estimate(table([*log, log[42] | {column: log[42][column] + 1}]), **OPTIONS)


def test_an_endless_impression_is_refused():
    rows = {
        "impression_id": [1] * 100_001,
        "position": list(range(1, 100_002)),
        "click": [0] * 100_001,
    }
    with pytest.raises(RanklensError, match="over 100,000 rows"):
        ranklens.estimate(rows)
