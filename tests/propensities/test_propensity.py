import csv
import math

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from ranklens.io.inputs.curves import Curve, read_curves
from ranklens.storage.locations import Location
from studies.common import simulator
from tests.support.logs import codes, table


def simulated(**options):
    return simulator(**{"impressions": 30_000} | options).table()


def test_two_positions_by_hand():
    """With equal showings, the estimate is the ratio of the rewards, with a binomial error."""
    rows = [
        {
            "query_id": 1,
            "doc_id": ["a", "b"][:: 1 if n % 2 else -1],
            "click": [n < 400, 400 <= n < 500],
        }
        for n in range(1000)
    ]
    second = ranklens.propensity(table(rows)).propensities[1]
    assert second.propensity == approx(0.25)
    assert second.ci_high == approx(0.25 * math.exp(1.959964 * math.sqrt(1 / 400 + 1 / 100)))


@pytest.mark.parametrize(
    ("world", "options"),
    [
        ({"loggers": 2}, {}),
        ({"swaps": 0.5}, {}),
        ({"shuffled": 0.5}, {"randomized": True, "where": "shuffled=1"}),
    ],
)
def test_the_curve_is_found(world, options):
    fit = ranklens.propensity(simulated(eta=0.7, **world), confidence=0.999, **options)
    assert all(
        p.ci_low <= p.position**-0.7 <= p.ci_high < 1.6 * p.position**-0.7 for p in fit.propensities
    )
    assert fit.eta.ci_low < 0.7 < fit.eta.ci_high < 0.8


def test_shuffled_lists_of_different_lengths():
    """Short lists have far better documents, which a click-through curve takes for bias."""
    short, long = (
        simulated(shuffled=1, docs=3, impressions=9000),
        simulated(shuffled=1, attractiveness=0.3, seed=1),
    )
    fit = ranklens.propensity([short, long], randomized=True)
    assert fit.eta.value == approx(1, abs=0.06)
    assert fit.basis == "randomised"
    assert [note.code for note in fit.notes] == ["randomized"]


def test_partitions_do_not_change_the_fit(shrink):
    log = simulated(loggers=3, impressions=3000)
    whole = ranklens.propensity(log)
    shrink(500)
    assert [p.ci_low for p in ranklens.propensity(log).propensities] == approx(
        [p.ci_low for p in whole.propensities]
    )


@pytest.mark.parametrize("world", [{}, {"swaps": 0.001}, {"loggers": 2, "impressions": 40}])
def test_too_little_movement_is_refused(world, tmp_path):
    with pytest.raises(RanklensError, match="shuffle the top 10"):
        ranklens.propensity(simulated(**world), output="p.csv")
    assert not list(tmp_path.iterdir())


def test_the_file_is_usable_beyond_its_depth_and_carries_its_uncertainty():
    fit = ranklens.propensity(simulated(loggers=2, impressions=2000), output="p.csv")
    with open("p.csv") as file:
        values = [float(row["propensity"]) for row in csv.DictReader(file)]
    assert max(values) == 1
    assert min(values) > 0
    assert "pooled" in {p.source for p in fit.propensities}
    deeper = simulated(docs=12)
    curve = values + [values[-1] * (r / 10) ** -fit.eta.value for r in (11, 12)]
    fitted, exact = (
        ranklens.compare(deeper, score="new", propensities=p).comparisons[0]
        for p in ("p.csv", curve)
    )
    assert fitted.difference == approx(exact.difference)
    assert fitted.std_error > 2 * exact.std_error


