"""The values that the estimates of a simulated log should find, computed exactly from its world."""

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import RanklensError
from ranklens.metrics import Metric
from ranklens.options import LOGGED
from ranklens.results.simulation import Truth
from ranklens.simulation.simulator import MEAN_REWARD, Simulator


def truth_of(simulator: Simulator, metrics: list[Metric]) -> list[Truth]:
    world, depth, scenario = simulator.world, simulator.depth, simulator.scenario
    shown_share = np.mean(
        [logger.order.argsort(axis=1) < depth for logger in simulator.loggers], axis=0
    )
    logged = np.mean([world.by_place(logger)[:depth] for logger in simulator.loggers], axis=0)
    swapped = np.append(logged.mean(), logged[1:] + (logged[0] - logged[1:]) / depth)
    logged = logged + scenario.swaps * (swapped - logged)
    logged = logged + scenario.shuffled * (logged.mean() - logged)
    runs = {name: world.in_every_context(run) for name, run in simulator.runs.items()}
    policies = (simulator.scores | runs).items()
    places = {LOGGED: (logged, logged)} | {
        n: (world.by_place(p, shown_share), world.by_place(p)) for n, p in policies
    }
    truths = []
    for metric in metrics:
        if metric.family == "clicks" and scenario.continuation:
            raise RanklensError(
                "clicks@k needs a chance of looking per position, which cascade users lack."
            )
        for ranker, (seen, whole) in places.items():
            gain, value = (gathered(metric, each, simulator.propensities) for each in (seen, whole))
            mean, total = MEAN_REWARD[scenario.rewards], float(logged.sum())
            snips = gain / total if total else None
            truths.append(Truth(ranker, str(metric), gain * mean, snips, value * mean))
    return truths


def gathered(metric: Metric, by_place: Array, propensities: Array | None = None) -> float:
    """The metric of an order with this attractiveness at each place."""
    discounts = metric.discount(propensities).values.mean(axis=0)
    return float(discounts.take(np.arange(1, len(by_place) + 1), mode="clip") @ by_place)
