import math
import random

import pytest
from pytest import approx

import ranklens
from studies.common import simulator
from tests.support import reference
from tests.support.logs import changed, rough_log, run_rows, table, tidy_log

METRICS = ["dcg@5", "top@3", "rr@20", "clicks@6"]
LOGS = {
    "tidy": tidy_log,
    "rough": rough_log,
    "long": lambda seed: rough_log(seed, impressions=12, longest=260),
    "tidy and long": lambda seed: tidy_log(seed, impressions=20, length=40),
}


def power(position):
    return position**-0.8


def check(result, log, rankers, propensity, **how):
    paired = result.comparison_of()
    for row in result.estimates:
        if row.estimator == "ips":
            found = reference.evaluate(log, rankers[row.ranker], row.metric, propensity, **how)
            for twin in (
                e for e in result.estimates if (e.ranker, e.metric) == (row.ranker, row.metric)
            ):
                assert (twin.value, twin.std_error) == approx(found[twin.estimator])
                if versus := paired.get((row.ranker, row.metric, twin.estimator, "")):
                    assert (versus.difference, versus.std_error) == approx(
                        found[f"{twin.estimator} difference"]
                    )
            assert (row.ess, row.n_clipped) == approx((found["ess"], found["n_clipped"]))
            assert (row.unshown_share or 0) == approx(found["unshown_share"], abs=1e-9)
            if versus := paired.get((row.ranker, row.metric, "ips", "")):
                assert (versus.ci_low, versus.ci_high) == approx(
                    reference.guarded_interval(found, log)
                )


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    ("seed", "missing", "clip"), [(1, "logged", None), (2, "zero", 2.5), (3, "logged", 4)]
)
def test_every_kind_of_ranker_and_metric(kind, seed, missing, clip):
    log = LOGS[kind](seed)
    lists = {row["impression_id"]: row["query_id"] for row in log if row["impression_id"] % 7}
    runs = {
        "by_query": run_rows(seed, ties=seed != 3),
        "other": run_rows(seed + 9),
        "by_id": run_rows(seed, lists, "impression_id"),
    }
    result = ranklens.estimate(
        table(log),
        score="new",
        rank="order",
        run={name: table(rows) for name, rows in runs.items()},
        eta=0.8,
        metric=METRICS,
        missing=missing,
        clip=clip,
    )
    rankers = {
        "logged": reference.Logged(),
        "new": reference.Score("new"),
        "order": reference.Rank("order"),
        "by_query": reference.Run(runs["by_query"]),
        "other": reference.Run(runs["other"]),
        "by_id": reference.Run(runs["by_id"], "impression_id"),
    }
    check(result, log, rankers, power, missing=missing, clip=clip or math.inf)


@pytest.mark.parametrize("kind", ["tidy", "rough"])
def test_another_baseline(kind):
    log = LOGS[kind](4)
    result = ranklens.compare(table(log), score="new", rank="order", eta=0.8, baseline="order")
    found = reference.evaluate(
        log, reference.Score("new"), "dcg@10", power, baseline=reference.Rank("order")
    )
    row = result.comparisons[0]
    assert (row.difference, row.std_error) == approx(found["ips difference"])
    assert (row.ci_low, row.ci_high) == approx(reference.guarded_interval(found, log))


def test_propensities_from_a_list():
    log, curve = rough_log(5), [1, 0.5, 0.6, 0.3, 0.2, 0.2, 0.1, 0.15, 0.05, 0.04]
    result = ranklens.estimate(table(log), score="new", propensities=curve, metric=METRICS)
    check(
        result,
        log,
        {"logged": reference.Logged(), "new": reference.Score("new")},
        lambda r: curve[r - 1],
    )


def test_propensities_from_a_column():
    rng = random.Random(0)
    log = changed(rough_log(6), propensity=lambda row: row["position"] and rng.uniform(0.05, 1))
    result = ranklens.estimate(table(log), score="new", column={"propensity": "propensity"}, clip=8)
    check(result, log, {"logged": reference.Logged(), "new": reference.Score("new")}, None, clip=8)


def test_a_curve_per_segment(tmp_path):
    log, etas = tidy_log(7), {"mobile": 1.5, "desktop": 0.5, "tablet": 1}
    lines = [f"{device},{r},{r**-eta}" for device, eta in etas.items() for r in range(1, 6)]
    (tmp_path / "p.csv").write_text("\n".join(["device,position,propensity", *lines]))
    result = ranklens.estimate(
        table(log), score="new", propensities="p.csv", metric="clicks@4", by="device"
    )
    for row in result.estimates:
        if row.segment and (row.ranker, row.estimator) == ("new", "ips"):
            own, eta = (
                [r for r in log if r["device"] == row.segment["device"]],
                etas[row.segment["device"]],
            )
            found = reference.evaluate(
                own, reference.Score("new"), "clicks@4", lambda r, eta=eta: r**-eta
            )
            assert (row.value, row.std_error) == approx(found["ips"])
    assert len(result.estimates) == 16


def test_cascade_propensities_follow_from_the_rewards_above():
    log, onward = rough_log(8), [0.7, 0.5, 0.4]
    explicit = []
    for rows in reference.impressions_of(log):
        chance = 1.0
        for row in rows:
            explicit.append(row | {"propensity": chance})
            chance *= onward[min(row["position"], 3) - 1] if row["click"] else 1
    result = ranklens.estimate(table(log), score="new", click_model="cascade", propensities=onward)
    check(result, explicit, {"logged": reference.Logged(), "new": reference.Score("new")}, None)


