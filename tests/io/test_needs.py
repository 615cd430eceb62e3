"""What a job can ask of a log: guardrails, other numbers, ids, the period and optional roles."""

import random

import numpy as np
import pytest

from ranklens import RanklensError
from ranklens.arrays.keys import EMPTY_KEY
from ranklens.io.columns.layout import Needs
from tests.io.reading import by_row, read
from tests.support.logs import changed, save, table, tidy_log, without
from tests.support.reference import impressions_of

START = 1_767_225_600
LOG = changed(
    tidy_log(),
    revenue=lambda row: row["click"] * (row["impression_id"] % 3) * 2.5,
    timestamp=lambda row: START + 60 * row["impression_id"],
)
REVENUE = by_row(LOG, lambda row: row["revenue"])
CLICKS = by_row(LOG, lambda row: row["click"])
BOUGHT = dict.fromkeys(REVENUE, 1)
SHOWN = table(without(LOG, "click", "revenue"))
PAIR = Needs(optional=("query", "doc"))


def guarding(*names):
    return Needs(guardrails=names)


def events(**more):
    def event(row, kind):
        ids = {name: row[name] for name in ("impression_id", "doc_id", "timestamp")}
        return ids | {"event": kind} | {name: value(row, kind) for name, value in more.items()}

    clicks = [event(row, "click") for row in LOG if row["click"]]
    return table(clicks + [event(row, "Purchase") for row in LOG if row["revenue"]])


def as_lists(rows, *names):
    return [
        {"impression_id": own[0]["impression_id"]} | {n: [row[n] for row in own] for n in names}
        for own in impressions_of(rows)
    ]


def test_a_guardrail_column_goes_through_repeats_regrouping_and_depth(shrink):
    rows = LOG + changed(LOG[:200], revenue=lambda row: 0.0)
    random.Random(0).shuffle(rows)
    shrink(50)
    found = read(table(rows), guarding("revenue"), depth=3)
    assert found.rewarded("revenue") == {row: x for row, x in REVENUE.items() if row[1] <= 3}


def test_a_guardrail_in_lists(tmp_path):
    path = save(as_lists(LOG, "click", "revenue"), tmp_path / "log.csv")
    assert read(path, guarding("revenue")).rewarded("revenue") == REVENUE
    totals = changed(as_lists(LOG, "click"), revenue=lambda row: 1.5)
    with pytest.raises(RanklensError, match="'revenue' holds one value for a whole list"):
        read(table(totals), guarding("revenue"))


def test_beside_clicked_ids_a_guardrail_is_a_list_of_ids():
    def ids(row, name):
        return [doc for doc, value in zip(row["doc_id"], row[name], strict=True) if value]

    lists = as_lists(LOG, "doc_id", "click", "revenue")
    log = table(changed(lists, hits=lambda r: ids(r, "click"), buys=lambda r: ids(r, "revenue")))
    found = read(log, guarding("buys"), column="rewarded=hits")
    assert found.rewarded("buys") == BOUGHT
    assert found.rewarded() == CLICKS
    with pytest.raises(RanklensError, match="a guardrail too is a list of ids"):
        read(
            table(changed(log.to_pylist(), buys=lambda row: [0.5])),
            guarding("buys"),
            column="rewarded=hits",
        )


def test_a_label_of_the_reward_column():
    labels = changed(LOG, click=lambda r: "buy" if r["revenue"] else ["", "click"][r["click"]])
    found = read(table(labels), guarding("buy"), rewards="click=1,buy=1")
    assert found.rewarded("buy") == BOUGHT
    assert found.rewarded() == CLICKS


@pytest.mark.parametrize("rewards", [None, "click=1"])
def test_a_label_that_only_a_guardrail_names_needs_no_price(rewards):
    found = read(SHOWN, guarding("purchase"), events=events(), rewards=rewards)
    assert found.rewarded("purchase") == BOUGHT
    assert found.rewarded() == CLICKS


def test_columns_of_the_events_and_of_the_log_beside_events():
    paid = events(paid=lambda row, kind: row["revenue"] if kind == "Purchase" else None)
    needs = guarding("paid", "revenue", "log.click")
    found = read(table(LOG), needs, events=paid, rewards="click=1,purchase=0")
    assert found.rewarded("paid") == REVENUE
    assert found.rewarded("revenue") == REVENUE
    assert found.rewarded("log.click") == CLICKS


