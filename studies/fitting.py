"""The error of fitted propensities, and of the lifts that are estimated with them."""

from functools import cache, partial

import numpy as np

import ranklens
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.experiment import SHUFFLED_SHARE, plan_of
from studies.common import log_of, over_seeds, print_table, simulator

DESIGNS = {
    "two rankers, 100,000 impressions": {"loggers": 2, "impressions": 100_000},
    "the same, 20,000 queries": {"loggers": 2, "impressions": 100_000, "queries": 20_000},
    "two rankers, 10,000 impressions": {"loggers": 2},
    "swaps in 10% of 100,000": {"swaps": 0.1, "impressions": 100_000},
    "10,000 shuffled, --randomized": {"shuffled": 1},
    "cascade, 100,000 impressions": {"continuation": 0.6, "impressions": 100_000},
    "one fixed ranker": {"impressions": 100_000},
}
LIFT_WORLD = {"queries": 500, "score": "new=1.2"}
WORLDS = {
    "position bias alone": {},
    "personalised": {"personalised": 1},
    "drift": {"drift": 0.4},
    "trust bias 0.2": {"trust": 0.2},
}


@cache
def source_of(name):
    return simulator(**DESIGNS[name])


def fit_trial(name, seed):
    """Whether the fit was refused, its mean squared error, and its intervals' coverage."""
    source = source_of(name)
    cascade = source.scenario.continuation
    try:
        fit = ranklens.propensity(
            log_of(source, seed),
            randomized="shuffled" in name,
            click_model="cascade" if cascade else None,
        )
    except ranklens.RanklensError:
        return 1, np.nan, np.nan
    points = [(p, cascade or 1 / p.position) for p in fit.propensities]
    free = [(p, truth) for p, truth in points if p.ci_low < p.ci_high]
    return (
        0,
        np.mean([(p.propensity - truth) ** 2 for p, truth in points]),
        np.mean([p.ci_low <= truth <= p.ci_high for p, truth in free]),
    )


def standard_scores(source, seed):
    """The errors of the log propensities between arms, in their own standard errors."""
    (curve,) = ranklens.propensity(log_of(source, seed), arm="arm").curves
    errors = np.log(curve.values / source.propensities[0])
    return errors[1:] / np.linalg.norm(curve.loadings[1:], axis=1)


def shown_and_placed(source):
    """A production log's rewards and rows, by position and by the candidate's place. Exact."""
    world, depth = source.world, source.depth
    places = source.scores["new"].order.argsort(axis=1)
    rewards, rows = np.zeros((2, depth, depth))
    positions = np.broadcast_to(np.arange(depth), places.shape)
    for logger in source.loggers:
        cells = positions, np.take_along_axis(places, logger.order, 1)
        clicked = np.take_along_axis(world.attractiveness, logger.order, 1)
        clicked = (clicked + source.scenario.trust / (positions + 1)) * source.propensities[0]
        np.add.at(rewards, cells, clicked)
        np.add.at(rows, cells, 1)
    return rewards, rows


def lift_under(sums, propensities, trust):
    """The lift in dcg that an endless production log would show under this curve."""
    rewards, rows = sums
    positions = np.arange(1, len(rows) + 1)
    attractiveness = rewards / propensities[:, None] - trust * rows / positions[:, None]
    discounts = 1 / np.log2(positions + 1)
    return attractiveness.sum(axis=0) @ discounts / (attractiveness.sum(axis=1) @ discounts) - 1


def lift_trial(source, seed, arm="arm"):
    """The error that the fit puts in the lift, what the fit says of it, and whether it found b."""
    try:
        (curve,) = ranklens.propensity(log_of(source, seed), arm=arm).curves
    except ranklens.RanklensError:
        return np.nan, np.nan, np.nan
    values, loadings = np.array(curve.values), np.array(curve.loadings)
    sums = shown_and_placed(source)
    lift = lift_under(sums, values, curve.trust)
    of_trust = curve.trust_loadings or [0] * loadings.shape[1]
    nudged = [
        lift_under(sums, values * np.exp(1e-6 * column), curve.trust + 1e-6 * own)
        for column, own in zip(loadings.T, of_trust, strict=True)
    ]
    truth = lift_under(sums, source.propensities[0], source.scenario.trust)
    return lift - truth, np.linalg.norm(np.array(nudged) - lift) * 1e6, curve.trust > 0


def experiment_source(experiment, world):
    """One ranker, with as much traffic as `cheapest_experiment` asks for."""
    options = LIFT_WORLD | world
    rewards, rows = (own.sum(axis=1) for own in shown_and_placed(simulator(**options)))
    _, needed, _ = plan_of(rows, rewards, rows[0], Curve([1.0], 1))
    return simulator(**options | experiment, impressions=round(needed / SHUFFLED_SHARE))


def lift_row(names, source, arm, logs):
    error, std_error, trusting = over_seeds(partial(lift_trial, source, arm=arm), logs).T
    fitted = ~np.isnan(error)
    error, std_error = error[fitted], std_error[fitted]
    return [
        *names,
        f"{source.scenario.impressions:,}",
        f"{1 - fitted.mean():.0%}",
        f"{100 * error.mean():+.1f}",
        f"±{196 * std_error.mean():.1f}",
        f"{np.mean(np.abs(error) < 1.96 * std_error):.0%}",
        f"{trusting[fitted].mean():.0%}",
    ]


def lift_rows(logs):
    for name, world in WORLDS.items():
        source = simulator(**LIFT_WORLD | world, loggers=2, impressions=100_000)
        yield lift_row([name, "two rankers, observed"], source, None, logs)
        yield lift_row([name, "two rankers, `--arm`"], source, "arm", logs)
        source = experiment_source({"shuffled": SHUFFLED_SHARE}, world)
        yield lift_row([name, "a tenth shuffled, `--arm`"], source, "arm", logs)
    source = experiment_source({"swaps": SHUFFLED_SHARE}, WORLDS["personalised"])
    yield lift_row(["personalised", "top swaps in a tenth, `--arm`"], source, "arm", logs)


def design_row(name, logs):
    refused, squared, covered = over_seeds(partial(fit_trial, name), logs).T
    fitted = (
        ["", ""]
        if refused.all()
        else [f"{np.sqrt(np.nanmean(squared)):.4f}", f"{np.nanmean(covered):.1%}"]
    )
    return [name, f"{refused.mean():.0%}", *fitted]


if __name__ == "__main__":
    logs = 40
    headers = ["world", "log", "impressions", "refused", "bias", "interval", "coverage", "b found"]
    print_table(headers, lift_rows(logs))
    print_table(["log", "refused", "RMSE", "coverage"], (design_row(n, logs) for n in DESIGNS))
