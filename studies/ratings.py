"""How often a verdict that rests on ratings is right: `python -m studies.ratings [LOGS]`.

Each query has 30 documents, of which production shows 10. A candidate ranks all 30, and is tuned
until its true lift in dcg@10 is the one asked for. A simulated rater fills in the list from
`to_rate`, and `compare` then judges.
"""

import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

import ranklens
from studies.common import over_seeds, print_table

DOCS, SHOWN = 30, 10
RANKS = np.arange(1.0, SHOWN + 1)
DISCOUNTS, PROPENSITIES = 1 / np.log2(RANKS + 1), 1 / RANKS
GRADE_CUTS = (-0.3, 0.6, 1.4)  # of relevance, which is standard normal


@dataclass(frozen=True)
class World:
    alike: float  # the correlation of the candidate's errors with production's
    rater_noise: float  # beside relevance's standard deviation of 1
    junk: float = 0.0  # the share of documents that look good and are not; production drops them
    sorts_well: bool = False  # the candidate retrieves with its errors, then sorts with a third
    queries: int = 1000
    skew: float = 0.8  # a query's traffic falls with this power of its rank
    impressions: int = 30_000


WORLDS = {
    "few new, good raters": World(alike=0.85, rater_noise=0.5),
    "few new, poor raters": World(alike=0.85, rater_noise=1.0),
    "many new, good raters": World(alike=0.45, rater_noise=0.5),
    "many new, poor raters": World(alike=0.45, rater_noise=1.0),
    "junk, good raters": World(alike=0.7, rater_noise=0.5, junk=0.1),
    "junk, poor raters": World(alike=0.7, rater_noise=1.0, junk=0.1),
    "much junk, even traffic": World(alike=0.85, rater_noise=0.2, junk=0.2, skew=0),
    "worse retrieval, better order": World(alike=0.7, rater_noise=1.0, sorts_well=True),
}


class Search:
    """One draw of a world: its documents, both rankers, a log and a rater."""

    def __init__(self, world, lift, seed):
        self.world, self.rng = world, np.random.default_rng(seed)
        looks, error, other = self.rng.standard_normal((3, world.queries, DOCS))
        is_junk = self.rng.random(looks.shape) < world.junk
        self.relevance = np.where(is_junk, -4.0, looks)
        self.attractiveness = 1 / (1 + np.exp(1.8 - 1.1 * self.relevance))
        self.traffic = np.arange(1.0, world.queries + 1) ** -world.skew
        self.traffic /= self.traffic.sum()
        self.logged = _top(np.where(is_junk, -np.inf, looks + 1.3 * error))
        own_error = world.alike * error + (1 - world.alike**2) ** 0.5 * other

        def candidate(noise):
            top = _top(looks + noise * own_error)
            if world.sorts_well:
                order = _top(np.take_along_axis(looks + noise / 3 * own_error, top, 1))
                return np.take_along_axis(top, order, 1)
            return top

        low, high = 0.0, 8.0
        for _ in range(14):
            middle = (low + high) / 2
            self.candidate = candidate(middle)
            self.lift = self.value(self.candidate) / self.value(self.logged) - 1
            low, high = (middle, high) if self.lift > lift else (low, middle)

    def value(self, lists):
        return self.traffic @ np.take_along_axis(self.attractiveness, lists, 1) @ DISCOUNTS

    @property
    def new_share(self):
        is_new = (self.candidate[:, :, None] != self.logged[:, None, :]).all(axis=2)
        return self.traffic @ is_new.mean(axis=1)

    def log(self):
        query = self.rng.choice(self.world.queries, self.world.impressions, p=self.traffic)
        chance = np.take_along_axis(self.attractiveness, self.logged, 1)[query] * PROPENSITIES
        return pa.table(
            {
                "impression_id": np.repeat(np.arange(len(query)), SHOWN),
                "query": np.repeat(query, SHOWN),
                "doc_id": self.logged[query].ravel(),
                "position": np.tile(np.arange(1, SHOWN + 1), len(query)),
                "click": (self.rng.random(chance.shape) < chance).ravel().astype(np.int8),
            }
        )

    def run(self):
        query = np.repeat(np.arange(self.world.queries), SHOWN)
        rank = np.tile(np.arange(1, SHOWN + 1), self.world.queries)
        return pa.table({"query": query, "doc_id": self.candidate.ravel(), "rank": rank})

    def rated(self, listed):
        """The rater errs on each document, and is also strict or lenient by query."""
        query, doc = np.asarray(listed["query"]), np.asarray(listed["doc"])
        mood = self.rng.standard_normal(self.world.queries)[query]
        error = 0.9 * self.rng.standard_normal(len(doc)) + 0.44 * mood
        seen = self.relevance[query, doc] + self.world.rater_noise * error
        return pa.table({"query": query, "doc": doc, "rating": np.digitize(seen, GRADE_CUTS)})


def _top(scores):
    return np.argsort(-scores, axis=1)[:, :SHOWN]


def judged(search):
    """The result of `compare` after one round of rating, and the ratings."""
    given = {"log": search.log(), "run": {"new": search.run()}, "propensities": PROPENSITIES}
    with tempfile.TemporaryDirectory() as folder:
        ranklens.estimate(**given, to_rate=Path(folder, "to_rate.csv"), jobs=1)
        ratings = search.rated(arrow_csv.read_csv(Path(folder, "to_rate.csv")))
    return ranklens.compare(**given, ratings=ratings, jobs=1), ratings


def trial(world, lift, seed):
    """Whether the verdict is right, whether it is false, and the share of new documents."""
    # Where junk heads the commonest queries, no candidate reaches the lift. Draw again then.
    draws = (Search(world, lift, seed + 1000 * attempt) for attempt in range(20))
    search = next(draw for draw in draws if abs(draw.lift - lift) < 0.005)
    verdict = judged(search)[0].verdict
    right = verdict == ("better" if lift > 0 else "worse")
    return right, not right and verdict != "inconclusive", search.new_share


def row(name, logs):
    world = WORLDS[name]
    small = 0.03 if world.junk else 0.01
    lifts = (-small, small, -0.1, 0.1)
    right, false, new = np.array(
        [over_seeds(partial(trial, world, lift), logs).mean(axis=0) for lift in lifts]
    ).T
    shares = (f"{share:.0%}" for share in (*false[:2], *right[2:]))
    return [name, f"{new.min():.0%} to {new.max():.0%}", f"±{small:.0%}", *shares]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    headers = ["world", "new documents", "small lift", "false at a small loss"]
    headers += ["false at a small gain", "right at -10%", "right at +10%"]
    print_table(headers, (row(name, count) for name in WORLDS))
