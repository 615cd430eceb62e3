import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from studies.common import simulator
from tests.support.logs import changed, codes, rough_log, run_rows, table, tidy_log


@pytest.fixture(scope="module")
def log():
    return simulator(impressions=4000, score=["good=0.3", "bad=4"]).table()


def judged(log, **options):
    """Under the true curve, as stated."""
    return ranklens.compare(log, **{"eta": "1..1"} | options).comparisons[0]


@pytest.mark.parametrize(
    ("options", "verdict", "code"),
    [
        ({"score": "good"}, "better", 0),
        ({"score": "bad"}, "worse", 1),
        ({"score": ["good", "bad"]}, "worse", 1),
        ({"score": "bad", "margin": "40%"}, "no_worse", 0),
        ({"score": "bad", "margin": 0.4, "allow": "wide_margin"}, "no_worse", 0),
        ({"score": ["good", "bad"], "baseline": "bad"}, "better", 0),
        ({"score": "good", "estimator": "pooled"}, "better", 0),
    ],
)
def test_verdicts(log, options, verdict, code):
    result = ranklens.compare(log, eta="1..1", **options)
    assert result.verdict == verdict
    assert result.exit_code == code
    assert "as a re-ranker of the shown list" in result.answer


def test_an_inconclusive_verdict_names_the_margin_that_passes(log):
    row = judged(log[:300], score="good")
    assert row.verdict == "inconclusive"
    assert row.reasons == ["wide_interval"]
    assert row.impressions_needed > 30
    for margin in (
        f"{row.passing_margin_share * 100}%",
        row.passing_margin,
        row.remedy.split("--margin ")[1].removesuffix("."),
    ):
        assert (
            judged(log[:300], score="good", margin=margin, allow="wide_margin").verdict
            == "no_worse"
        )
    assert (
        judged(log[:300], score="good", margin=row.passing_margin * 0.99).verdict == "inconclusive"
    )


@pytest.mark.parametrize(
    "options",
    [{"rank": "position"}, {"score": "copy"}, {"score": ["copy", "same=copy"], "baseline": "same"}],
)
def test_a_copy_passes_with_exactly_zero(options):
    log = changed(rough_log(1), copy=lambda row: row["position"] and -row["position"])
    row = judged(table(log), trust_propensities=True, **options)
    assert (row.verdict, row.difference, row.ci_low, row.ci_high) == ("no_worse", 0, 0, 0)


def test_only_the_first_metric_and_estimator_are_judged_and_unclipped(log):
    result = ranklens.compare(log, score="good", eta=1, clip=2, metric=["rr@3", "dcg@10"])
    assert ["verdict" in row for row in result.to_dict()["comparisons"]] == [
        True,
        False,
        False,
        False,
    ]
    assert result.comparisons[0].difference == approx(
        judged(log, score="good", metric="rr@3").difference
    )


def test_the_confidence_holds_for_all_candidates_together(log):
    shared, alone = judged(log, score=["good", "bad"]), judged(log, score="good", confidence=0.975)
    assert shared.ci_low == approx(alone.ci_low)


def test_no_rewards_hold_a_pass():
    row = judged(table(changed(tidy_log(), click=lambda row: 0)), rank="position")
    assert row.verdict == "inconclusive"
    assert row.reasons == ["no_rewards"]


def test_missing_rankings_hold_a_pass_until_stated(log):
    rows = changed(
        log[:20_000].to_pylist(),
        good=lambda row: row["good"] if row["impression_id"] else None,
        none=lambda row: None,
    )
    assert judged(table(rows), score="good").reasons == ["missing"]
    assert judged(table(rows), score="good", missing="logged").verdict == "better"
    assert judged(table(rows), score="none", missing="logged").reasons == ["missing"]


def test_over_correction_holds_a_pass_unless_waived(log):
    assert judged(log, score="good", eta="2.5..2.5").reasons == ["placebo"]
    assert judged(log, score="good", eta=2.5, trust_propensities=True).verdict == "better"
    assert "placebo" in codes(ranklens.estimate(log, eta=2.5))
    assert not ranklens.estimate(log, score="good", eta=1).warnings


def test_unshown_documents_are_credited_before_calling_a_ranker_worse():
    source = simulator(
        impressions=5000, depth=3, logging_noise=3, score=["finder=0.1", "noisy=100"]
    )
    run = source.scores["finder"].as_run().to_pylist()
    fresh = table(
        changed(run, doc_id=lambda row: row["doc_id"] if row["rank"] > 2 else -row["rank"])
    )
    options = {"run": {"fresh": fresh}, "metric": "top@3"}
    result = ranklens.compare(source.table(), eta="1..1", **options)
    row, value = result.comparisons[0], result.estimates[1]
    assert row.ci_high < 0
    assert row.verdict == "inconclusive"
    assert row.reasons == ["unshown"]
    assert row.break_even_attractiveness == approx(-row.difference / (3 * value.unshown_share))
    mirrored = judged(
        source.table(), rank="position", baseline="fresh", allow="blind_metric", **options
    )
    assert (mirrored.ci_low > 0, mirrored.reasons) == (True, ["baseline_unshown"])


def test_sensitivity_matches_a_second_pass(log):
    result = ranklens.compare(log, score="bad", eta=1)
    found = result.sensitivity[0]
    for power in (0, 0.5, 2):
        again = ranklens.estimate(log, score="bad", eta=power).comparisons[0].difference
        assert found.differences[found.powers.index(power)] == approx(again)
    (flip,) = found.sign_flips
    near = ranklens.compare(log, score="bad", eta=flip)
    assert near.comparisons[0].difference == approx(0, abs=1e-3)


