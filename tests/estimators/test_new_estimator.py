"""An estimator is one small class. Everything else follows with no other edit."""

import math
import statistics

import pytest
from pytest import approx

import ranklens
from ranklens.estimators.base import FOR_RANKINGS, Estimator, RowSet
from ranklens.render.markdown import markdown_text
from ranklens.render.pages import page
from studies.common import simulator
from tests.support.logs import assert_same_numbers, changed, rough_log, table, tidy_log


@pytest.fixture(autouse=True)
def doubly_robust():
    class DoublyRobust(Estimator):
        """A model's guess, corrected by its weighted error. Unrewarded rows count too."""

        name = "dr"
        caption = "a guess, corrected by the rewards."
        rows = RowSet.SHOWN
        columns = ("guess",)

        def attractiveness(self, rows):
            guess = rows.columns["guess"]
            return guess + rows.weight * (rows.reward - guess / rows.position)

    yield
    del FOR_RANKINGS["dr"]


def guessed(rows):
    return changed(rows, guess=lambda row: row["doc_id"] % 7 / 10)


def test_its_value_and_error_are_those_of_a_plain_loop():
    rows, terms = guessed(tidy_log()), {}
    for row in rows:
        weight = row["position"] ** 0.5
        attractiveness = row["guess"] + weight * (row["click"] - row["guess"] / row["position"])
        term = attractiveness / math.log2(row["order"] + 1)
        terms[row["impression_id"]] = terms.get(row["impression_id"], 0) + term
    found = ranklens.estimate(table(rows), rank="order", eta=0.5, estimator="dr").estimates[1]
    assert found.value == approx(statistics.mean(terms.values()))
    assert found.std_error == approx(statistics.stdev(terms.values()) / len(terms) ** 0.5)


def test_it_has_segments_and_summaries():
    days = [guessed(rough_log(seed)) for seed in (1, 2)]
    options = {"score": "new", "eta": 1, "by": "device", "estimator": "dr", "clip": 3}
    for number, day in enumerate(days):
        ranklens.estimate(table(day), save=f"{number}.json", **options)
    whole = ranklens.estimate(table(days[0] + days[1]), **options)
    assert_same_numbers(ranklens.estimate(["0.json", "1.json"], estimator="dr"), whole)
    assert len({str(row.segment) for row in whole.estimates}) == 3


def test_it_is_judged_and_printed():
    log = simulator(impressions=4000, score=["good=0.3"]).table()
    log = log.append_column("guess", [[0.1] * len(log)])
    options = {"score": "good", "eta": 1, "estimator": "dr"}
    result = ranklens.compare(log, trust_propensities=True, **options)
    assert result.verdict == "better"
    assert not result.warnings
    assert "| dr |" in markdown_text(page(ranklens.estimate(log, **options)))
