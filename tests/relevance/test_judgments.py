"""`judgments`: its sums against plain loops, its estimates against the truth, and its refusals."""

import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from ranklens.arrays.rows import Rows
from ranklens.relevance.shrinkage import Prior, Scale
from studies import judgments as study
from tests.support.logs import changed, rough_log, save, table, tidy_log, without

SAMPLES = Path(__file__).parents[2] / "sample_logs"


def told(judged):
    return json.loads(judged.schema.metadata[b"ranklens"])


def by_pair(judged):
    return {(row["query"], row["doc"]): row for row in judged.to_pylist()}


def test_sums_match_a_plain_loop_and_unshown_pairs_have_no_row():
    rows, wanted = rough_log(1), defaultdict(lambda: np.zeros(3))
    for row in rows:
        if row["position"]:
            pair = str(row["query_id"]), str(row["doc_id"])
            wanted[pair] += (1, row["click"], row["position"] ** -0.7)
    found = by_pair(ranklens.judgments(table(rows), eta=0.7, allow_gaps=True))
    assert found.keys() == wanted.keys()
    for pair, row in found.items():
        assert [row["showings"], row["rewards"], row["exposure"]] == approx(wanted[pair], rel=1e-5)
        assert row["ci_low"] <= row["attractiveness"] <= row["ci_high"]


def test_a_posterior_by_hand():
    # Showings far down are Poisson. Gamma(2, rate 20), 8 rewards and 30 looks give Gamma(10, 50).
    sums = {"showings": 3e6, "position": 3e7, "rewards": 8, "exposure": 30, "trust": 0}
    pairs = Rows({f"sum:{name}": np.array([value]) for name, value in sums.items()})
    pairs["sum:exposure_squared"] = np.array([3e-4])
    prior = Prior(np.array([0.0]), np.array([0.1]), np.array([2.0]), Scale(rate=0.1, size=1))
    value, low, high = prior.posterior(pairs, 0.95)
    assert value == approx([0.2], rel=1e-4)
    assert low == approx([9.591 / 100], rel=2e-3)  # from a table of χ² with 20 degrees
    assert high == approx([34.170 / 100], rel=2e-3)


@pytest.mark.parametrize("world", ["smooth relevance", "clicks worth 1, 2 or 20"])
def test_it_is_closer_than_plain_rates_and_covers(world):
    of_click_rate, of_corrected_rate, own, covered, well_seen = study.trial(world, 0)
    assert own < 0.65 * min(of_click_rate, of_corrected_rate)
    assert 0.9 < covered < 0.985
    assert well_seen > 0.9


def test_the_unit_of_rewards_only_scales_the_result():
    rows = tidy_log(impressions=300)
    clicks = ranklens.judgments(table(rows), eta=1)
    cents = ranklens.judgments(table(changed(rows, click=lambda r: r["click"] * 100.0)), eta=1)
    for column in ("attractiveness", "ci_low", "ci_high"):
        assert np.asarray(cents[column]) == approx(100 * np.asarray(clicks[column]), rel=1e-5)
    assert cents["grade"] == clicks["grade"]