def test_the_window_holds_for_a_guardrail():
    def delayed(row, kind):
        return row["timestamp"] + (600 if kind == "Purchase" and row["position"] > 1 else 30)

    found = read(SHOWN, guarding("purchase"), events=events(timestamp=delayed), window="1m")
    assert found.rewarded("purchase") == {row: 1 for row in BOUGHT if row[1] == 1}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("profit", {}, "'profit' is neither a column nor a label"),
        ("profit", {"events": events()}, "neither a column(?s:.*)labels: click, purchase"),
        ("click", {"events": events()}, "a column of the log or a label. Write 'log.click'"),
        ("revenue", {"events": events(revenue=lambda *_: 1)}, "or a column of the events"),
        ("revenue", {"rewards": "0=0,1=1,revenue=2"}, "a column of the log or a label"),
    ],
)
def test_a_guardrail_must_name_one_thing(name, options, message):
    with pytest.raises(RanklensError, match=message):
        read(table(LOG), guarding(name), **options)


def test_skip_bad_keeps_its_cap_for_a_guardrail():
    log = changed(tidy_log(impressions=600), paid=lambda r: str(int(r["impression_id"] < 20)))
    log[0] = log[0] | {"paid": "1 200 EUR"}
    with pytest.raises(RanklensError, match="1 of 20 impressions with 'paid'"):
        read(table(log), guarding("paid"), skip_bad=True)


def test_a_batch_with_fewer_impressions():
    needs = Needs({"doc": "a test"}, guardrails=("revenue",), labels=("device",), doc_ids=True)
    batch = max(read(table(LOG), needs).batches, key=len)
    names, codes = batch.labels["device"]
    mobile = batch.keeping(codes == names.index("mobile"))
    rows = [r for r in LOG if r["device"] == "mobile" and r["impression_id"] in batch.keys]
    assert mobile.labels["device"].names == ["mobile"]
    assert mobile.doc_ids.to_pylist() == [row["doc_id"] for row in rows]
    assert mobile.guardrails["revenue"].tolist() == [row["revenue"] for row in rows]
    assert mobile.per_impression(mobile.reward).sum() == sum(row["click"] for row in rows)


def test_any_number_column():
    log = changed(LOG, price=lambda row: None if row["position"] == 2 else -row["position"])
    found = read(table(log), Needs(values=(("number", "price"),)))
    prices = found.by_row(lambda batch: batch.values["number:price"])
    assert prices[7, 3] == -3
    assert np.isnan(prices[7, 2])


@pytest.mark.parametrize(("column", "problem"), [("absent", "no column"), ("new", "varies")])
def test_errors_about_a_label_name_its_option(column, problem):
    with pytest.raises(RanklensError, match=f"{problem}.*--arm"):
        read(table(LOG), Needs(labels={column: "--arm"}))


def test_the_period():
    whole = (START * 10**6, (START + 60 * 119) * 10**6)
    assert read(table(LOG)).stats.period is None
    assert read(table(LOG), Needs(period=True)).stats.period == whole
    assert read(table(LOG), Needs(labels=("day",))).stats.period == whole
    later = read(table(LOG), where="timestamp>=2026-01-01T01:00").stats.period
    assert later == (whole[0] + 3600 * 10**6, whole[1])


@pytest.mark.parametrize("time", ["soon", 12, [1, 2], None])
def test_a_bad_time_costs_only_the_period(time):
    found = read(table(changed(LOG, timestamp=lambda row: time)), Needs(period=True))
    assert found.stats.period is None
    assert found.rewarded() == CLICKS


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize(
    "log",
    [
        changed(LOG, doc_id=lambda row: 2.0**60 + row["doc_id"] * 1e4),
        changed(LOG, query_id=lambda row: ["a", "b"]),
        changed(without(LOG, "query_id"), qid=lambda row: 1, query=lambda row: "a"),
        changed(LOG, query_id=lambda row: row["position"]),
        changed(as_lists(LOG, "click"), query_id=lambda row: 1, doc_id=lambda row: [1, 2]),
        changed(as_lists(LOG, "click"), query_id=lambda row: 1, doc_id=lambda row: 7),
    ],
)
def test_optional_roles_never_fail_a_log(log, skip_bad):
    found = read(table(log), PAIR, skip_bad=skip_bad)
    assert found.rewarded() == CLICKS
    if "query" in found.roles:
        usable = found.by_row(lambda b: b.per_row(b.queries != EMPTY_KEY) & (b.docs != EMPTY_KEY))
        assert not any(usable.values())


def test_an_optional_role_that_one_file_lacks_is_empty_there(tmp_path):
    save(LOG[:400], tmp_path / "a.csv")
    save(without(LOG[400:], "doc_id", "query_id"), tmp_path / "b.csv")
    docs = read(["a.csv", "b.csv"], PAIR).by_row(lambda batch: batch.docs)
    assert list(map(docs.get, by_row(LOG, lambda row: 1))) == [
        *(row["doc_id"] for row in LOG[:400]),
        *[EMPTY_KEY] * 200,
    ]
