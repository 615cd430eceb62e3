import json
import math
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from ranklens.arrays.keys import mix
from ranklens.backtesting.counting import half_of
from studies import backtest as study
from studies.common import over_seeds, simulator
from tests.support.logs import table


def simulated(**options):
    return simulator(**{"impressions": 40_000, "loggers": 2, "docs": 5} | options).table()


def two_arms(reward=1):
    """In A, a earns 400 at the top and b 50 below. In B, b earns 200 at the top and a 100 below."""
    return table(
        [
            {
                "query_id": 1,
                "arm": arm,
                "doc_id": docs,
                "click": [reward * (n < top), reward * (n >= 1000 - second)],
            }
            for arm, docs, top, second in (("A", ["a", "b"], 400, 50), ("B", ["b", "a"], 200, 100))
            for n in range(1000)
        ]
    )


@pytest.mark.parametrize("reward", [1, 2.5])
def test_by_hand(reward):
    """With p = (1, 0.5), A's log gives a 0.4 and b 0.1, so B should earn 0.1 + 0.2. It does."""
    (row,) = ranklens.backtest(two_arms(reward), arm="arm", eta=1).backtests
    assert row.observed_lift == approx(300 / 450 - 1)
    assert row.observed_lift_high == approx(
        2 / 3 * math.exp(1.962 * (0.55 / 450 + 0.7 / 300) ** 0.5) - 1, rel=1e-3
    )
    assert row.predicted_lift == approx(300 / 450 - 1)
    of_control = 500**2 * 0.4 * 0.6 + 1000**2 * 4 * 0.05 * 0.95
    of_arm = 1000**2 * 0.2 * 0.8 + 500**2 * 4 * 0.1 * 0.9
    assert row.gap_high == approx(1.962 * ((of_control + of_arm) / 999) ** 0.5 / 300, rel=1e-3)
    assert row.covered_share == 1
    (flat,) = ranklens.backtest(two_arms(reward), arm="arm", eta=0).backtests
    assert flat.predicted_lift == approx(0)
    assert flat.gap == approx(0.5)
    assert flat.agrees is False


def test_trust_bias_by_hand(tmp_path):
    """With b = 0.1, a has 0.4 − 0.1 and b has 0.1 − 0.05: B should earn 0.15 + 0.5 · 0.35."""
    (tmp_path / "p.csv").write_text("position,propensity,trust_bias\n1,1,0.1\n2,0.5,0.1\n")
    (row,) = ranklens.backtest(two_arms(), arm="arm", propensities="p.csv").backtests
    assert row.predicted_lift == approx(325 / 450 - 1)
    (valued,) = ranklens.backtest(two_arms(2.5), arm="arm", propensities="p.csv").backtests
    assert valued.predicted_lift == approx(row.predicted_lift)


def test_the_curve_s_error_follows_the_delta_method(tmp_path):
    def row_under(step, loadings=False):
        lines = ["position,propensity,trust_bias,error_loadings,trust_loadings"]
        for k, factor in enumerate([0, 0.1, -0.2, 0.3, 0.2], 1):
            errors = f"{factor},0.05" if loadings else ","
            lines.append(f"{k},{math.exp(step * factor) / k},{0.1 + step * 0.05},{errors}")
        (tmp_path / "p.csv").write_text("\n".join(lines))
        return ranklens.backtest(log, arm="arm", propensities="p.csv").backtests[0]

    log = simulated(impressions=4000, queries=10)
    exact, nudged, fitted = row_under(0), row_under(1e-6), row_under(0, loadings=True)
    from_fit = 1.961 * (nudged.gap - exact.gap) * 1e6
    assert fitted.gap_high - fitted.gap == approx(
        math.hypot(exact.gap_high - exact.gap, from_fit), rel=1e-3
    )
    assert fitted.gap_high > exact.gap_high + 0.005


def test_exit_codes_and_keys(cli):
    ranklens.simulate("ab.parquet", impressions=60_000, loggers=2, docs=5)
    words = ("backtest", "ab.parquet", "--arm", "arm", "--format", "json")
    (row,) = json.loads(cli(*words, "--eta", "1").stdout)["backtests"]
    lifts = {
        f"{kind}_lift{end}" for kind in ("observed", "predicted") for end in ("", "_low", "_high")
    }
    assert row.keys() >= {"arm", "control", "covered_share", "agrees", *lifts}
    assert json.loads(cli(*words, "--eta", "0.3", code=1).stdout)["verdict"] == "disagrees"
    small = cli(*words, "--eta", "1", "--where", "query_id=3", code=3)
    assert json.loads(small.stdout)["backtests"][0]["agrees"] is None


