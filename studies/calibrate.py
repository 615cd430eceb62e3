"""How often the gate gives a false verdict at a true tie, and how often it finds a true gain."""

import sys
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import NormalDist

import numpy as np

import ranklens
from ranklens.simulation.world import Policy
from studies.common import log_of, over_seeds, print_table, simulator

TRUE_GAIN = 0.05
STRONG = 1  # in place of a lift: the simulator's standard candidate, whatever it gains


@dataclass(frozen=True, eq=False)
class Case:
    world: dict = field(default_factory=dict)
    candidates: int = 1
    looks: int = 1
    options: dict = field(default_factory=dict)  # with any, the gate's one verdict is counted


CASES = {
    "standard world": Case(),
    "η = 2, 50 positions": Case({"eta": 2, "docs": 50}),
    "1% of impressions clicked": Case({"attractiveness": 0.0145}),
    "1% of rows clicked": Case({"attractiveness": 0.145}),
    "200 impressions": Case({"impressions": 200}),
    "log-normal revenue": Case({"rewards": "revenue"}),
    "heavy users": Case({"users": 500, "user_skew": 3}),
    "ten candidates": Case(candidates=10),
    "30 daily looks": Case({"impressions": 15_000}, looks=30),
    "the best of ten, --any": Case(candidates=10, options={"any": True}),
    "a guardrail": Case({"queries": 200}, options={"guardrail": "revenue"}),
}


def rival(source, lift, seed, judged=slice(None)):
    """A ranker as noisy as production, with each query's order chosen to give this lift.

    The lift is that on the `judged` queries. On any others it is the strong candidate.
    """
    world, rng = source.world, np.random.default_rng(seed)
    grades = world.grades + rng.normal(0, 1.5, (64, *world.grades.shape))

    def dcg(noisy):
        top = np.argsort(-noisy, axis=-1)[..., :10]
        return np.take_along_axis(np.broadcast_to(world.attractiveness, noisy.shape), top, -1) @ (
            1 / np.log2(np.arange(2, 12))
        )

    values = dcg(grades)[:, judged]
    goal = dcg(source.loggers[0].noisy_grades)[judged].sum() * (1 + lift)
    queries, choice = np.arange(values.shape[1]), np.zeros(values.shape[1], int)
    while abs(miss := values[choice, queries].sum() - goal) > 1e-6 * goal:
        a, b = rng.choice(queries, 2, replace=False)
        moved = values[:, a, None] - values[choice[a], a] + values[:, b] - values[choice[b], b]
        choice[a], choice[b] = np.unravel_index(np.abs(miss + moved).argmin(), moved.shape)
    chosen = source.scores["new"].noisy_grades.copy()
    chosen[judged] = grades[:, judged][choice, queries]
    return Policy(chosen)


@cache
def source_of(name, lift, group):
    """Each group of logs has rivals of its own. Only the first has the lift."""
    case = CASES[name]
    source = simulator(**{"impressions": 3000} | case.world)
    judged = slice(0, None, 2) if "guardrail" in case.options else slice(None)
    rivals = {
        f"c{n}": rival(
            source, TRUE_GAIN * (lift == TRUE_GAIN and n == 0), [1000 + group, n], judged
        )
        for n in range(case.candidates)
    }
    return replace(source, scores=rivals | ({"c0": source.scores["new"]} if lift == STRONG else {}))


def trial(name, lift, seed):
    """Whether the gate, then the plain interval, said better and worse; then the width."""
    case, source = CASES[name], source_of(name, lift, seed // 200)
    log, eta = log_of(source, seed), source.scenario.eta
    # The curve is stated, and right. Without queries, no fit is tried.
    options = {
        "score": list(source.scores),
        "eta": (eta, eta),
        "estimator": "ips",
        "column": "query=",
    }
    if case.looks > 1:
        return _daily(log, case.looks, options)
    if "guardrail" in case.options:  # the goal gains on the odd queries, which bring no revenue
        prices = np.random.default_rng(seed).lognormal(0, 1, len(log))
        is_even = log["query_id"].to_numpy() % 2 == 0
        log = log.append_column("revenue", [log["click"].to_numpy() * is_even * prices])
    result = ranklens.compare(log, **options | case.options)
    gate = plain = [
        row for row in result.comparisons if row.reward == result.comparisons[-1].reward
    ]
    if source.scenario.users:
        plain = ranklens.estimate(log, cluster="impression", **options).comparisons
    gate, plain = (rows[: 1 if lift else None] for rows in (gate, plain))
    verdicts = {result.verdict} if case.options else {row.verdict for row in gate}
    z, width = NormalDist().inv_cdf(0.975), gate[0].ci_high - gate[0].ci_low
    return (
        bool(verdicts & {"better", "no_worse"}),
        "worse" in verdicts,
        *(any(side * row.difference > z * row.std_error for row in plain) for side in (1, -1)),
        width / (2 * z * plain[0].std_error) if plain[0].std_error else np.nan,
    )


def _daily(log, looks, options):
    per_day, z = len(log) // looks, NormalDist().inv_cdf(0.975)
    days = log.append_column("look", [np.arange(len(log)) // per_day])
    rows = ranklens.estimate(days, by="look", **options).comparisons[1:]
    means, errors, size = (
        np.array([r.difference for r in rows]),
        np.array([r.std_error for r in rows]),
        per_day // 10,
    )
    counts = size * np.arange(1, looks + 1)
    mean = (size * means).cumsum() / counts
    squares = (errors**2 * size * (size - 1) + size * means**2).cumsum()
    scores = mean / np.sqrt((squares - counts * mean**2) / (counts - 1) / counts)
    verdicts = set()
    # The sequence is never narrower than 3 standard errors, so other looks give no verdict.
    for look in [looks - 1, *np.flatnonzero(np.abs(scores[:-1]) > 2.9)]:
        if ("better" if scores[look] > 0 else "worse") not in verdicts:
            row = ranklens.compare(
                log[: per_day * (look + 1)], sequential=True, **options
            ).comparisons[0]
            verdicts.add(row.verdict)
            if look == looks - 1:
                widening = (row.ci_high - row.ci_low) / (2 * z * row.std_error)
    return (
        "better" in verdicts,
        "worse" in verdicts,
        (scores > z).any(),
        (scores < -z).any(),
        widening,
    )


def rates(name, logs):
    tie = over_seeds(partial(trial, name, 0), logs)
    gains = [over_seeds(partial(trial, name, lift), logs // 8) for lift in (TRUE_GAIN, STRONG)]
    pairs = [tie[:, [0, 2]], tie[:, [1, 3]], *(gain[:, [0, 2]] for gain in gains)]
    cells = ("{:.1%} ({:.1%})".format(*pair.mean(axis=0)) for pair in pairs)
    return [name, *cells, f"{np.nanmedian(tie[:, 4]):.2f}"]


if __name__ == "__main__":
    headers = [
        "case",
        "false better",
        "false worse",
        "power at +5%",
        "power, strong candidate",
        "width",
    ]
    print_table(headers, (rates(name, 2000) for name in sys.argv[1:] or CASES))
