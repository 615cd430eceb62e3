"""The fit between arms, and the file that records what a curve rests on."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from ranklens.io.inputs.curves import Curve, read_curves
from ranklens.propensities.experiment import cheapest_experiment
from ranklens.storage.locations import Location
from studies import fitting
from studies.common import over_seeds, simulator
from tests.support.logs import codes, table


def simulated(**options):
    return simulator(**{"impressions": 30_000, "loggers": 2} | options).table()


def read(path):
    return read_curves(str(path), "pbm", "utf-8", Location.of(str(Path.cwd())))


def test_two_arms_by_hand():
    """Document a earns 400 at the top and 100 below it, and b earns 200 and 50."""
    rows = [
        {"query_id": 1, "arm": arm, "doc_id": docs, "click": [n < top, n < second]}
        for arm, docs, top, second in (("A", ["a", "b"], 400, 50), ("B", ["b", "a"], 200, 100))
        for n in range(1000)
    ]
    fit = ranklens.propensity(table(rows), arm="arm")
    variance = (400 * 0.6 + 200 * 0.8) / 600**2 + (100 * 0.9 + 50 * 0.95) / 150**2
    assert fit.propensities[1].propensity == approx(0.25)
    assert fit.propensities[1].ci_high == approx(0.25 * math.exp(1.96 * variance**0.5), rel=1e-3)
    assert fit.basis == "randomised"
    assert fit.trust_bias is None
    assert [note.code for note in fit.notes] == ["arms"]


@pytest.mark.parametrize("world", [{"personalised": 1}, {"drift": 0.5, "loggers": 5}])
def test_arms_are_right_where_the_observed_fit_is_too_steep(world):
    log = simulated(eta=0.7, **world)
    between, observed = (
        ranklens.propensity(log, arm="arm", confidence=0.99),
        ranklens.propensity(log),
    )
    assert between.eta.ci_low < 0.7 < between.eta.ci_high < 0.85
    assert between.trust_bias is None
    assert observed.eta.ci_low > 0.8
    assert observed.basis == "observed"
    assert [note.code for note in observed.notes] == ["personalised"]


def test_identical_arms_do_not_pass_the_observed_fit_off_as_randomised():
    log = simulated(loggers=1, personalised=1, queries=600)
    log = log.append_column("half", [log["impression_id"].to_numpy() % 2])
    with pytest.raises(RanklensError, match="much the same positions"):
        ranklens.propensity(log, arm="half")


def test_trust_bias_is_found_and_saved():
    fit = ranklens.propensity(simulated(trust=0.25), arm="arm", output="p.csv", confidence=0.99)
    assert 0.15 < fit.trust_bias.ci_low < 0.25 < fit.trust_bias.ci_high < 0.35
    assert all(p.ci_low <= 1 / p.position <= p.ci_high for p in fit.propensities)
    assert "trust bias" in fit.answer
    assert read("p.csv") == fit.curves
    assert fit.curves[0].basis == "randomised"
    assert len(fit.curves[0].trust_loadings) == len(fit.curves[0].loadings[0])


def test_trust_bias_is_scaled_with_a_curve_that_peaks_below_the_top():
    source = simulator(impressions=60_000, loggers=3, trust=0.25, docs=4)
    source.propensities[0] = [0.5, 0.8, 0.4, 0.3]
    fit = ranklens.propensity(source.table(), arm="arm", confidence=0.99)
    for point, truth in zip(fit.propensities, [0.625, 1, 0.5, 0.375], strict=True):
        assert 0.75 * truth < point.ci_low <= truth <= point.ci_high
    assert fit.trust_bias.ci_low < 0.8 * 0.25 < fit.trust_bias.ci_high < 0.24


def test_thin_positions_are_pooled():
    fit = ranklens.propensity(simulated(docs=40, impressions=8000), arm="arm", confidence=0.999)
    assert fit.propensities[-1].source == "pooled"
    assert all(0 < p.ci_low <= 1 / p.position <= p.ci_high for p in fit.propensities)


@pytest.mark.parametrize("queries", [2, 100])
def test_the_errors_are_as_large_as_they_are_said_to_be(queries):
    source = simulator(
        impressions=10_000, loggers=2, shuffled=0.2, docs=5, queries=queries, personalised=1
    )
    scores = over_seeds(lambda seed: fitting.standard_scores(source, seed), 25)
    assert abs(scores.mean()) < 0.45
    assert 0.6 < scores.std() < 1.2


def test_row_order_and_partitions_do_not_change_the_fit(shrink):
    log = simulated(trust=0.3, impressions=8000, queries=30)
    (whole,) = ranklens.propensity(log, arm="arm").curves
    shrink(4000)
    mixed = log.take(np.random.default_rng(0).permutation(len(log)))
    (again,) = ranklens.propensity(mixed, arm="arm").curves
    assert again.values == approx(whole.values)
    assert again.trust == approx(whole.trust)
    assert np.array(again.loadings) == approx(np.array(whole.loadings), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "arm", "where": "arm=1"}, "only one value"),
        ({"arm": "impression_id"}, "more than 100 values"),
        ({"arm": "arm", "click_model": "cascade"}, "needs no arms"),
        ({"arm": "arm", "randomized": True}, "Choose one"),
        ({"arm": "arm", "by": "arm"}, "cannot also be"),
        ({"arm": "query_id"}, "shown 10 times in each of two arms"),
        ({"arm": "variant"}, "has no column 'variant'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RanklensError, match=message):
        ranklens.propensity(simulated(impressions=500), **options)


def test_diagnose_tests_a_curve_against_the_arms():
    log = simulated(personalised=1)
    assert "propensity_mismatch" in codes(ranklens.diagnose(log, eta=1))
    assert "propensity_mismatch" not in codes(ranklens.diagnose(log, eta=1, arm="arm"))
    assert "propensity_mismatch" in codes(ranklens.diagnose(log, eta=0.6, arm="arm"))


def test_the_first_file_format_still_loads():
    first, second = read(Path(__file__).with_name("first_format.csv"))
    assert first.segment == {"device": "a"}
    assert first.values == approx([1, 0.52163, 0.31912, 0.22268], abs=1e-5)
    assert second.loadings[2] == [0.04045, 0.14592, 0, 0]
    assert second.tail_eta == approx(0.45682, abs=1e-5)
    assert first.basis == "observed"
    assert first.trust == 0


def test_a_file_of_one_s_own_is_stated(tmp_path):
    (tmp_path / "p.csv").write_text("position,propensity,trust_bias\n1,1,0.2\n2,0.5,\n")
    assert read("p.csv") == [Curve([1, 0.5], basis="stated", trust=0.2)]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("basis", "good,good"),
        ("trust_bias", "0.1,0.2"),
        ("trust_bias", "-1,-1"),
        ("error_loadings", "0,x"),
    ],
)
def test_a_damaged_file_is_refused(column, cells, tmp_path):
    first, second = cells.split(",")
    (tmp_path / "p.csv").write_text(f"position,propensity,{column}\n1,1,{first}\n2,0.5,{second}\n")
    with pytest.raises(RanklensError, match=f"p.csv: {column} is"):
        read("p.csv")


def test_a_curve_is_raised_with_its_tail_and_its_errors():
    curve = Curve([1, 0.25], 2, [[0], [0.2]], basis="observed").raised(0.5)
    assert curve == Curve([1, 0.5], 1, [[0], [0.1]], basis="observed")


def test_the_experiment_by_hand():
    """Attractiveness 0.6 and 0.2 earns 0.7 an impression in order, and 0.6 shuffled."""
    text = cheapest_experiment([10_000, 10_000], [6000, 1000], 10_000, curve=1)
    assert "shuffle the top 2 in 10% of the traffic until 3,400 impressions" in text
    assert "3.4 times this log's traffic" in text
    assert "about 340 rewards, 1.4% of all" in text
    assert cheapest_experiment([10_000] * 2, [60_000, 10_000], 10_000, rewarded_rows=7000) == text
    assert "--arm" in cheapest_experiment([5, 5], [0, 0], 5)


def test_the_experiment_works():
    source = fitting.experiment_source({"shuffled": 0.1}, {"personalised": 1})
    error, std_error = fitting.lift_trial(source, 0)[:2]
    assert abs(error) < 3 * std_error < 0.04