def test_without_a_curve_no_query_is_tested_under_its_own_fit():
    """The halves differ in η, so each one's fit is wrong for the other, and right for itself."""
    steep, flat = simulated(eta=2), simulated(eta=0.2, seed=1)
    halves = [half_of(mix(log["query_id"].to_numpy().view(np.uint64))) for log in (steep, flat)]
    result = ranklens.backtest(
        [steep.filter(halves[0] == 0), flat.filter(halves[1] == 1)], arm="arm"
    )
    assert result.verdict == "disagrees"
    alike = ranklens.backtest(flat, arm="arm")
    assert alike.verdict == "agrees"
    assert [note.code for note in alike.notes] == ["cross_fitted"]


def test_what_cannot_be_told_is_not_agreement():
    one_ranker = simulated(loggers=1)
    same = one_ranker.append_column("half", [one_ranker["impression_id"].to_numpy() % 2])
    reasons = {
        "almost any curve": ranklens.backtest(same, arm="half", eta=1),
        "cannot measure the propensities": ranklens.backtest(same, arm="half"),
        "A longer test": ranklens.backtest(simulated(impressions=2000), arm="arm", eta=1),
        "too few rewards": ranklens.backtest(
            simulated(impressions=30, queries=5), arm="arm", eta=1
        ),
        "nearly always showed": ranklens.backtest(
            simulated(docs=12, depth=3, logging_noise=9), arm="arm", eta=1
        ),
    }
    for reason, result in reasons.items():
        assert result.exit_code == 3
        assert reason in result.answer


def test_many_tests_make_one_table(shrink):
    def test_named(name, arms, **world):
        log = simulated(impressions=6000, queries=20, **world)
        named = pa.array(np.array(arms)[log["logger"].to_numpy() - 1])
        return log.append_column("test", [[name] * len(log)]).append_column("variant", named)

    logs = [
        test_named("x", ["blue", "control", ""], loggers=3),
        test_named("y", ["10", "9"], seed=1, eta=0, world_seed=2),
        test_named("z", ["only", "only"], seed=2),
    ]
    alone = ranklens.backtest(logs[0], arm="variant", eta=1).backtests[0]
    shrink(5000)
    result = ranklens.backtest(logs, arm="variant", by="test", eta=1)
    assert [(row["test"], row["arm"], row["control"]) for row in result.rows()] == [
        ("x", "blue", "control"),
        ("y", "10", "9"),
        ("z", "only", "only"),
    ]
    assert result.backtests[0].predicted_lift_low == approx(alone.predicted_lift_low)
    assert result.backtests[0].gap_high > alone.gap_high  # three arms share the risk
    assert result.backtests[1].agrees is False
    assert result.backtests[2].agrees is None
    assert result.exit_code == 1


def test_a_curve_for_each_device():
    log = simulated(device=["a=0.3", "b=1.8"], impressions=60_000)
    fit = ranklens.propensity(simulated(device=["a=0.3", "b=1.8"], seed=1), by="device")
    assert ranklens.backtest(log, arm="arm", propensities=fit, control="2").verdict == "agrees"
    assert ranklens.backtest(log, arm="arm", eta=1.8).verdict == "disagrees"


def test_users_widen_the_observed_interval():
    log = simulated(users=60, impressions=10_000)
    by_user = log.filter(log["logger"].to_numpy() == log["user_id"].to_numpy() % 2 + 1)
    rows = [
        ranklens.backtest(own, arm="arm", eta=1).backtests[0]
        for own in (by_user, by_user.drop_columns("user_id"))
    ]
    clustered, plain = (row.observed_lift_high - row.observed_lift_low for row in rows)
    assert clustered > 2 * plain


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": None}, "backtest needs"),
        ({"control": "C"}, "is not an arm. The arms: A, B"),
        ({"where": "arm=A"}, "only one value"),
        ({"eta": "0.5..1"}, "tests one curve"),
        ({"propensities": [1]}, "ends at 1"),
        ({"click_model": "cascade"}, "position-based"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RanklensError, match=message):
        ranklens.backtest(two_arms(), **{"arm": "arm"} | options)


def test_a_slice_of_the_study():
    trial = partial(study.trial, "the true curve, personalised order", impressions=4000)
    _, alarms, _, observed, predicted = over_seeds(trial, 40).mean(axis=0)
    assert alarms <= 0.1
    assert min(observed, predicted) >= 0.85
    for name in ("η too high by 0.2", "η too low by 0.2"):
        assert study.trial(name, 0)[1]


def test_a_doubt_about_the_log_holds_an_agreement_and_a_curve_s_file(tmp_path):
    log = simulated()
    single = simulated(docs=1, seed=1, impressions=50_000, queries=3)
    single = single.set_column(1, "query_id", [single["query_id"].to_numpy() + 1000])
    options = {"log": [log, single], "arm": "arm"}
    assert "--allow one_row_impressions" in ranklens.backtest(**options, eta=1).answer
    assert ranklens.backtest(**options, eta=1, allow="one_row_impressions").exit_code == 0
    with pytest.raises(RanklensError, match="one_row_impressions"):
        ranklens.propensity(**options, output="p.csv")
    assert not list(tmp_path.iterdir())
    ranklens.propensity(**options, output="p.csv", allow="one_row_impressions")
    assert (tmp_path / "p.csv").exists()
