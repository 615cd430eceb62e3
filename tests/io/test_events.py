"""The join with events, in memory and on disk, and the signs that some went missing."""

import random

import pytest

import ranklens
from ranklens import RanklensError
from ranklens.engine import scan, side_inputs
from ranklens.io.log import Log
from tests.io.reading import assert_same_values, read
from tests.support.logs import (
    changed,
    codes,
    rough_log,
    run_rows,
    save,
    table,
    tidy_log,
    without,
)
from tests.support.reference import impressions_of

START = 1_767_225_600
LOG = changed(tidy_log(impressions=600), timestamp=lambda row: START + 20 * row["impression_id"])
SHOWN = table(without(LOG, "click"))
CLICKS = [{k: r[k] for k in ("impression_id", "doc_id", "timestamp")} for r in LOG if r["click"]]


def estimate(events, log=SHOWN, **options):
    return ranklens.estimate(log, events=table(events), eta=1, **options)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_join_against_a_loop(seed, on_disk, shrink, monkeypatch):
    rng, log = random.Random(seed), without(rough_log(seed, longest=40), "click")
    events = [
        {"impression_id": row["impression_id"] + rng.choice([0, 0, 0, 1, 10**6])}
        | {"doc_id": row["doc_id"], "reward": rng.choice([0, 1, 2.5])}
        for row in rng.choices(log, k=400)
    ]
    shown = [row for row in log if row["position"]]
    expected, matched = {}, 0
    for event in events:
        pair = event["impression_id"], event["doc_id"]
        places = [r["position"] for r in shown if (r["impression_id"], r["doc_id"]) == pair]
        if places and event["reward"]:
            row, matched = (pair[0], min(places)), matched + 1
            expected[row] = max(expected.get(row, 0), event["reward"])
    if seed == 1:
        rng.shuffle(log)
    shrink(100)
    if on_disk:
        monkeypatch.setattr(side_inputs, "EVENT_BYTES", 500)
    found = read(table(log), events=table(events), jobs=2)
    assert found.rewarded() == expected
    assert found.stats.counts["matched_events"] == matched
    assert found.stats.counts["events"] == 400


