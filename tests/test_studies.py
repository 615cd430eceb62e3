"""Quick, seeded slices of the studies, with bounds that allow for their few logs."""

from functools import partial

import pytest
from pytest import approx

from studies import assumptions, calibrate, estimators, fitting, method
from studies.common import over_seeds


def test_the_standard_world():
    assert approx((0.9284, 0.7356), abs=5e-5) == (method.V, method.R)


@pytest.mark.parametrize(("clip", "means"), [(None, (0.928, 0.735)), (2, (0.745, 0.780))])
def test_the_means_of_ips_and_snips(clip, means):
    assert over_seeds(partial(method.values, clip), 30).mean(axis=0) == approx(means, abs=0.012)


def test_values_are_covered():
    assert over_seeds(partial(method.covered, 1000), 300).mean(axis=0) == approx(
        [0.95, 0.95], abs=0.045
    )


def test_low_ess_warns_until_clipped():
    assert method.deep_lists(1, None, 0) == (approx(0.35, abs=0.05), False)
    assert method.deep_lists(2, None, 0) == (approx(0.04, abs=0.025), True)
    assert not method.deep_lists(2, 20, 0)[1]


@pytest.mark.parametrize(
    ("name", "logs"),
    [
        ("η = 2, 50 positions", 120),
        ("1% of impressions clicked", 199),
        ("heavy users", 120),
        ("30 daily looks", 40),
    ],
)
def test_the_gate_errs_rarely_where_the_plain_interval_errs_often(name, logs):
    better, worse, *plain, _ = over_seeds(partial(calibrate.trial, name, 0), logs).mean(axis=0)
    assert max(better, worse) <= 0.05
    assert sum(plain) > better + worse


@pytest.mark.parametrize("name", ["the best of ten, --any", "a guardrail"])
def test_a_tie_seldom_passes_and_a_gain_often_does(name):
    assert over_seeds(partial(calibrate.trial, name, 0), 40)[:, 0].mean() <= 0.075
    assert over_seeds(partial(calibrate.trial, name, calibrate.STRONG), 5)[:, 0].all()


@pytest.mark.parametrize("world", ["η = 0.55", "personalised order"])
def test_a_wrong_assumption_gives_no_false_verdict(world):
    bases = ("randomised", "observed", "guessed")
    shares = assumptions.trial(world, 0, bases, impressions=40_000)
    assert shares[::4] == [0, 0, 0]
    assert shares[2] == 1  # with arms, every gain of 5% is found


def test_caution_costs_little_in_the_standard_world():
    found, _, _, _, width = over_seeds(partial(calibrate.trial, "standard world", 0.05), 40).mean(
        axis=0
    )
    assert found > 0.8
    assert width < 1.15


@pytest.mark.parametrize(
    ("world", "estimator"),
    [
        ("top 4 shown, 12 rankers", "pooled"),
        ("cascade users", "cascade"),
        ("shuffled, η = 0.5 taken for 1", "probability"),
    ],
)
def test_each_correction_is_unbiased_where_ips_is_not(world, estimator):
    assert abs(estimators.figures(world, estimator, 20)[0]) < 0.04
    assert abs(estimators.figures(world, "ips", 5)[0]) > 0.1


def test_a_fit_from_two_rankers_is_close():
    assert fitting.fit_trial("two rankers, 100,000 impressions", 0)[1] ** 0.5 < 0.012
