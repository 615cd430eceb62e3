import json
import shlex

import pytest
from pytest import approx

import ranklens
from ranklens.commands import simulate as simulating
from ranklens.simulation.scenario import Scenario


def test_the_standard_world_and_the_command_to_try_next(cli):
    printed = json.loads(cli("simulate", "log.parquet", "--format", "json").stdout)
    truth = next(t for t in printed["truth"] if (t["ranker"], t["metric"]) == ("new", "dcg@5"))
    assert (truth["ips"], truth["snips"]) == approx((0.9284, 0.7356), abs=5e-5)
    done = cli(*shlex.split(printed["next_command"])[1:])
    assert done.stdout.startswith("new scores higher than logged")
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
        {"continuation": 0.5, "rewards": "revenue"},
        {"device": ["a=0.5", "b=1.5"], "users": 3000, "days": 3},
    ],
)
def test_estimates_find_the_truth(world, cli):
    result = simulating.run(
        "log.csv.gz" if "swaps" in world else "log.parquet",
        Scenario.of(world | {"impressions": 40_000}),
    )
    found = json.loads(cli(*shlex.split(result.next_command)[1:], "--format", "json").stdout)[
        "estimates"
    ]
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
