"""`--to-rate` and `--ratings`, against plain loops and in worlds whose truth is known."""

import csv
import random
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pytest
from pytest import approx

import ranklens
from ranklens import RanklensError
from ranklens.relevance import to_rate
from ranklens.relevance.worth import Worth
from studies import ratings as study
from tests.support.logs import changed, codes, rough_log, run_rows, save, table

CURVE = 1 / np.arange(1, 11)
SMALL = replace(study.WORLDS["few new, good raters"], alike=0.7, queries=40, impressions=1500)


@cache
def search(lift=0.1):
    """A small world, its log, and a rating for every pair."""
    own = study.Search(SMALL, lift, seed=0)
    query, doc = np.divmod(np.arange(SMALL.queries * study.DOCS), study.DOCS)
    every_pair = pa.table({"query": query, "doc": doc, "weight": np.zeros(len(doc))})
    return own, own.log(), own.rated(every_pair)


def compared(ratings, lift=0.1, command=ranklens.compare, **options):
    own, log, _ = search(lift)
    given = {"log": log, "run": {"new": own.run()}, "propensities": CURVE} | options
    return command(**given, ratings=ratings)


def listed(path="list.csv"):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def message(result, code):
    return next(n.message for n in (*result.warnings, *result.notes) if n.code == code)


def swaps_by_loop(rows, lists, discount):
    """Each pair's gain where it comes in or goes out, and the difference from all other rows."""
    gains, rest = defaultdict(float), 0.0
    for (_, query), shown in groupby(rows, lambda row: (row["impression_id"], row["query"])):
        shown = {row["doc_id"]: row for row in shown}
        own = {doc: discount(place) for place, doc in enumerate(lists[query], 1)}
        incoming = [doc for doc in own if doc not in shown and own[doc]]
        for doc in incoming:
            gains[query, doc] += own[doc]
        for doc, row in shown.items():
            new, old = own.get(doc, 0), discount(row["position"])
            if incoming and (new > 0) != (old > 0):
                gains[query, doc] += new - old
            else:
                rest += (new - old) * row["click"] * row["position"]
    return gains, rest


def worths_by_loop(rows, rating_of):
    rewards, exposure = defaultdict(float), defaultdict(float)
    for row in rows:
        rewards[row["query"], row["doc_id"]] += row["click"]
        exposure[row["query"], row["doc_id"]] += 1 / row["position"]
    looks_per_reward, sums = sum(exposure.values()) / sum(rewards.values()), np.zeros((4, 2))
    for pair, looks in exposure.items():
        sums[rating_of[pair]] += np.array([rewards[pair], looks]) / (looks + looks_per_reward)
    return sums[:, 0] / sums[:, 1]


@pytest.mark.parametrize(
    ("metric", "discount"),
    [
        ("dcg@10", lambda place: 1 / np.log2(place + 1)),
        ("top@5", lambda place: float(place <= 5)),
        ("clicks@10", lambda place: 1 / place),
    ],
)
def test_the_difference_matches_a_plain_loop(metric, discount):
    own, log, ratings = search()
    rating_of = {(row["query"], row["doc"]): row["rating"] for row in ratings.to_pylist()}
    gains, rest = swaps_by_loop(log.to_pylist(), own.candidate.tolist(), discount)
    worths = worths_by_loop(log.to_pylist(), rating_of)
    wanted = rest + sum(gain * worths[rating_of[pair]] for pair, gain in gains.items())
    row = compared(ratings, command=ranklens.estimate, metric=metric).comparisons[0]
    assert row.rests_on_ratings
    assert row.difference == approx(wanted / SMALL.impressions)


