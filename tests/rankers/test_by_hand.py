"""One impression each, worked by hand. With rr@10 and η = 0, a click is worth 1 / its place."""

import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from tests.support.logs import save, table


def worth(positions, clicked, docs=None, column=None, **candidate):
    count = len(positions)
    log = {
        "impression_id": [1] * count,
        "query_id": ["q"] * count,
        "doc_id": docs or list("abcdef")[:count],
        "position": positions,
        "click": [row == clicked for row in range(count)],
        "c": column or [0] * count,
    }
    return ranklens.estimate(log, eta=0, metric="rr@10", allow_gaps=True, **candidate).estimates[1]


def run(*docs):
    return table([{"query_id": "q", "doc_id": doc, "rank": rank} for rank, doc in enumerate(docs)])


@pytest.mark.parametrize(
    ("positions", "scores", "clicked", "value"),
    [
        ([1, 2, 4], [1, 3, 2], 0, 1 / 4),
        ([1, 2, 4, None], [1, 4, 3, 2], 0, 1 / 5),
        ([1, 2, 4], [9, 5, 5], 1, (1 / 2 + 1 / 4) / 2),
        ([1, 2, 3], [None, 2, 1], 0, 0),
        ([1, 2, 3], [None, None, None], 1, 1 / 2),
    ],
)
def test_scores(positions, scores, clicked, value):
    assert worth(positions, clicked, column=scores, score="c").value == approx(value)


@pytest.mark.parametrize(
    ("positions", "ranks", "clicked", "value", "unshown"),
    [
        ([1, 2, 4], [4, 1, 2], 0, 1 / 4, None),
        ([1, 2, 4], [3, 1, 2], 0, 1 / 4, None),
        ([1, 2, 3], [1, 3, 7], 2, 1 / 7, (1 / 2) / (1 + 1 / 2 + 1 / 3)),
        ([1, 2, 3], [1, 1, 2], 2, 1 / 3, None),
        ([1, 2, 3], [1, 1, 3], 0, 3 / 4, None),
    ],
)
def test_ranks(positions, ranks, clicked, value, unshown):
    found = worth(positions, clicked, column=ranks, rank="c")
    assert (found.value, found.unshown_share) == approx((value, unshown))
    assert found.rerank_only == (unshown is None)


def test_a_run_with_an_unshown_document_and_one_listed_twice():
    found = worth([1, 2], 0, run=run("z", "a", "z", "a", "b"))
    assert (found.value, found.unshown_share, found.rerank_only) == (1 / 2, approx(2 / 3), False)


def test_a_second_showing_stays_and_the_run_fills_around_it():
    assert worth([1, 2, 3], 1, docs=["a", "a", "b"], run=run("b", "a")).value == 1 / 2
    assert worth([1, 2, 3], 0, docs=["a", "a", "b"], run=run("b", "a")).value == approx(1 / 3)


def test_a_copy_of_production_is_exact_below_a_depth():
    assert worth([1, 2, 4, 5], 2, rank="position", depth=4).value == 1 / 4


def test_names(tmp_path):
    save(run("a"), tmp_path / "date=1" / "best.v2.parquet")
    assert worth([1, 2], 0, run="date=1/best.v2.parquet").ranker == "best.v2"
    assert worth([1, 2], 0, run="mine=date=1/best.v2.parquet").ranker == "mine"
    with pytest.raises(RanklensError, match="Two rankers are named 'c'"):
        worth([1, 2], 0, score="c", rank="c")