def test_trust_bias_is_taken_off():
    rng, position = np.random.default_rng(0), np.tile([1, 2], 20_000)
    log = {"impression_id": np.arange(40_000) // 2, "query": ["q"] * 40_000, "position": position}
    log |= {"doc_id": position, "click": rng.random(40_000) < (0.2 + 0.3 / position) / position}
    Path("curve.csv").write_text("position,propensity,trust_bias\n1,1,0.3\n2,0.5,0.3\n")
    judged = ranklens.judgments(pa.table(log), propensities="curve.csv")
    assert np.asarray(judged["attractiveness"]) == approx([0.2, 0.2], abs=0.015)


def test_cascade_exposure_depends_on_the_rewards_above():
    log = {"impression_id": [1, 1, 2, 2], "query": [7] * 4, "doc_id": list("abab")}
    log |= {"position": [1, 2, 1, 2], "click": [1, 0, 0, 0]}
    judged = by_pair(ranklens.judgments(pa.table(log), click_model="cascade", propensities="0.4"))
    assert judged["7", "a"]["exposure"] == 2
    assert judged["7", "b"]["exposure"] == approx(1.4)


@pytest.mark.parametrize("grades", [2, 4, 7])
def test_grades_follow_the_stated_cuts(grades):
    judged = ranklens.judgments(SAMPLES / "clicks.csv", eta=1, grades=grades)
    stated, values = told(judged)["grades"], np.asarray(judged["attractiveness"])
    step = stated[1]["attractiveness_from"]
    assert step * grades == approx(np.quantile(values, 0.99), rel=0.06)
    assert judged["grade"].to_pylist() == np.minimum(values // step, grades - 1).tolist()
    for grade in stated:
        rows = [row for row in judged.to_pylist() if row["grade"] == grade["grade"]]
        ends = [
            {min(row[end] // step, grades - 1) for end in ("ci_low", "ci_high")} for row in rows
        ]
        assert grade["pairs"] == len(rows)
        assert grade["sure_share"] == approx(np.mean([len(own) == 1 for own in ends]))


def test_min_exposure_leaves_out_pairs_and_changes_no_other():
    whole = ranklens.judgments(SAMPLES / "clicks.csv", eta=1).to_pylist()
    kept = ranklens.judgments(SAMPLES / "clicks.csv", eta=1, min_exposure=3)
    assert kept.to_pylist() == [row for row in whole if row["exposure"] >= 3]
    assert f"left out {len(whole) - len(kept)} pairs" in str(told(kept)["notes"])


def test_rows_without_a_query_are_left_out_and_counted():
    rows = changed(tidy_log(), query_id=lambda r: f"q{r['query_id']}" if r["query_id"] else "")
    judged = ranklens.judgments(table(rows), eta=1)
    assert "" not in judged["query"].to_pylist()
    (note,) = (note for note in told(judged)["notes"] if note["code"] == "unjudged")
    assert f"{sum(not row['query_id'] for row in rows)} rows" in note["message"]


def test_chunks_order_files_and_threads_change_nothing(shrink, tmp_path):
    rows = changed(tidy_log(impressions=200), doc_id=lambda r: f"sku-{r['doc_id']}")
    wanted = ranklens.judgments(table(rows), eta=1)
    shrink(8)
    random.Random(0).shuffle(rows)
    files = [save(rows[:400], tmp_path / "a.csv"), save(rows[400:], tmp_path / "b.parquet")]
    assert ranklens.judgments(files, eta=1, jobs=3).to_pylist() == wanted.to_pylist()


def test_lists_and_events_give_the_same_judgments():
    wanted = ranklens.judgments(SAMPLES / "clicks.csv", eta=1).to_pylist()
    assert ranklens.judgments(SAMPLES / "lists.csv", eta=1).to_pylist() == wanted
    joined = ranklens.judgments(SAMPLES / "shown.parquet", events=SAMPLES / "events.csv", eta=1)
    assert joined.to_pylist() == wanted


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (tidy_log(), {"output": "out.xlsx"}, "end it in .csv, .parquet, .qrels, .json"),
        (tidy_log(), {"min_exposure": 1e6}, "leaves out all 42 pairs"),
        (changed(tidy_log(), click=lambda row: 0), {}, "nothing to grade by"),
        (without(tidy_log(), "doc_id"), {}, "no doc column"),
        (tidy_log(), {"grades": 1}, "from 2 to 30"),
    ],
)
def test_refusals_leave_no_file(rows, options, message, tmp_path):
    with pytest.raises(RanklensError, match=message):
        ranklens.judgments(table(rows), **{"eta": 1, "output": "out.csv"} | options)
    assert not list(tmp_path.iterdir())


def test_from_a_terminal(cli):
    assert "--output judgments.csv" in cli("judgments", SAMPLES / "clicks.csv", code=2).stderr
    printed = cli("judgments", SAMPLES / "clicks.csv", "--eta", 1, "--output", "out.csv").stdout
    assert printed.startswith("Graded 1,000 pairs")
    assert len(Path("out.csv").read_text().splitlines()) == 1001


def test_propensities_are_measured_or_else_said_to_be_a_guess():
    ranklens.simulate("two.parquet", loggers=2, eta=0.5, impressions=5000)
    measured = ranklens.judgments("two.parquet")
    looks = np.sum(measured["exposure"]) / 5000
    assert looks == approx(np.sum(np.arange(1, 11) ** -0.5), rel=0.1)
    assert not told(measured)["warnings"]
    (warning,) = told(ranklens.judgments(SAMPLES / "clicks.csv"))["warnings"]
    assert warning["code"] == "guessed_grades"


def test_a_thin_log_warns_until_its_thin_pairs_are_left_out():
    rows = changed(tidy_log(), query_id=lambda row: max(row["impression_id"], 30))
    assert "thin_grades" in str(told(ranklens.judgments(table(rows), eta=1))["warnings"])
    assert not told(ranklens.judgments(table(rows), eta=1, min_exposure=3))["warnings"]