@pytest.mark.parametrize("tie", [(2, 8, 9), (8, 2, 9), (8, 9, 2)])
def test_a_tie_across_the_cut_off_brings_in_only_its_unshown_documents(tie):
    """Shown: 1, 2, 3. The run has 7, then the tie at places 2 to 4, then 1 and 3."""
    log = [
        {"impression_id": n, "query": 1, "doc_id": doc, "position": doc, "click": n % doc == 0}
        for n in range(50)
        for doc in (1, 2, 3)
    ]
    scores = {7: 4.0, **dict.fromkeys(tie, 3.0), 1: 2.0, 3: 1.0}
    run = table([{"query": 1, "doc_id": doc, "score": own} for doc, own in scores.items()])
    ranklens.estimate(table(log), run=run, eta=1, metric="rr@3", to_rate="list.csv")
    shared = (1 / 2 + 1 / 3) / 3
    gains = {7: 1, 8: shared, 9: shared, 1: 1, 3: 1 / 3}
    weights = {int(row["doc"]): float(row["weight"]) for row in listed()}
    assert weights.keys() == {*gains, 2}  # which stays, and is listed to learn the worths
    assert {doc: weights[doc] / weights[7] for doc in gains} == approx(gains, rel=2e-3)


def test_the_list_holds_the_swapped_pairs_by_weight_and_some_that_stay():
    own, log, _ = search()
    result = compared((), to_rate="list.csv")
    gains, _ = swaps_by_loop(log.to_pylist(), own.candidate.tolist(), lambda r: 1 / np.log2(r + 1))
    weights = {(int(row["query"]), int(row["doc"])): float(row["weight"]) for row in listed()}
    assert list(weights.values()) == sorted(weights.values(), reverse=True)
    assert sum(weights.values()) == approx(1, abs=1e-3)
    ratios = [weights[pair] / abs(gain) for pair, gain in gains.items()]
    assert min(ratios) == approx(max(ratios), rel=2e-3)
    staying = weights.keys() - gains.keys()
    assert len(staying) == 60
    assert all(doc in own.logged[query] for query, doc in staying)
    most, nearly_all = np.searchsorted(np.cumsum(list(weights.values())), [0.8, 0.95]) + 1
    assert f"first {most} cover 80% of the weight, and the first {nearly_all} 95%" in message(
        result, "to_rate"
    )


