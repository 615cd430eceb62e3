"""The error of fitted propensities, and the coverage of estimates that use them."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import ranklens
from ranklens.metrics import Metric
from ranklens.simulation.truth import truth_of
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


def use_trial(seed):
    """Whether the true difference is covered with the fit's uncertainty, and without it."""
    source = source_of("two rankers, 10,000 impressions")
    logged, new = truth_of(source, [Metric("dcg", 10)])
    later = log_of(simulator(loggers=2, impressions=30_000), seed + 10**6)
    with tempfile.TemporaryDirectory() as folder:
        fit = ranklens.propensity(log_of(source, seed), output=Path(folder, "p.csv"))
        given = Path(folder, "p.csv"), [point.propensity for point in fit.propensities]
        rows = [
            ranklens.compare(later, score="new", propensities=curve).comparisons[0]
            for curve in given
        ]
    return [row.ci_low <= new.ips - logged.ips <= row.ci_high for row in rows]


def design_row(name):
    refused, squared, covered = over_seeds(partial(fit_trial, name), 200).T
    fitted = (
        ["", ""]
        if refused.all()
        else [f"{np.sqrt(np.nanmean(squared)):.4f}", f"{np.nanmean(covered):.1%}"]
    )
    return [name, f"{refused.mean():.0%}", *fitted]


if __name__ == "__main__":
    print_table(["log", "refused", "RMSE", "coverage"], map(design_row, DESIGNS))
    coverage = over_seeds(use_trial, 1000).mean(axis=0)
    print_table(
        ["propensities", "coverage of the difference"],
        zip(
            ("with their uncertainty", "taken as exact"),
            (f"{c:.1%}" for c in coverage),
            strict=True,
        ),
    )
