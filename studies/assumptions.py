"""How often the gate is wrong, and how often it decides, where an assumption does not hold."""

import sys
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

import ranklens
from ranklens.metrics import Metric
from ranklens.simulation.truth import truth_of
from ranklens.simulation.world import Policy
from studies.common import log_of, over_seeds, print_table, simulator

WORLDS = {
    "η = 1": {},
    "η = 0.55": {"eta": 0.55},
    "η = 1.4": {"eta": 1.4},
    "trust bias": {"trust": 0.2},
    "personalised order": {"personalised": 0.7},
    "drift": {"drift": 0.3},
    "users stop reading": {"continuation": 0.5},
    "changes only desktop": {"device": ["desktop=0.6", "mobile=1.4"]},
}
UNFITTED = {"column": "query="}  # as with one fixed ranker, the log then tells nothing of the curve
BASES = {
    "randomised": {"arm": "arm"},
    "observed": {},
    "stated": UNFITTED,  # the true η, give or take 0.1
    "guessed": UNFITTED,
    "η = 1, trusted": {"eta": 1, "trust_propensities": True},
}
LIFTS = (-0.01, 0.01, 0.05, 0.12)
KINSHIPS = (0.9, 0.3)  # the correlation of a candidate's errors with production's
DCG = [Metric.parse("dcg@10")]


def candidate(source, kinship, lift, seed):
    """A ranker whose noise is tuned until its true lift is this."""
    world = source.world
    own = world.policy(1, seed).noisy_grades - world.grades
    shared = (source.loggers[0].noisy_grades - world.grades) / source.scenario.logging_noise
    errors = kinship * shared + (1 - kinship**2) ** 0.5 * own
    low, high = 0.0, 6.0
    for _ in range(14):
        policy = Policy(world.grades + (low + high) / 2 * errors)
        logged, new = truth_of(replace(source, scores={"new": policy}), DCG)
        too_good = new.ips / logged.ips - 1 > lift
        low, high = ((low + high) / 2, high) if too_good else (low, (low + high) / 2)
    return policy


@cache
def source_of(name, group, impressions):
    """Each group of logs has a world and candidates of its own."""
    sizes = {"impressions": impressions, "queries": 1000, "loggers": 2, "logging_noise": 2}
    source = simulator(world_seed=100 * group + 1, **sizes | WORLDS[name])
    # Half of the traffic has to carry the whole lift.
    factor = 2 if "desktop" in name else 1
    scores = {
        f"c{number}": candidate(source, kinship, lift * factor, 10_000 + group)
        for number, (lift, kinship) in enumerate(product(LIFTS, KINSHIPS))
    }
    return replace(source, scores=scores)


def trial(name, seed, bases=tuple(BASES), impressions=100_000):
    """For each basis: false verdicts at ±1%, then right ones at ±1%, +5% and +12%."""
    source = source_of(name, seed // 5, impressions)
    log, names = log_of(source, seed), list(source.scores)
    eta = source.scenario.eta
    if "desktop" in name:
        eta, on_desktop = 0.6, np.asarray(log["device"]) == "desktop"
        for column in names:
            scores = np.where(on_desktop, log[column], -log["position"].to_numpy())
            log = log.set_column(log.column_names.index(column), column, [scores])
    shares = []
    for basis in bases:
        options = BASES[basis] | ({"eta": (eta - 0.1, eta + 0.1)} if basis == "stated" else {})
        if basis == "stated" and source.scenario.continuation:
            options = UNFITTED | {"click_model": "cascade", "propensities": 0.5}
        # Each candidate is judged at 95%, as if it were alone.
        confidence = 1 - 0.05 * len(names)
        result = ranklens.compare(
            log, score=names, estimator="ips", confidence=confidence, **options
        )
        signs = [{"worse": -1, "inconclusive": 0}.get(own, 1) for own in result.verdicts.values()]
        agreement = np.reshape(signs, (len(LIFTS), -1)) * np.sign(LIFTS)[:, None]
        small, *others = np.split(agreement, [2, 3])
        shares += [(small < 0).mean(), *((own > 0).mean() for own in (small, *others))]
    return shares


def main(names, logs=20):
    found = {name: over_seeds(partial(trial, name), logs).mean(axis=0) for name in names}
    found = {name: shares.reshape(len(BASES), -1) for name, shares in found.items()}
    found["all"] = np.mean(list(found.values()), axis=0)
    rows = (
        [name, *(f"{false:.1%}; {a:.0%}, {b:.0%}, {c:.0%}" for false, a, b, c in shares)]
        for name, shares in found.items()
    )
    print_table(["world", *BASES], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or WORLDS)