def test_each_segment_fails_on_one_bad_segment(log):
    rows = changed(
        log.to_pylist(), tier=lambda r: "rare" if r["impression_id"] % 10 == 0 else "common"
    )
    rows = table(
        changed(
            rows,
            good=lambda r: (
                -r["good"] if r["tier"] == "rare" and r["impression_id"] % 20 else r["good"]
            ),
        )
    )
    overall = ranklens.compare(rows, score="good", eta="1..1", by="tier")
    assert overall.verdict == "better"
    assert [row.segment for row in overall.losing_segments] == [{"tier": "rare"}]
    result = ranklens.compare(rows, score="good", eta="1..1", by="tier", each_segment=True)
    assert (result.exit_code, "tier=rare" in result.answer) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "good", "eta": "1.2..0.8"}, "range such as"),
        ({"score": "good", "allow": "low_ess"}, "takes one of .*leakage"),
        ({"score": "good", "metric": "ndcg@10"}, "Use dcg@k"),
        ({"score": "x*"}, "matches none"),
        ({"score": "good", "arm": "arm"}, "only one value"),
        ({"eta": 1}, "needs a candidate"),
        ({"eta": 1, "score": "good", "baseline": "old"}, "not one of the rankers"),
        ({"eta": 1, "score": "good", "margin": "nan"}, "margin"),
        ({"eta": float("nan"), "score": "good"}, "eta"),
        ({"eta": 1, "propensities": "1,0.5", "score": "good"}, "Choose one"),
        ({"eta": 1, "scores": "good"}, "Did you mean score"),
    ],
)
def test_refusals(log, options, message):
    with pytest.raises(RanklensError, match=message):
        ranklens.compare(log, **options)


def test_one_id_for_most_of_the_traffic_is_no_evidence(log):
    users = [max(0, number - 3600) for number in log["impression_id"].to_pylist()]
    assert (
        judged(log.append_column("user_id", [users]), score="good", metric="dcg@5").verdict
        == "inconclusive"
    )


def test_chances_that_are_no_policy_hold_a_pass():
    log = {"click": [1, 0, 0, 0] * 500, "mu": [0.1] * 2000}
    row = ranklens.compare(log, probability=0.5, column="logging_probability=mu").comparisons[0]
    assert (row.ci_low > 0, row.reasons) == (True, ["mean_weight"])


def test_a_blind_metric_holds_a_pass(log):
    assert judged(log, score="bad", metric="top@10").reasons == ["blind_metric"]
    assert judged(log, score="bad", metric="top@9").verdict == "worse"
    assert judged(log, score="good", metric=["dcg@10", "top@10"]).verdict == "better"


def test_a_margin_without_its_percent_sign_holds_only_a_pass_that_needs_it(log):
    assert judged(log, score="bad", margin=1).reasons == ["wide_margin"]
    assert judged(log, score="good", margin=1).verdict == "better"


def test_empty_scores_that_could_make_the_pass_hold_it(log):
    rows = log.to_pylist()
    clicked = {row["impression_id"] for row in rows if row["click"]}
    rows = changed(
        rows,
        bad=lambda r: None if r["impression_id"] in clicked and not r["click"] else r["bad"],
        good=lambda r: None if (r["impression_id"], r["position"]) == (7, 9) else r["good"],
        old=lambda r: None if r["position"] <= 4 else -r["position"],
        copy=lambda r: -r["position"],
    )
    assert judged(table(rows), score="bad").reasons == ["empty_scores"]
    assert judged(table(rows), score=["copy", "old"], baseline="old").reasons == ["empty_scores"]
    assert judged(table(rows), score="good").verdict == "better"
    waived = ranklens.compare(table(rows), score="bad", eta="1..1", allow=["unranked", "leakage"])
    assert waived.verdict == "better"
    assert "unranked" in codes(waived)


def test_a_model_that_was_trained_on_the_log_is_held(log):
    leaky = log.append_column("leaky", [log["bad"].to_numpy() + 20 * log["click"].to_numpy()])
    result = ranklens.compare(leaky, score=["leaky", "good"], eta="1..1")
    assert result.verdicts == {"leaky": "inconclusive", "good": "better"}
    assert result.comparisons[0].reasons == ["leakage"]
    assert "Milder leakage cannot be seen" in result.warnings[0].message
    assert judged(leaky, score="leaky", trust_propensities=True).reasons == ["leakage"]


def test_a_run_of_only_the_shown_documents_is_a_re_ranker():
    source = simulator(impressions=300)
    run = source.scores["new"].as_run()
    assert ranklens.estimate(source.table(), run=run).estimates[1].rerank_only
    assert not ranklens.estimate(source.table(), run=run, depth=5).estimates[1].rerank_only


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("eta_assumed", {"eta": None}),
        ("clipped", {"clip": 3}),
        ("thin_evidence", {"where": "impression_id<20"}),
        ("low_ess", {"eta": 9}),
        ("rerank_only", {}),
        ("unshown", {"depth": 3}),
        ("unshown_little", {"depth": 9, "metric": "rr@5"}),
    ],
)
def test_notices(log, code, options):
    assert code in codes(ranklens.estimate(log, **{"score": "good", "eta": 1} | options))


def test_notices_of_coverage_and_clipping():
    log, run = table(rough_log(1)), table(run_rows(1))
    found = codes(ranklens.compare(log, run=run, eta=1, missing="zero", clip=2))
    assert {"missing_stated", "unlisted", "clip_ignored"} <= found


def test_a_policy_that_leaves_the_logged_items_warns():
    log = {"click": [1, 0, 0, 0] * 500, "mu": [0.1] * 2000}
    result = ranklens.estimate(log, probability=0.05, column="logging_probability=mu")
    assert "low_mean_weight" in codes(result)