def test_a_grouped_log_is_not_partitioned_for_events_that_fit(monkeypatch):
    monkeypatch.delattr(scan, "spilled")
    monkeypatch.delattr(side_inputs, "spilled")
    assert_same_values(estimate(CLICKS), ranklens.estimate(table(LOG), eta=1))


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_pass_counts_the_same_and_indexes_nothing(order, monkeypatch):
    log = table(sorted(without(LOG, "click"), key=lambda row: order < 0 and row["position"]))
    given = {
        "events": table(CLICKS),
        "runs": {"new": table(run_rows(1))},
        "where": "device!=mobile",
    }
    once, calls = read(log, **given), []
    for owner, name in ((Log, "runs_by_query"), (side_inputs, "EventIndex")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    twice = read(log, passes=2, **given)
    assert calls == ["runs_by_query", "EventIndex"]
    assert twice.stats.counts == once.stats.counts
    assert twice.rewarded() == once.rewarded()


def test_a_filter_neither_hides_lost_events_nor_makes_any():
    assert "unmatched_rewards" not in codes(estimate(CLICKS, where="impression_id<30"))
    assert "events" in codes(estimate(CLICKS, where="impression_id<30"))
    # Few of all the events, but half of those that the filter keeps.
    lost = changed(CLICKS, doc_id=lambda e: e["doc_id"] - 99 * (e["impression_id"] < 15))
    assert "unmatched_rewards" not in codes(estimate(lost))
    assert "unmatched_rewards" in codes(estimate(lost, where="impression_id<30"))
    strays = changed(CLICKS, impression_id=lambda e: e["impression_id"] * (-1) ** e["doc_id"])
    assert "unmatched_rewards" in codes(estimate(strays, where="timestamp>=2026-01-01T03:00"))


def test_events_of_other_days_and_worthless_ones_are_not_lost():
    earlier = changed(CLICKS, impression_id=lambda e: -1, timestamp=lambda e: START - 86_400)
    assert "unmatched_rewards" not in codes(estimate(CLICKS + earlier))
    views = changed(CLICKS, impression_id=lambda e: -1, event=lambda e: "view")
    result = estimate(changed(CLICKS, event=lambda e: "click") + views, rewards="click=1,view=0")
    assert "unmatched_rewards" not in codes(result)
    assert result.counts["worthless_events"] == len(views)


@pytest.mark.parametrize(
    ("keep", "window", "remedy"),
    [
        (range(300, 600), "5m", "timestamp>=2026-01-01T01:45:00Z"),
        (range(300), None, "timestamp<2026-01-01T01:35:00Z"),
    ],
)
def test_events_that_begin_late_or_end_early_are_refused(keep, window, remedy):
    events = [event for event in CLICKS if event["impression_id"] in keep]
    with pytest.raises(RanklensError, match=f"only part of the log's period.*{remedy}"):
        estimate(events, window=window)
    own = estimate(events, where=remedy)
    assert_same_values(own, ranklens.estimate(table(LOG), eta=1, where=remedy))
    assert not own.warnings


def test_a_stretch_without_events_holds():
    assert "rewards_gap" not in codes(estimate(CLICKS, window="5m"))
    holed = [event for event in CLICKS if not 200 < event["impression_id"] < 300]
    assert "rewards_gap" in codes(estimate(holed))
    assert "rewards_gap" in codes(estimate(CLICKS[: len(CLICKS) // 2], window="5m"))


@pytest.mark.parametrize(
    ("shift", "window", "code"),
    [(-3600, None, "early_events"), (-3600, "5m", "early_events"), (3600, "5m", "late_events")],
)
def test_events_in_another_time_zone_hold(shift, window, code):
    moved = changed(CLICKS, timestamp=lambda e: e["timestamp"] + shift * (e["doc_id"] % 4 > 0))
    assert code in codes(estimate(moved, window=window))
    assert code not in codes(estimate(CLICKS, window=window))


def test_skip_bad_keeps_its_cap_with_events():
    few = CLICKS[::20]
    broken = changed(
        without(LOG, "click"),
        new=lambda r: "ERR" if r["impression_id"] == few[3]["impression_id"] else "1",
    )
    with pytest.raises(RanklensError, match=r"1 of \d\d rewarded impressions"):
        estimate(few, table(broken), score="new", skip_bad=True)


@pytest.mark.parametrize("column", ["action_name", "kind"])
def test_one_file_of_several_kinds_of_record(column, tmp_path):
    records, log = [], LOG[:300]
    for rows in impressions_of(log):
        ids = {"app": "shop", "impression_id": rows[0]["impression_id"]}
        results = [ids | {"doc_id": r["doc_id"], "position": r["position"]} for r in rows]
        records += [{"index": {"_id": 1}}, ids | {column: "query"}]
        records += [result | {column: "shown"} for result in results]
        records += [results[r["position"] - 1] | {column: "click"} for r in rows if r["click"]]
        records += [
            {"app": "blog", "impression_id": -1, column: k, "position": -3}
            for k in ("shown", "click")
        ]
    path = save(records, tmp_path / "all.jsonl")
    where = ["app=shop", f"{column}=shown", "events.app=shop", f"events.{column}=click"]
    result = ranklens.estimate(path, events=path, where=where, eta=1)
    assert_same_values(result, ranklens.estimate(table(log), eta=1))
    assert not result.warnings


def test_a_part_without_the_reward_column_is_not_worth_1_each(tmp_path):
    paid = changed(CLICKS[:100], reward=lambda event: 5)
    for suffix in ("jsonl", "csv"):
        save(CLICKS[100:], tmp_path / suffix / f"a.{suffix}")
        save(paid, tmp_path / suffix / f"b.{suffix}")
    assert list(read(SHOWN, events="jsonl", column="time=").rewarded().values()) == [5] * 100
    with pytest.raises(RanklensError, match=r"b\.csv has a reward column, unlike the first"):
        read(SHOWN, events="csv")


def test_a_summary_keeps_no_labels_ids_or_times():
    counts = read(
        SHOWN, events=table(changed(CLICKS, event=lambda e: "tap")), window="5m"
    ).stats.counts
    assert counts["matched:reward"] == len(CLICKS)
    assert not [key for key in counts if "tap" in key or any(map(str.isdigit, key))]
