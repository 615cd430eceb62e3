"""How often the back-test raises a false alarm, and how often it catches a wrong curve."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import ranklens
from studies.common import log_of, over_seeds, print_table, simulator

# The world, and the curve: the true one, an η, an earlier log's observed fit, or none.
RIGHT = {
    "the true curve": ({}, "true"),
    "the true curve, personalised order": ({"personalised": 1}, "true"),
    "the true curve, drift": ({"drift": 0.4}, "true"),
    "the true curve, trust bias": ({"trust": 0.2}, "true"),
    "the true curve, revenue": ({"rewards": "revenue"}, "true"),
    "the true curve, returning users": ({"users": 5000, "personalised": 1}, "true"),
    "the true curve, top 5 of 10 shown": ({"depth": 5}, "true"),
    "none given": ({}, None),
    "none given, trust bias": ({"trust": 0.2}, None),
}
WRONG = {
    "η too high by 0.2": ({}, 1.2),
    "η too low by 0.2": ({}, 0.8),
    "an observed fit, personalised order": ({"personalised": 1}, "observed"),
    "an observed fit, drift": ({"drift": 0.4}, "observed"),
}
CASES = RIGHT | WRONG


@cache
def source_of(name, impressions):
    return simulator(
        **CASES[name][0], loggers=2, impressions=impressions, queries=impressions // 100
    )


def true_lift(source):
    """Of arm 2 over arm 1, in reward per impression."""
    looks, positions = source.propensities[0], np.arange(1, source.depth + 1)
    first, second = (
        (source.world.by_place(logger)[: source.depth] + source.scenario.trust / positions) @ looks
        for logger in source.loggers
    )
    return second / first - 1


def trial(name, seed, impressions=200_000):
    """Whether it agrees, disagrees or cannot tell; whether each interval holds the true lift."""
    source, curve = source_of(name, impressions), CASES[name][1]
    with tempfile.TemporaryDirectory() as folder:
        given = {"eta": curve}
        if curve == "true":
            given = {"propensities": Path(folder, "true.csv")}
            lines = [f"{k},{1 / k},{source.scenario.trust}\n" for k in range(1, 11)]
            given["propensities"].write_text("".join(["position,propensity,trust_bias\n", *lines]))
        elif curve == "observed":
            given = {"propensities": ranklens.propensity(log_of(source, seed + 10**6))}
        (row,) = ranklens.backtest(log_of(source, seed), arm="arm", **given).backtests
    lift = true_lift(source)
    return (
        *(row.agrees is finding for finding in (True, False, None)),
        row.observed_lift_low <= lift <= row.observed_lift_high,
        row.predicted_lift_low <= lift <= row.predicted_lift_high,
    )


def rates(name, logs, impressions):
    found = over_seeds(partial(trial, name, impressions=impressions), logs)
    return [name, *(f"{rate:.1%}" for rate in found.mean(axis=0))]


if __name__ == "__main__":
    headers = ["curve", "agrees", "disagrees", "cannot tell", "observed covers", "predicted covers"]
    print_table(headers, (rates(name, 200, 50_000) for name in RIGHT))
    print_table(headers, (rates(name, 40, 200_000) for name in WRONG))
