"""Guardrails and sweeps."""

import numpy as np
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from studies.common import simulator
from tests.support.logs import assert_same_numbers, changed, rough_log, save, table

STATED = {"eta": "1..1"}


@pytest.fixture(scope="module")
def log():
    """`good` wins clicks, and loses the revenue, which is on those that production puts first."""
    scores = ["good=0.3", "v_1=0.3", "v_2=0.9", "v_3=5"]
    log = simulator(impressions=6000, score=scores).table()
    click, position = log["click"].to_numpy(), log["position"].to_numpy()
    log = log.append_column("revenue", [click * (position <= 2) * 7.0])
    log = log.append_column("rare", [click * (log["impression_id"].to_numpy() % 900 == 0)])
    return log.append_column("double", [click * 2])


@pytest.mark.parametrize(
    ("guardrail", "verdict"),
    [
        ("revenue", "worse"),
        ("revenue:40%", "better"),
        ("rare", "inconclusive"),
        (["double", "revenue:1%"], "worse"),
    ],
)
def test_a_pass_needs_every_guardrail(log, guardrail, verdict):
    result = ranklens.compare(log, score="good", guardrail=guardrail, **STATED)
    assert result.comparisons[0].verdict == "better"
    assert result.verdict == verdict


@pytest.mark.parametrize("options", [{}, {"estimator": "pooled"}, {"metric": "clicks@4"}])
def test_a_guardrail_has_the_numbers_that_it_would_have_as_the_goal(options):
    rows = changed(
        rough_log(2, 200),
        sale=lambda row: 3.5 * (row["position"] is not None and row["doc_id"] % 4 == 0),
        user_id=lambda row: row["impression_id"] % 30,
    )
    options = {"score": "new", "eta": 1, "by": "device", "clip": 4} | options
    both = ranklens.estimate(table(rows), guardrail="sale", save="day.json", **options).to_dict()
    assert_same_numbers(ranklens.estimate("day.json", **options), both)
    for part in ("estimates", "comparisons"):
        both[part] = [row for row in both[part] if row["reward"] == "sale"]
    assert_same_numbers(both, ranklens.estimate(table(rows), column="reward=sale", **options))


def test_each_reward_has_its_own_fit():
    log = simulator(impressions=40_000, loggers=2, eta=0.6).table()
    kept = np.random.default_rng(0).random(len(log)) < log["position"].to_numpy() ** -0.6
    log = log.append_column("bought", [log["click"].to_numpy() * kept])
    rows = ranklens.compare(log, score="new", guardrail="bought", estimator="ips").comparisons
    assert {row.reward: row.curves[0].eta for row in rows} == approx(
        {"click": 0.6, "bought": 1.2}, abs=0.06
    )
    assert rows[1].lift == approx(rows[0].lift, abs=0.02)


def test_a_saved_guardrail_is_judged_without_being_named_again(log):
    ranklens.estimate(log, score="good", guardrail="revenue", save="day.json", **STATED)
    assert ranklens.compare("day.json").verdict == "worse"
    assert ranklens.compare("day.json", guardrail="revenue:40%").verdict == "better"
    with pytest.raises(RanklensError, match=r"saved with .*guardrail"):
        ranklens.compare("day.json", guardrail="rare")


def test_any_passes_on_one_candidate_and_names_those_as_good(log):
    log = log.append_column("v_twin", log["v_1"])
    assert ranklens.compare(log, score="v_*", **STATED).verdict == "worse"
    result = ranklens.compare(log, score="V_*", any=True, **STATED)
    assert result.verdict == "better"
    assert result.best == "v_1"
    assert result.tied_with_best == ["v_twin"]
    assert result.comparisons[0].confidence == approx(1 - 0.05 / 4)
    alone = ranklens.compare(log, score="v_3", any=True, **STATED)
    assert alone.verdict == "worse"
    assert alone.best is None


def test_an_exact_name_wins_over_a_pattern(log):
    log = log.append_column("v_[12]", log["good"])
    assert list(ranklens.estimate(log, score="v_[12]", eta=1).settings["rankers"]) == ["v_[12]"]
    ranklens.estimate(log, score="v_?", eta=1, save="day.json")
    assert list(ranklens.estimate("day.json", score="*_[23]").settings["rankers"]) == ["v_2", "v_3"]


def test_a_pattern_gives_a_run_for_each_file_unless_it_is_named(tmp_path):
    source = simulator(impressions=300)
    run = source.scores["new"].as_run().to_pylist()
    for name, rows in (("a/run", run[:500]), ("b/run", run[500:]), ("b/other", run)):
        save(rows, tmp_path / f"{name}.csv")
    for pattern, names in (
        ("b/*.csv", ["other", "run"]),
        ("*/run.csv", ["a/run.csv", "b/run.csv"]),
        ("whole=*/run.csv", ["whole"]),
    ):
        assert list(ranklens.estimate(source.table(), run=pattern).settings["rankers"]) == names


def test_missing_skip_judges_on_the_queries_that_every_run_lists():
    source = simulator(impressions=3000, loggers=2)
    log, run = source.table(), source.scores["new"].as_run()
    runs = {"a": run[:600], "b": run[300:]}
    result = ranklens.compare(log, run=runs, missing="skip", save="day.json")
    expected = ranklens.compare(log, run=runs, where=["query_id>=30", "query_id<60"])
    assert_same_numbers(result, expected)
    assert result.counts["traffic_share"] == expected.log.impressions / 3000
    assert ranklens.compare("day.json").counts["traffic_share"] == result.counts["traffic_share"]
    with pytest.raises(RanklensError, match="leaves no impression"):
        ranklens.compare(log, run={"a": run[:300], "b": run[300:]}, missing="skip")


def test_the_missing_warning_names_the_commonest_queries():
    queries = ["sofa"] * 5 + ["lamp"] * 9 + ["rug"] * 2 + ["bed"] * 3 + ["desk"] * 20
    log = {"query": queries, "doc_id": [["x", "y"]] * 39, "click": [[1, 0], [0, 0], [0, 1]] * 13}
    run = table([{"query": "desk", "doc_id": "y", "rank": 1}])
    message = ranklens.estimate(log, run=run, eta=1).warnings[0].message
    assert "most often for 'lamp', 'sofa', 'bed';" in message
