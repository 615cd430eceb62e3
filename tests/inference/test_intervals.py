import math
import statistics
from collections import defaultdict

import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens.inference.distributions import chi_square_tail, critical_value
from ranklens.summary.segments import buckets_of
from tests.support import reference
from tests.support.logs import changed, codes, table, tidy_log

BUCKETS = [953, 510, 370, 1024]


@pytest.mark.parametrize(
    ("alpha", "degrees", "value"),
    [
        (0.05, 1, 12.706),
        (0.05, 2, 4.303),
        (0.05, 5, 2.571),
        (0.01, 30, 2.750),
        (0.05, 1000, 1.962),
        (0.05, None, 1.960),
    ],
)
def test_critical_values_match_the_printed_tables(alpha, degrees, value):
    assert critical_value(alpha, degrees) == approx(value, abs=6e-4)


@pytest.mark.parametrize(
    ("statistic", "degrees", "tail"),
    [(3.841, 1, 0.05), (9.210, 2, 0.01), (16.919, 9, 0.05), (124.342, 100, 0.05)],
)
def test_chi_square_tails_match_the_printed_tables(statistic, degrees, tail):
    assert chi_square_tail(statistic, degrees) == approx(tail, rel=1e-3)


def test_the_buckets_of_saved_summaries_never_change():
    assert buckets_of(pa.array([b"7", b"alice", b"x" * 50, b""])).tolist() == BUCKETS
    assert buckets_of(pa.array([7])).tolist() == BUCKETS[:1]


@pytest.mark.parametrize("role", ["user", "query"])
def test_a_cluster_is_one_unit_and_a_row_without_one_its_own(role):
    log = changed(
        tidy_log(),
        user_id=lambda row: f"u{row['impression_id'] % 9}" if row["impression_id"] > 3 else None,
    )
    terms, units = (
        reference.evaluate(log, reference.Logged(), "dcg@10", lambda r: 1 / r)["terms"],
        defaultdict(list),
    )
    for term, (row, *_) in zip(terms, reference.impressions_of(log), strict=True):
        units[
            ("own", row["impression_id"]) if row[f"{role}_id"] is None else row[f"{role}_id"]
        ].append(term)
    value, error = reference.ratio(
        [sum(u) for u in units.values()], [len(u) for u in units.values()]
    )
    result = ranklens.estimate(table(log), eta=1, cluster="query" if role == "query" else None)
    effective = 120**2 / sum(len(unit) ** 2 for unit in units.values())
    t = {10: 2.262157, 6: 2.570582}[round(effective)] * math.sqrt(
        (1 - 1 / len(units)) / (1 - 1 / effective)
    )
    found = result.estimates[0]
    assert found.value == approx(value)
    assert found.std_error == approx(error)
    assert found.ci_high == approx(value + t * error)
    assert "few_units" in codes(result)


def test_sequential_intervals_follow_the_confidence_sequence():
    found = ranklens.estimate(table(tidy_log()), sequential=True, horizon=120).estimates[0]
    rho_squared = (-2 * math.log(0.05) + math.log(-2 * math.log(0.05) + 1)) / 120
    radius = math.sqrt(
        2
        * (120 * rho_squared + 1)
        / (120**2 * rho_squared)
        * math.log(math.sqrt(120 * rho_squared + 1) / 0.05)
    )
    assert found.ci_high - found.value == approx(found.std_error * math.sqrt(120) * radius)


def test_the_lift_has_the_error_of_a_ratio():
    log = tidy_log(impressions=2000)
    found, logged = (
        reference.evaluate(log, r, "dcg@10", lambda r: 1 / r)
        for r in (reference.Score("new"), reference.Logged())
    )
    lift, error = reference.ratio(found["differences"], logged["terms"])
    row = ranklens.estimate(table(log), score="new", eta=1).comparisons[0]
    assert row.lift == approx(lift)
    assert 1 <= (row.lift_high - row.lift_low) / (2 * 1.96 * error) < 1.1


def test_huge_rewards_keep_their_small_spread():
    rewards = [1e9 + number % 7 for number in range(500)]
    found = ranklens.estimate({"click": [[reward, 0] for reward in rewards]}).estimates[0]
    assert found.std_error == approx(statistics.stdev(rewards) / math.sqrt(500), rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_one_interval_stands_behind_difference_lift_and_verdict(seed):
    options = {"score": "new", "eta": 1, "trust_propensities": True, "confidence": 0.6}
    log = table(changed(tidy_log(seed, 60), user_id=lambda row: row["impression_id"] % 25))
    by_ips, by_snips = ranklens.compare(log, **options).comparisons
    bounds = [(row.ci_low, row.ci_high) for row in (by_ips, by_snips)]
    bounds.append((by_ips.lift_low, by_ips.lift_high))
    assert len({(low > 0, high > 0) for low, high in bounds}) == 1
    if by_ips.lift_low < 0:
        for estimator in ("ips", "snips"):
            passes, fails = (
                ranklens.compare(log, estimator=estimator, margin=f"{margin}%", **options).verdict
                for margin in (-100.001 * by_ips.lift_low, -99.999 * by_ips.lift_low)
            )
            assert passes == "no_worse"
            assert fails == "inconclusive"