def test_a_second_round_lists_only_what_is_unrated():
    own, _, _ = search()
    compared((), to_rate="list.csv")
    first = listed()
    done = own.rated(arrow_csv.read_csv("list.csv")[: len(first) * 3 // 4])
    compared(done, to_rate="list.csv")
    pairs = [[(row["query"], row["doc"]) for row in rows] for rows in (first, listed())]
    assert pairs[1] == pairs[0][len(done) :]


def test_a_long_list_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(to_rate, "MOST_PAIRS", 20)
    assert "lighter pairs" in message(compared((), to_rate="list.csv"), "to_rate")
    assert len(listed()) == 20 + 60


def test_a_reranker_has_nothing_to_rate():
    log = search()[1]
    result = ranklens.estimate(log, score="doc_id", eta=1, to_rate="list.csv")
    assert "is empty" in message(result, "to_rate")
    assert Path("list.csv").read_text() == "query,doc,weight,rating\n"


def test_text_ids_come_back_through_a_sheet_in_any_chunks(shrink, tmp_path):
    own, log, ratings = search()
    wanted = compared(ratings).comparisons[0]
    query, doc = "=red dress, {}".format, "-sku %20{}".format
    spelled = {"query": lambda r: query(r["query"]), "doc_id": lambda r: doc(r["doc_id"])}
    rows = changed(log.to_pylist(), **spelled)
    random.Random(0).shuffle(rows)
    run = save(changed(own.run().to_pylist(), **spelled), tmp_path / "new.csv")
    given = {"log": table(rows), "run": run, "jobs": 2}
    shrink(1500)
    compared((), to_rate="list.csv", **given)
    assert all(row["query"].startswith("'=red") for row in listed())
    rating_of = {(f"'{query(r['query'])}", f"'{doc(r['doc'])}"): r for r in ratings.to_pylist()}
    assert {(row["query"], row["doc"]) for row in listed()} < rating_of.keys()
    filled = [{"Query": q, "Doc": d, "Rating": r["rating"]} for (q, d), r in rating_of.items()]
    found = compared(save(filled, tmp_path / "sheet.csv", delimiter=";"), **given).comparisons[0]
    assert found.difference == approx(wanted.difference)
    assert found.std_error == approx(wanted.std_error, rel=0.25)  # other ids, so other folds


def test_qrels_and_repeated_raters_give_the_same():
    ratings = search()[2]
    lines = [f"{r['query']} 0 {r['doc']} {r['rating']}\n" for r in ratings.to_pylist()]
    Path("rated.qrels").write_text("".join(lines))
    apart = [
        table(changed(ratings.to_pylist(), rating=lambda row, by=by: row["rating"] + by))
        for by in (-1, 1)
    ]
    wanted = compared(ratings).comparisons[0]
    assert compared("rated.qrels").comparisons[0] == wanted
    assert compared(apart).comparisons[0] == wanted


def test_unshown_rows_with_a_score_are_incoming_too():
    own, log, ratings = search()
    rows = []
    for (number, query), shown in groupby(
        log.to_pylist(), lambda r: (r["impression_id"], r["query"])
    ):
        by_doc = {row["doc_id"]: row for row in shown}
        places = {doc: place for place, doc in enumerate(own.candidate[query].tolist())}
        for doc in by_doc.keys() | places.keys():
            unshown = {"impression_id": number, "query": query, "doc_id": doc, "position": None}
            rows.append(
                by_doc.get(doc, unshown | {"click": 0}) | {"new": -places.get(doc, 99 + doc)}
            )
    compared((), to_rate="by_run.csv")
    compared((), to_rate="by_score.csv", log=table(rows), run=(), score="new")
    assert listed("by_score.csv") == listed("by_run.csv")
    found = compared(ratings, log=table(rows), run=(), score="new").comparisons[0]
    assert found.difference == approx(compared(ratings).comparisons[0].difference)


def test_a_run_as_the_baseline_mirrors_the_comparison():
    ratings = search()[2]
    forward = compared(ratings).comparisons[0]
    own = search()[0]
    runs = {"new": own.run(), "old": own.run().set_column(1, "doc_id", [own.logged.ravel()])}
    result = compared(ratings, run=runs, baseline="new")
    (backward,) = (r for r in result.comparisons if (r.ranker, r.estimator) == ("old", "ips"))
    assert backward.difference == approx(-forward.difference)
    assert backward.verdict == "worse"


def test_ratings_decide_what_the_log_cannot():
    assert compared(()).comparisons[0].reasons == ["unshown"]
    result = compared(search()[2])
    assert result.verdict == "better"
    assert "rests on the ratings" in result.answer
    assert "cover 100% of the weight" in message(result, "ratings")


@pytest.mark.parametrize("length", range(5, 10))
def test_a_run_of_shown_documents_leaves_nothing_to_cover(length):
    own, _, ratings = search()
    rows = [
        {"query": query, "doc_id": doc, "rank": rank}
        for query, docs in enumerate(own.logged.tolist())
        for rank, doc in enumerate(random.Random(query).sample(docs, length), 1)
    ]
    assert "They cover" not in message(compared(ratings, run={"new": table(rows)}), "ratings")


def test_ratings_never_give_no_worse():
    result = compared(search(0)[2], lift=0, margin="10%")
    assert result.verdict == "inconclusive"
    assert result.comparisons[0].reasons == ["ratings"]


def test_unrated_documents_keep_their_credit():
    own, _, ratings = search(-0.15)
    assert compared(ratings, lift=-0.15).verdict == "worse"
    some = [r for r in ratings.to_pylist() if r["query"] % 2 or r["doc"] in own.logged[r["query"]]]
    assert compared(table(some), lift=-0.15).comparisons[0].reasons == ["unshown"]


@pytest.mark.parametrize(
    "rating",
    [
        lambda row: -row["rating"],
        lambda row: 2,
        lambda row: (row["query"] + row["doc"]) % 4,
        lambda row: row["rating"] if row["query"] == 0 else None,
    ],
    ids=["falling", "constant", "unrelated", "too few"],
)
def test_ratings_that_are_no_evidence_are_refused(rating):
    result = compared(table(changed(search()[2].to_pylist(), rating=rating)))
    assert "ratings_refused" in codes(result)
    assert result.comparisons == compared(()).comparisons


def test_a_models_scores_serve_as_ratings():
    own, _, ratings = search()
    scores = changed(ratings.to_pylist(), rating=lambda r: own.relevance[r["query"], r["doc"]])
    assert compared(table(scores)).comparisons[0].lift == approx(0.1, abs=0.03)


def test_worth_falls_on_below_the_ratings_that_were_shown():
    worth = Worth(np.array([2.0, 4.0]), np.array([0.15, 0.35]))
    assert worth.of(np.array([0, 1, 3, 9])) == approx([0, 0.05, 0.25, 0.35])


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("query,doc,weight,rating\n0,1,0.5,\n", "holds no rating"),
        ("query,doc,rating\n0,1,2\n0,2,good\n", "line 3, column 'rating': 'good' is not a number"),
        ("query,doc,rating\n0,,2\n", "line 2, column 'doc'"),
        ("query,doc,stars\n0,1,2\n", "has no rating column"),
        ("query,doc,rating\nshoes,1,2\n", "none of its"),
    ],
)
def test_bad_ratings(text, error):
    Path("rated.csv").write_text(text)
    with pytest.raises(RanklensError, match=error):
        compared("rated.csv")


