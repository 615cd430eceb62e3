"""How close judgments come to the true attractiveness: `python -m studies.judgments [LOGS]`.

Queries are Zipf-distributed, so most pairs are seen a few times. Users look at position r with
chance 1/r, and two production rankers share the traffic.
"""

import sys
from functools import partial

import numpy as np
import pyarrow as pa

import ranklens
from studies.common import over_seeds, print_table

QUERIES, DOCS, IMPRESSIONS = 3000, 10, 30_000
RANKS = np.arange(1, DOCS + 1)


def smooth(relevance):
    return 1 / (1 + np.exp(1.8 - 1.1 * relevance))


def stepped(relevance):
    """As in `ranklens simulate`: five grades, and half of the documents are never clicked."""
    return (2.0 ** np.digitize(relevance, (0, 0.67, 1.17, 1.75)) - 1) / 15


WORLDS = {  # attractiveness by relevance, production's noise, and what a click is worth
    "smooth relevance": (smooth, 1.0, [1.0]),
    "five grades, half never clicked": (stepped, 1.0, [1.0]),
    "production nearly random": (smooth, 5.0, [1.0]),
    "rare clicks": (lambda relevance: smooth(relevance) / 10, 1.0, [1.0]),
    "clicks worth 1, 2 or 20": (smooth, 1.0, [1.0, 1.0, 1.0, 2.0, 20.0]),
}


def log_and_truth(name, seed):
    attractiveness_of, noise, prices = WORLDS[name]
    rng = np.random.default_rng(seed)
    relevance = rng.standard_normal((QUERIES, DOCS))
    attractiveness = attractiveness_of(relevance)
    orders = np.argsort(-relevance - noise * rng.standard_normal((2, QUERIES, DOCS)), axis=2)
    traffic = np.arange(1.0, QUERIES + 1) ** -0.8
    query = rng.choice(QUERIES, IMPRESSIONS, p=traffic / traffic.sum())
    docs = orders[rng.integers(2, size=IMPRESSIONS), query]
    clicks = rng.random(docs.shape) < attractiveness[query[:, None], docs] / RANKS
    log = {
        "impression_id": np.repeat(np.arange(IMPRESSIONS), DOCS),
        "query": np.repeat(query, DOCS),
        "doc_id": docs.ravel(),
        "position": np.tile(RANKS, IMPRESSIONS),
        "reward": (clicks * rng.choice(prices, docs.shape)).ravel(),
    }
    return pa.table(log), attractiveness * np.mean(prices)


def trial(name, seed):
    """The RMSE of the click rate, of rewards / exposure and of judgments; then the coverage."""
    log, truth = log_and_truth(name, seed)
    table = ranklens.judgments(log, propensities=1 / RANKS, jobs=1)
    own = {column: np.asarray(table[column]) for column in table.column_names}
    true = truth[own["query"].astype(int), own["doc"].astype(int)]
    rates = (own["rewards"] / own["showings"], own["rewards"] / own["exposure"])
    errors = [np.mean((rate - true) ** 2) ** 0.5 for rate in (*rates, own["attractiveness"])]
    covered = (own["ci_low"] <= true) & (true <= own["ci_high"])
    return (*errors, covered.mean(), covered[own["exposure"] >= 20].mean())


def row(name, logs):
    *errors, covered, well_seen = over_seeds(partial(trial, name), logs).mean(axis=0)
    ratios = (f"{errors[2] / plain:.2f}" for plain in errors[:2])
    return [name, f"{errors[2]:.3f}", *ratios, f"{covered:.1%}", f"{well_seen:.1%}"]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    headers = ["world", "RMSE", "over the click rate's", "over that of rewards / exposure"]
    print_table([*headers, "covered", "with exposure 20 or more"], (row(n, count) for n in WORLDS))
