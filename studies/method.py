"""Bias, spread and coverage of ips and snips in the standard world."""

import warnings
from functools import partial

from ranklens.offpolicy import (
    ClickWorld,
    DegenerateWeightsWarning,
    Propensity,
    dcg_discount,
    ips,
    snips,
    weight_diagnostics,
)
from studies.common import over_seeds, print_table

WORLD = ClickWorld.random(n_queries=100, docs_per_query=10, seed=1)
LOGGER, CANDIDATE = WORLD.policy(noise=1.5, seed=2), WORLD.policy(noise=0.3, seed=3)
CURVE, METRIC = Propensity.power(depth=10, eta=1), dcg_discount(5)
V = WORLD.value(CANDIDATE, METRIC)
R = V / WORLD.attractiveness.sum(axis=1).mean()


def both(impressions, clip, seed):
    log = WORLD.simulate(LOGGER, CURVE, n_impressions=impressions, seed=seed)
    return [estimator(log, CANDIDATE, CURVE, METRIC, clip) for estimator in (ips, snips)]


def values(clip, seed):
    return [estimate.value for estimate in both(3000, clip, seed)]


def covered(impressions, seed):
    return [
        e.ci_low <= truth <= e.ci_high
        for e, truth in zip(both(impressions, None, seed), (V, R), strict=True)
    ]


def deep_lists(eta, clip, seed):
    """ESS as a share of the rewarded rows, and whether the warning fired."""
    world, curve = ClickWorld.random(100, 50, seed=1), Propensity.power(50, eta)
    log = world.simulate(world.policy(1.5, 2), curve, n_impressions=3000, seed=seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DegenerateWeightsWarning)
        ips(log, world.policy(0.3, 3), curve, METRIC, clip)
    weights = weight_diagnostics(log, curve, clip)
    return weights.ess / weights.count, any(w.category is DegenerateWeightsWarning for w in caught)


if __name__ == "__main__":
    print(f"V = {V:.4f}, R = {R:.4f}\n")
    found = {clip: over_seeds(partial(values, clip), 200).T for clip in (None, 5, 2)}
    print_table(
        ["clip", "ips mean (spread)", "snips mean (spread)"],
        (
            [str(clip or "none"), *(f"{v.mean():.3f} ({v.std() / v.mean():.1%})" for v in pair)]
            for clip, pair in found.items()
        ),
    )
    print_table(
        ["impressions", "ips coverage", "snips coverage"],
        (
            [f"{n:,}", *(f"{c:.1%}" for c in over_seeds(partial(covered, n), 1000).mean(axis=0))]
            for n in (1000, 2000)
        ),
    )
    print_table(
        ["η", "clip", "ESS / rewarded rows", "logs that warn"],
        (
            [
                str(eta),
                str(clip or "none"),
                *(f"{x:.0%}" for x in over_seeds(partial(deep_lists, eta, clip), 100).mean(axis=0)),
            ]
            for eta, clip in ((1, None), (2, None), (2, 20))
        ),
    )