def test_a_filled_list_is_never_overwritten():
    Path("list.csv").write_text(text := "query,doc,weight,rating\n0,1,0.5,\n0,2,0.5,0\n")
    with pytest.raises(RanklensError, match="would overwrite"):
        compared((), to_rate="list.csv")
    with pytest.raises(RanklensError, match="would overwrite an input"):
        compared("list.csv", to_rate="list.csv", force=True)
    assert Path("list.csv").read_text() == text


def test_pooled_is_refused():
    with pytest.raises(RanklensError, match="adds to ips and snips"):
        compared(search()[2], estimator="pooled")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["score", "rank", "run", "run by impression"])
def test_rating_the_list_leaves_only_nameless_documents_unrated(kind, seed):
    """With ties, gaps, repeated documents and lists that are missing."""
    rows = rough_log(seed, impressions=300)
    lists = {row["impression_id"]: row["query_id"] for row in rows[:-40]}
    candidate = {
        "score": {"score": "new"},
        "rank": {"rank": "order"},
        "run": {"run": table(run_rows(seed))},
        "run by impression": {"run": table(run_rows(seed, lists, "impression_id"))},
    }[kind]
    given = {"log": table(rows), "eta": 1, "allow_gaps": True, "metric": "dcg@5"} | candidate
    ranklens.estimate(**given, to_rate="list.csv")
    rates = defaultdict(list)
    for row in rows:
        rates[str(row["doc_id"])].append(row["click"] * (row["position"] or 0))
    filled = changed(listed(), rating=lambda row: np.mean(rates[row["doc"]] or 0))
    result = ranklens.estimate(**given, ratings=table(filled), to_rate="list.csv")
    assert not listed()
    assert f"{len(filled)} of {len(filled)} rated pairs match" in message(result, "ratings")
    assert ("cover 100%" in message(result, "ratings")) == (kind != "rank")


def test_summaries_are_refused():
    compared((), save="day.json")
    with pytest.raises(RanklensError, match="summaries hold no documents"):
        ranklens.compare("day.json", to_rate="list.csv")


@pytest.mark.parametrize(
    ("name", "lift", "decided"),
    [
        ("many new, poor raters", 0.1, True),
        ("junk, good raters", -0.1, True),
        ("much junk, even traffic", -0.03, False),
        ("worse retrieval, better order", -0.01, False),
    ],
)
def test_a_slice_of_the_study(name, lift, decided):
    right, false, _ = study.trial(study.WORLDS[name], lift, seed=0)
    assert not false
    assert right or not decided