@pytest.mark.parametrize("model", ["pbm", "cascade"])
@pytest.mark.parametrize("estimator", ["ips", "snips"])
def test_the_fit_s_error_follows_the_delta_method(model, estimator, tmp_path):
    log, values, loadings = (
        simulated(docs=4, impressions=2000),
        [0.9, 0.5, 0.4, 0.2],
        [0.1, -0.2, 0.3, 0.15],
    )
    lines = [f"{r},{v},{e}" for r, (v, e) in enumerate(zip(values, loadings, strict=True), 1)]
    (tmp_path / "p.csv").write_text(
        "\n".join(
            [
                f"position,{'propensity' if model == 'pbm' else 'continuation'},error_loadings",
                *lines,
            ]
        )
    )
    options = {
        "score": "new",
        "click_model": model,
        "estimator": estimator,
        "metric": ["dcg@3", "clicks@3" if model == "pbm" else "top@1"],
    }
    nudged = [v * math.exp(1e-6 * e) for v, e in zip(values, loadings, strict=True)]
    results = (
        ranklens.estimate(log, propensities=p, **options).comparisons
        for p in ("p.csv", values, nudged)
    )
    for fitted, exact, moved in zip(*results, strict=True):
        assert fitted.std_error == approx(
            math.hypot(exact.std_error, (moved.difference - exact.difference) * 1e6), rel=1e-4
        )


def test_a_curve_per_segment():
    log = simulated(loggers=3, device=["mobile=1.4", "-desk=0.5"])
    fit = ranklens.propensity(log, by="device", output="p.csv")
    assert {eta.segment["device"]: eta.value for eta in fit.etas} == approx(
        {"mobile": 1.4, "-desk": 0.5}, abs=0.08
    )
    assert "propensity_mismatch" not in codes(ranklens.diagnose(log, propensities="p.csv"))


def test_cascade():
    log = simulated(continuation=0.6)
    top = ranklens.propensity(log, click_model="cascade", output="c.csv").propensities[0]
    assert top.ci_low < 0.6 < top.ci_high < 0.7
    assert (
        ranklens.compare(log, score="new", click_model="cascade", propensities="c.csv").verdict
        == "better"
    )


def test_diagnose_tests_the_given_propensities():
    log = simulated(loggers=2, eta=0.7)
    assert "propensity_mismatch" in codes(ranklens.diagnose(log, eta=1))
    assert not ranklens.diagnose(log, eta=0.7).warnings


def test_a_fixed_order_is_not_taken_for_shuffled():
    with pytest.raises(RanklensError, match="was not shuffled"):
        ranklens.propensity(simulated(), randomized=True)


def test_a_result_gives_exactly_what_its_file_gives(tmp_path):
    log = simulated(loggers=3, device=["b=1.4", "a=0.5"], impressions=6000)
    fit = ranklens.propensity(log, by="device", output="p.csv")
    scratch = Location.of(str(tmp_path))
    from_file = read_curves("p.csv", "pbm", "utf-8", scratch)
    assert read_curves(fit, "pbm", "utf-8", scratch) == from_file
    with pytest.raises(RanklensError, match="fitted for --click-model pbm"):
        read_curves(fit, "cascade", "utf-8", scratch)


@pytest.mark.parametrize("given", [[1, 0.5], (1, 0.5), np.array([1, 0.5], np.float32), "1, 0.5"])
def test_numbers_are_a_curve(given):
    assert read_curves(given, "pbm", "utf-8", None) == [Curve([1, 0.5])]


@pytest.mark.parametrize("given", [[], [1, 0], [1, None], np.ones((2, 2)), {1: 1}, [1, np.nan]])
def test_other_things_are_not(given):
    with pytest.raises(RanklensError, match="is not a probability"):
        read_curves(given, "pbm", "utf-8", None)


def shifted_by_one(lengths):
    """The second arm moves every document up by one, so only neighbouring positions are linked."""
    impression = np.arange(len(lengths)).repeat(lengths)
    position = np.concatenate([np.arange(1, length + 1) for length in lengths])
    columns = {"impression_id": impression, "query_id": 0 * position, "position": position}
    columns |= {"doc_id": position + impression % 2, "arm": impression % 2}
    click = np.random.default_rng(0).random(len(position)) < 0.9 / position
    return pa.table(columns | {"click": click})


@pytest.mark.parametrize("arm", [None, "arm"])
def test_a_long_chain_of_thin_links_is_not_taken_for_a_measurement(arm):
    with pytest.raises(RanklensError, match="too few"):
        ranklens.propensity(shifted_by_one([60] * 2400), arm=arm)
    fit = ranklens.propensity(shifted_by_one([6] * 9000 + [200] * 200), arm=arm, confidence=0.999)
    assert len(fit.propensities) == 200
    assert all(p.ci_low <= 1 / p.position <= p.ci_high for p in fit.propensities)