@pytest.mark.parametrize("kind", ["tidy", "rough"])
def test_pooled(kind, shrink):
    shrink(60)
    log, run = LOGS[kind](9), run_rows(9)
    rankers = {
        "logged": reference.Logged(),
        "new": reference.Score("new"),
        "run": reference.Run(run),
    }
    result = ranklens.estimate(
        table(log),
        score="new",
        run=table(run),
        eta=0.8,
        estimator="pooled",
        metric=["dcg@4", "clicks@5"],
        by="device",
    )
    assert len(result.estimates) >= 18
    for row in result.estimates:
        own = [r for r in log if not row.segment or r["device"] == row.segment["device"]]
        terms = reference.pooled_terms(own, rankers[row.ranker], row.metric, power)
        assert (row.value, row.std_error) == approx(reference.ratio(terms, [1] * len(terms)))


def test_randomised_candidates():
    rng = random.Random(1)
    log = [
        {"click": int(rng.random() < 0.3), "mu": rng.uniform(0.1, 1), "pi": rng.random()}
        for _ in range(1500)
    ]
    result = ranklens.estimate(
        table(log), probability=["pi", "flat=1/4"], column={"logging_probability": "mu"}
    )
    values = {(e.ranker, e.estimator): (e.value, e.std_error) for e in result.estimates}
    for name, chance in (
        ("pi", lambda row: row["pi"]),
        ("flat", lambda row: 0.25),
        ("logged", lambda row: row["mu"]),
    ):
        weights = [chance(row) / row["mu"] for row in log]
        gains = [row["click"] * weight for row, weight in zip(log, weights, strict=True)]
        assert values[name, "ips"] == approx(reference.ratio(gains, [1] * len(log)))
        assert values[name, "snips"] == approx(reference.ratio(gains, weights))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("odd_share", [0, 0.3])
def test_runs_that_mostly_list_just_the_shown_documents(ties, odd_share):
    rng, log = random.Random(3), []
    for number in range(150):
        query, docs = number % 6, rng.sample(range(5), 5)
        positions = rng.choice([[1, 2, 3, 4, 5], [1, 2, 4, 5, 7]])
        if rng.random() < odd_share:
            docs, positions = rng.choice(
                [
                    ([*docs[:4], docs[0]], positions),
                    ([*docs[:4], 9], positions),
                    ([0, *docs], [*positions, 8]),  # the id 0 has the key 0
                    ([doc for doc in docs if doc], positions[:4]),
                    (docs, [*positions[:4], None]),
                ]
            )
        for doc, position in zip(docs, positions, strict=True):
            click = int(bool(position) and rng.random() < 0.3)
            described = {"impression_id": number, "query_id": query, "doc_id": doc}
            log.append(described | {"position": position, "click": click})
    runs = {
        name: [
            {"query_id": query, "doc_id": doc, "score": rng.randrange(3) if ties else rng.random()}
            for query in range(6)
            for doc in range(5 + (name == "second" and query == 0 and odd_share > 0))
        ]
        for name in ("first", "second")
    }
    result = ranklens.estimate(
        table(log), run={name: table(run) for name, run in runs.items()}, eta=0.8, metric=METRICS
    )
    rankers = {name: reference.Run(run) for name, run in runs.items()}
    check(result, log, rankers | {"logged": reference.Logged()}, power)
    unlisted = sum(row["doc_id"] == 9 for row in log)
    assert result.counts["unranked_rows"] == {"first": unlisted, "second": unlisted}


@pytest.mark.parametrize("seed", range(4))
def test_candidates_that_move_a_few_unrewarded_rows(seed):
    """Only the search for extremes meets those rows, and the intervals depend on them."""
    rng = random.Random(seed)
    log = changed(tidy_log(seed, 300), new=lambda r: -r["position"], order=lambda r: r["position"])
    quiet = [rows for rows in reference.impressions_of(log[500:]) if not rows[3]["click"]]
    quiet = [rows for rows in quiet if not (rows[2]["click"] or rows[4]["click"])]
    swapped, tied = rng.sample(quiet, 2)
    swapped[3]["order"], swapped[4]["order"], tied[3]["new"] = 5, 4, tied[2]["new"]
    result = ranklens.estimate(table(log), score="new", rank="order", eta=0.8, metric="dcg@5")
    rankers = {"new": reference.Score("new"), "order": reference.Rank("order")}
    check(result, log, rankers | {"logged": reference.Logged()}, power)
    assert all(row.ci_low < 0 < row.ci_high for row in result.comparisons)


@pytest.mark.parametrize("options", [{"metric": "clicks@5"}, {"clip": 3}, {}])
def test_pooled_carries_the_errors_of_a_fit_as_ips_does(options):
    """Under one fixed ranker, the two are the same estimator."""
    curve = ranklens.propensity(simulator(impressions=5000, loggers=2).table())
    log = simulator(impressions=3000, seed=1).table()
    by_ips, by_pooled = ranklens.estimate(
        log, score="new", propensities=curve, estimator=["ips", "pooled"], **options
    ).comparisons
    assert by_pooled.difference == pytest.approx(by_ips.difference)
    assert by_pooled.std_error == pytest.approx(by_ips.std_error)
