import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx

import ranklens
from tests.support import reference
from tests.support.logs import table, tidy_log

LOG = tidy_log(impressions=200, length=30)


def evaluated(**how):
    return reference.evaluate(LOG, reference.Score("new"), "dcg@10", lambda r: 1 / r, **how)


@pytest.mark.parametrize("clip", [None, 12])
def test_weights(clip):
    weights = sorted(evaluated(clip=clip or math.inf)["weights"])
    found = ranklens.diagnose(table(LOG), eta=1, clip=clip).weights
    top = sum(weights[-math.ceil(len(weights) / 100) :]) / sum(weights)
    assert found.count == len(weights)
    assert found.max == approx(weights[-1])
    assert found.p99 == approx(np.percentile(weights, 99))
    assert found.top_share == approx(top)
    assert found.histogram[2].row_share == approx(
        sum(2.5 < weight < 4.5 for weight in weights) / len(weights)
    )


def test_positions():
    stats = ranklens.diagnose(table(LOG), eta=1).positions[3]
    rate = sum(row["click"] for row in LOG if row["position"] == 4) / 200
    assert stats.position == 4
    assert stats.rows == 200
    assert stats.reward_rate == approx(rate)
    assert stats.propensity == approx(0.25)
    assert stats.corrected_rate == approx(4 * rate)


def test_the_clip_ladder_matches_a_second_pass():
    ladder = ranklens.diagnose(table(LOG), eta=1, score="new").clip_ladder
    assert [step.clip for step in ladder] == [None, 20, 10, 5, 2, 1]
    for step in ladder:
        found = evaluated(clip=step.clip or math.inf)
        assert step.values["new"] == approx(found["ips"][0])
        assert step.ess == approx(found["ess"])
        assert step.n_clipped == found["n_clipped"]


def test_movers():
    gains = Counter()
    for (row, *_), gain in zip(
        reference.impressions_of(LOG), evaluated()["differences"], strict=True
    ):
        gains[str(row["query_id"])] += gain / 200
    ordered = gains.most_common()
    expected = dict(
        [pair for pair in ordered[:2] if pair[1] > 0]
        + [pair for pair in ordered[-2:] if pair[1] < 0]
    )
    movers = ranklens.diagnose(table(LOG), eta=1, score="new", movers=2).movers
    assert {mover.query: mover.contribution for mover in movers} == approx(expected)


def test_movers_against_another_baseline():
    options = {"score": "new", "rank": "order", "eta": 1, "baseline": "order", "movers": 6}
    result = ranklens.diagnose(table(LOG), **options)
    expected = evaluated(baseline=reference.Rank("order"))["ips difference"][0]
    assert {mover.ranker for mover in result.movers} == {"new"}
    assert sum(mover.contribution for mover in result.movers) == approx(expected)
