"""The counts behind every fit, against a plain loop."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import ranklens
from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Request, session_for
from ranklens.io.columns.layout import Needs
from ranklens.options import Options
from ranklens.propensities import counter, counts
from ranklens.propensities.curve import Fit, Unmeasurable
from ranklens.propensities.measure import measure
from ranklens.propensities.merging import counts_by_segment
from ranklens.propensities.pairs import Design, PairCollector
from studies.common import simulator

SUBSETS = [f"every {n}" for n in range(1, 71)]  # more than one word of bits holds


class WithMembers(PairCollector):
    def add(self, batch):
        names, codes = batch.labels["number"]
        numbers = np.array(list(map(int, names)))[codes]
        super().add(batch, {name: numbers % n == 0 for n, name in enumerate(SUBSETS, 1)})


@contextmanager
def counted(log, design):
    with session_for(Request([log], Options())) as session:
        needs = Needs({"query": "", "doc": ""}, labels=(*design.labels, "number"))
        job = [partial(TrafficCollector, []), partial(WithMembers, design)]
        collected, _ = session.read(session.open_log(session.sources, needs, {}), job)
        yield collected, session.workers, session.scratch


def skewed_rows(seed, impressions, longest=25):
    rng, rows = np.random.default_rng(seed), []
    for number in range(impressions):
        query = int(rng.zipf(1.6)) if rng.random() < 0.8 else 1000 + number
        shared = {"impression_id": number, "query_id": query, "number": number % 140}
        shared |= {"arm": rng.choice(["a", "b", "c", ""]), "device": rng.choice(["x", "y"])}
        docs = np.argsort(np.arange(longest) + rng.normal(0, 2, longest))[
            : rng.integers(1, longest + 1)
        ]
        for position, doc in enumerate(docs.tolist(), 1):
            click = int(rng.random() < 0.5 / position)
            rows.append(shared | {"doc_id": doc, "position": position, "click": click})
    return rows


def by_loop(rows, arms):
    """For each pair that a fit uses, its lines of showings and rewards by position."""
    pairs = defaultdict(lambda: defaultdict(lambda: (Counter(), Counter())))
    for row in rows:
        if row["arm"] or not arms:
            showings, rewards = pairs[row["query_id"], row["doc_id"]][arms and row["arm"]]
            showings[row["position"]] += 1
            rewards.update([row["position"]] * row["click"])
    kept = []
    for lines in pairs.values():
        if arms:
            own = [line for line in lines.values() if line[0].total() >= 10]
            own = own if len(own) > 1 else []
        else:
            own = [line for line in lines.values() if len(line[0]) > 1 and line[1]]
        kept += [sorted([sorted(part.items()) for part in line] for line in own)] if own else []
    return sorted(kept)


def as_lists(pair_counts):
    kept = []
    for showings, rewards, starts in pair_counts:
        lines = [
            [[(k, n) for k, n in enumerate(part.tolist(), 1) if n] for part in line]
            for line in zip(showings, rewards, strict=True)
        ]
        kept += [sorted(lines[a:b]) for a, b in pairwise(starts)]
    return sorted(kept)


@pytest.mark.parametrize(("room", "longest"), [(None, 25), (2000, 25), (40, 25), (2000, 8)])
def test_counts_are_exact_however_little_fits_in_memory(room, longest, shrink, monkeypatch):
    if room:
        shrink(3000)
        monkeypatch.setattr(counter, "MAX_KEYS", room)
        monkeypatch.setattr(counter, "LOOSE_BYTES", 2000)
        monkeypatch.setattr(counter, "_WORTHWHILE", 0)
        monkeypatch.setattr(counter, "_WRITTEN_KEYS", 700)
        monkeypatch.setattr(counts, "MEMORY_BYTES", 0)
        monkeypatch.setattr(counts, "_MATRIX_VALUES", 500)
    rows = skewed_rows(0, 1500, longest)
    design = Design("pbm", by=["device"], arm="arm", subsets=SUBSETS)
    with counted(pa.Table.from_pylist(rows), design) as (collected, *where):
        assert bool(collected.spills["pairs: showings"].rows) == bool(room)
        for arm, every in [("arm", 1), ("arm", 2), (None, 1), (None, 3), (None, 70)]:
            found = counts_by_segment(replace(design, arm=arm), collected, *where, f"every {every}")
            own = [row for row in rows if row["device"] == "y" and row["number"] % every == 0]
            expected = by_loop(own, bool(arm))
            assert expected
            assert as_lists(found["y",]) == expected
            assert found["y",].all_rewards.sum() == sum(
                r["click"] for r in own if r["arm"] or not arm
            )


@pytest.mark.parametrize("arm", ["arm", None])
def test_a_subset_s_fit_is_the_fit_of_those_impressions(arm):
    log = simulator(impressions=12_000, loggers=2, queries=30).table()
    numbers = log["impression_id"].to_numpy() % 2
    log = log.append_column("number", [numbers])
    with counted(log, Design("pbm", arm="arm", subsets=SUBSETS[:2])) as found:
        design = Design("pbm", arm=arm, subsets=SUBSETS[:2])
        fit = measure(design, *found, "every 2")[()]
    (alone,) = ranklens.propensity(log.filter(numbers == 0), arm=arm).curves
    assert fit.curve.values == approx(alone.values)
    assert fit.curve.basis == ("randomised" if arm else "observed")


def test_any_counts_give_a_usable_curve_or_a_reason():
    rng, fitted = np.random.default_rng(1), Counter()
    for _ in range(40):
        count, docs, queries = (
            rng.choice([1, 30, 1500]),
            rng.choice([1, 2, 3, 12]),
            rng.choice([1, 20]),
        )
        rates = rng.choice([0, 0.01, 0.5, 1], docs) if rng.random() < 0.6 else np.full(docs, 0.3)
        arm = rng.integers(rng.choice([1, 2, 5]), size=count)
        keys = rng.random((5, docs))[arm] + rng.choice([0, 0.3]) * rng.random((count, docs))
        columns = {"impression_id": np.arange(count), "query_id": rng.integers(queries, size=count)}
        columns = {n: v.repeat(docs) for n, v in (columns | {"arm": arm, "number": arm}).items()}
        columns["position"] = np.tile(np.arange(1, docs + 1), count)
        columns["doc_id"] = keys.argsort(axis=1).ravel()
        columns["click"] = (rng.random((count, docs)) < rates).ravel()
        columns["click"][0] = True
        for design in (
            Design("pbm", arm="arm"),
            Design("pbm"),
            Design("cascade"),
            Design("pbm", True),
        ):
            with counted(pa.table(columns), design) as found:
                fit = measure(design, *found)[()]
            fitted[type(fit), design.arm] += 1
            if not isinstance(fit, Unmeasurable):
                assert 0 < min(fit.curve.values) <= max(fit.curve.values) <= 1
                assert np.isfinite(fit.curve.loadings).all()
    assert fitted[Fit, "arm"]
    assert fitted[Unmeasurable, "arm"]
