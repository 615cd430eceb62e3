import json
import shlex

import numpy as np
import pytest
from pytest import approx

import ranklens
from ranklens.commands import simulate as simulating
from ranklens.metrics import Metric
from ranklens.simulation.scenario import Scenario
from ranklens.simulation.truth import truth_of
from studies.common import simulator


def test_the_standard_world_and_the_command_to_try_next(cli):
    printed = json.loads(cli("simulate", "log.parquet", "--format", "json").stdout)
    truth = next(t for t in printed["truth"] if (t["ranker"], t["metric"]) == ("new", "dcg@5"))
    assert truth["ips"] == approx(0.9284, abs=5e-5)
    assert truth["snips"] == approx(0.7356, abs=5e-5)
    done = cli(*shlex.split(printed["next_command"])[1:])
    assert "scores higher than logged" in done.stdout
    assert not done.stderr


@pytest.mark.parametrize(
    "world",
    [
        {
            "depth": 4,
            "loggers": 3,
            "run": "listed=0.5",
            "score": "new",
            "metric": ["dcg@6", "clicks@10"],
        },
        {"swaps": 0.4, "shuffled": 0.3, "rewards": "graded", "eta": 0.5},
        {"personalised": 1, "drift": 0.4, "days": 3, "score": "new", "run": "listed"},
        {"continuation": 0.5, "rewards": "revenue"},
        {"device": ["a=0.5", "b=1.5"], "users": 3000, "days": 3},
    ],
)
def test_estimates_find_the_truth(world, cli):
    result = simulating.run(
        "log.csv.gz" if "swaps" in world else "log.parquet",
        Scenario.of(world | {"impressions": 40_000}),
    )
    words = shlex.split(result.next_command)[1:]
    if "--arm" in words:  # the truth is checked under the true curve
        at = words.index("--arm")
        words[at : at + 2] = ["--eta", str(world.get("eta", 1))]
    found = json.loads(cli(*words, "--format", "json").stdout)["estimates"]
    truth = {(t.ranker, t.metric): t for t in result.truth}
    assert len(found) >= 4
    for row in found:
        assert row["value"] == approx(
            getattr(truth[row["ranker"], row["metric"]], row["estimator"]),
            abs=3.5 * row["std_error"],
        )


def test_a_seed_fixes_the_log_and_another_gives_other_impressions(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulating.run(f"{name}.csv", Scenario(impressions=50, seed=seed))
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    assert ranklens.estimate(["a.csv", "c.csv"]).log.impressions == 100


def test_a_seed_gives_the_log_that_the_first_release_gave():
    world = {"loggers": 2, "swaps": 0.2, "shuffled": 0.2, "users": 50, "rewards": "graded"}
    log = simulator(impressions=300, seed=3, device=["a=1", "b=2"], **world).table()
    sums = [int(log[name].to_numpy() @ np.arange(3000)) for name in ("doc_id", "reward")]
    assert sums == [2344212148, 332533]


def test_every_impression_has_an_arm():
    assert set(simulator(impressions=10).table()["arm"].to_pylist()) == {"1"}
    rows = simulator(impressions=300, loggers=2, swaps=0.2, shuffled=0.2).table().to_pylist()
    assert {row["arm"] for row in rows} == {"1", "2", "swapped", "shuffled"}
    assert all((row["arm"] == "shuffled") == row["shuffled"] for row in rows)
    assert all(row["arm"] == str(row["logger"]) for row in rows if row["arm"].isdecimal())


def test_trust_adds_clicks_that_the_truth_leaves_out():
    source = simulator(impressions=40_000, trust=0.3, eta=0.5, personalised=1)
    rates = source.table()["click"].to_numpy().reshape(-1, 10).mean(axis=0)
    positions = np.arange(1, 11)
    attractiveness = rates * positions**0.5 - 0.3 / positions
    truth = truth_of(source, [Metric("top", 1), Metric("top", 10)])
    assert attractiveness[0] == approx(truth[0].ips, abs=0.01)
    assert attractiveness.sum() == approx(truth[2].ips, abs=0.03)


@pytest.mark.parametrize(
    ("world", "orders"), [({"personalised": 2}, 6), ({"drift": 1, "days": 3}, 3)]
)
def test_a_query_has_an_order_for_each_kind_of_user_or_day(world, orders):
    log = simulator(impressions=300, queries=1, **world).table()
    assert len(np.unique(log["doc_id"].to_numpy().reshape(-1, 10), axis=0)) == orders


@pytest.mark.parametrize(
    ("world", "ending"),
    [
        ({"loggers": 2}, "--arm arm"),
        ({"shuffled": 0.1}, "--arm arm"),
        ({"swaps": 0.5}, "--score new"),
        ({}, "--eta 1"),
    ],
)
def test_the_next_command_measures_where_it_can(world, ending):
    assert ranklens.simulate("log.csv", impressions=10, **world).next_command.endswith(ending)
