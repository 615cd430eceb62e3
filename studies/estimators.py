"""Bias, error and coverage of every estimator in every world."""

from functools import cache, partial

import numpy as np

import ranklens
from ranklens.metrics import Metric
from ranklens.simulation.truth import truth_of
from studies.common import log_of, over_seeds, print_table, simulator

WORLDS = {
    "standard": {},
    "η = 2, four rankers": {"eta": 2, "loggers": 4},
    "top 4 shown, 12 rankers": {"depth": 4, "loggers": 12, "logging_noise": 3},
    "rare queries, four rankers": {"queries": 2000, "loggers": 4},
    "cascade users": {"continuation": 0.4},
    "shuffled, η = 0.5 taken for 1": {"shuffled": 1, "eta": 0.5},
}
ESTIMATORS = ("ips", "snips", "ips, clip 5", "pooled", "cascade", "probability")


@cache
def world_of(name):
    source = simulator(impressions=3000, **WORLDS[name])
    truths = truth_of(source, [Metric("dcg", 5)]) + (
        truth_of(source, [Metric("clicks", 10)]) if "shuffled" in name else []
    )
    return source, {truth.metric: truth for truth in truths if truth.ranker == "new"}


def trial(name, estimator, seed):
    """The estimate as a share of the truth, and whether its interval holds the truth."""
    source, truths = world_of(name)
    log, truth = log_of(source, seed), truths["dcg@5"].value
    eta = 1 if "shuffled" in name else source.scenario.eta
    options = {"score": "new", "metric": "dcg@5", "eta": eta, "estimator": "ips"}
    if estimator == "probability":
        place = source.scores["new"].order.argsort(axis=1).take(log["doc_id"].to_numpy()) + 1
        log = log.append_column("pi", [(place == log["position"].to_numpy()) * 1.0]).append_column(
            "mu", [np.full(len(log), 0.1)]
        )
        options, truth = (
            {"probability": "pi", "column": "logging_probability=mu", "estimator": "ips"},
            truths["clicks@10"].value,
        )
    elif estimator == "cascade":
        options |= {"eta": None, "click_model": "cascade", "propensities": 0.4}
    elif estimator == "ips, clip 5":
        options["clip"] = 5
    else:
        options["estimator"] = estimator
        truth *= truths["dcg@5"].snips / truths["dcg@5"].ips if estimator == "snips" else 1
    found = ranklens.estimate(log, **options).estimates[1]
    return found.value / truth, found.ci_low <= truth <= found.ci_high


def figures(name, estimator, logs):
    """Bias, root mean squared error and coverage."""
    shares, covered = over_seeds(partial(trial, name, estimator), logs).T
    return shares.mean() - 1, np.sqrt(np.mean((shares - 1) ** 2)), covered.mean()


def cell(name, estimator):
    if estimator == "probability" and "shuffled" not in name:
        return "does not apply"
    return "{:+z.1%} / {:.1%} / {:.0%}".format(*figures(name, estimator, 500))


if __name__ == "__main__":
    print_table(
        ["world", *ESTIMATORS], ([name, *(cell(name, e) for e in ESTIMATORS)] for name in WORLDS)
    )
