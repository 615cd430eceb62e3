"""A verdict holds under every curve that its basis allows."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens.metrics import Metric
from ranklens.simulation.truth import truth_of
from studies.common import simulator
from tests.support import reference
from tests.support.logs import assert_same_numbers, codes, rough_log, table


@cache
def world(**options):
    """A log, and the true lift of `new`."""
    source = simulator(**{"impressions": 20_000, "loggers": 2} | options)
    logged, new = truth_of(source, [Metric.parse("dcg@10")])
    return source.table(), new.ips / logged.ips - 1


def basis(result):
    return result.settings["propensities"]["basis"]


def etas(result):
    return [curve.eta for curve in result.comparisons[0].curves]


def test_a_wrong_guess_gives_no_pass_and_says_where_it_turns():
    log, truth = world(eta=0.55, score="new=1.7")
    result = ranklens.compare(log, score="new", eta=1, margin="1%")
    row = result.comparisons[0]
    assert truth < -0.04 < 0.04 < row.lift
    assert row.reasons == ["curve_range"]
    assert row.lift_range_low < truth < row.lift_range_high
    turn = float(row.turning_point.split("≥ ")[1].split(",")[0])
    below, above = (
        ranklens.compare(log, score="new", eta=eta, trust_propensities=True).verdict
        for eta in (turn - 0.03, turn + 0.02)
    )
    assert below == "inconclusive"
    assert above == "better"
    assert ranklens.compare(log, score="new", margin="1%").verdict == "worse"


def test_each_basis_has_its_curves():
    log, one = world()[0], world(loggers=1)[0]
    observed, randomised = ranklens.propensity(log), ranklens.propensity(log, arm="arm")
    fit, between = observed.eta.value, randomised.eta.value
    for data, options, name, expected in [
        (one, {}, "guessed", [1, 0.4, 1.4]),
        (one, {"eta": 0.8}, "guessed", [0.8, 0.4, 1.2]),
        (one, {"eta": (0.6, 1)}, "stated", [0.8, 0.6, 1]),
        (one, {"propensities": 1 / np.arange(1, 11)}, "stated", [1]),
        (one, {"propensities": observed}, "observed", [fit, 0.7 * fit]),
        (one, {"propensities": randomised}, "randomised", [between]),
        (log, {}, "observed", [fit, 0.7 * fit]),
        (log, {"eta": 0.8}, "observed", [0.8, fit, 0.7 * fit]),
        (log, {"eta": "0.6..1"}, "stated", [0.8, 0.6, 1, fit]),
        (log, {"arm": "arm"}, "randomised", [between]),
        (log, {"arm": "arm", "eta": 0.8}, "randomised", [0.8, between]),
        (log, {"eta": 0.8, "trust_propensities": True}, "guessed", [0.8]),
    ]:
        result = ranklens.compare(data, score="new", **options)
        assert basis(result) == name, options
        assert etas(result) == approx(expected), options
    assert etas(ranklens.estimate(log, score="new", eta=0.8)) == approx([0.8, 0.4, 1.2])


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "clicks@5"}, {"estimator": "pooled"}, {"clip": 3, "cluster": "query"}],
)
def test_the_range_is_that_of_a_pass_under_each_curve(options):
    log, options = table(rough_log(3, 400)), {"score": "new"} | options
    row = ranklens.estimate(log, eta="0.3..1.2", **options).comparisons[0]
    apart = [ranklens.estimate(log, eta=own.eta, **options).comparisons[0] for own in row.curves]
    assert [own.lift for own in row.curves] == approx([own.lift for own in apart])
    assert row.lift_range_low == approx(min(own.lift_low for own in apart))
    assert row.lift_range_high == approx(max(own.lift_high for own in apart))


@pytest.mark.parametrize(
    "options", [{}, {"by": "logger", "cluster": "query", "clip": 4}, {"metric": "clicks@10"}]
)
def test_fitting_in_the_same_pass_is_fitting_first(options, shrink):
    log = world(impressions=6000)[0]
    first = ranklens.diagnose(log, score="new", propensities=ranklens.propensity(log), **options)
    shrink(7000)
    together = ranklens.diagnose(log, score="new", jobs=2, **options)
    assert "fitted_propensities" in codes(together)
    assert_same_numbers(together, first, ("positions", "weights", "clip_ladder"))
    for own, other in zip(together.comparisons, first.comparisons, strict=True):
        assert own.difference == approx(other.difference, rel=1e-9)
        # A curve's file keeps five digits of its errors, and one pass takes the extremes
        # under weights that never fall with depth.
        assert own.lift_range_low == approx(other.lift_range_low, rel=1e-3)
        assert own.ci_high == approx(other.ci_high, rel=1e-3)


def test_trust_bias_is_taken_off_every_shown_row():
    log, truth = world(trust=0.3, impressions=60_000)
    curve = ranklens.propensity(log, arm="arm").curves[0]
    assert curve.trust > 0.1
    row = ranklens.compare(log, score="new", arm="arm").comparisons[0]
    assert row.lift_low < truth < row.lift_high
    rows = log[:3000].to_pylist()
    for row in rows:
        row["click"] -= curve.values[row["position"] - 1] * curve.trust / row["position"]
    expected = reference.evaluate(
        rows, reference.Score("new"), "dcg@10", lambda r: curve.values[r - 1]
    )
    fit = ranklens.propensity(log, arm="arm")
    found = ranklens.estimate(log[:3000], score="new", propensities=fit).estimates[1]
    assert found.value == approx(expected["ips"][0])


def test_a_candidate_that_changes_one_device_is_judged_under_its_curve():
    log = world(device=("desktop=0.5", "mobile=1.4"), score="new=1.7", impressions=60_000)[0]
    on_desktop = np.asarray(log["device"]) == "desktop"
    copy = -log["position"].to_numpy()
    log = log.append_column("partly", [np.where(on_desktop, log["new"], copy)])
    result = ranklens.compare(log, score="partly", arm="arm")
    exact = ranklens.estimate(log, score="partly", column="propensity=propensity").comparisons[0]
    assert "own_curves" in codes(result)
    assert etas(result) == approx([0.5], abs=0.05)
    assert result.verdict == "worse"
    assert result.comparisons[0].ci_low < exact.difference < result.comparisons[0].ci_high
    log = log.append_column("both", [np.where(on_desktop, copy, log["new"])])
    against = ranklens.compare(log, score=["new", "both"], baseline="both", arm="arm")
    assert etas(against) == approx([0.5], abs=0.05)
    assert against.comparisons[0].difference == approx(exact.difference, abs=0.01)


def test_a_guess_that_cannot_be_settled_describes_an_experiment():
    row = ranklens.compare(world(loggers=1, score="new=1.3")[0], score="new").comparisons[0]
    assert row.reasons == ["curve_range"]
    assert row.impressions_needed is None
    assert "--arm" in row.remedy


def test_more_traffic_is_not_advised_where_a_thin_fit_makes_the_width():
    thin = ranklens.propensity(world(impressions=1500)[0])
    log = world(loggers=1, score="new=1.3", seed=1)[0]
    result = ranklens.compare(log, score="new", propensities=thin, trust_propensities=True)
    assert result.comparisons[0].reasons == ["wide_interval"]
    assert result.comparisons[0].impressions_needed is None
    assert "Fit that on a longer log" in result.comparisons[0].remedy


def test_arms_that_are_too_thin_fall_back_on_the_observed_fit():
    log = world()[0]
    arms = pa.array(np.where(log["impression_id"].to_numpy() < 30, "b", "a"))
    result = ranklens.compare(log.append_column("test", arms), score="new", arm="test")
    assert basis(result) == "observed"
    assert "thin_arms" in codes(result)


def test_days_under_different_curves_add_up_and_the_weakest_basis_rules():
    days = [world(seed=seed, impressions=8000)[0] for seed in (1, 2)]
    first = ranklens.estimate(days[0], score="new", arm="arm", save="1.json")
    second = ranklens.estimate(days[1], score="new", save="2.json")
    both = ranklens.compare(["1.json", "2.json"])
    rows = [result.comparisons[0] for result in (first, second)]
    assert basis(both) == "observed"
    assert both.comparisons[0].difference == approx(np.mean([row.difference for row in rows]))
    # The fits are independent, so their errors add in squares.
    errors = np.hypot(*(row.std_error for row in rows)) / 2
    assert both.comparisons[0].std_error == approx(errors, rel=0.01)
    weak = both.comparisons[0].curves[1].lift
    assert rows[1].curves[1].lift < weak < both.comparisons[0].lift
    ranklens.estimate(world(loggers=1, seed=3, impressions=500)[0], score="new", save="3.json")
    assert basis(ranklens.compare(["3.json", "1.json", "2.json"])) == "guessed"
