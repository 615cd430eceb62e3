"""Values as warehouses and data frames write them give the clean log's numbers."""

import math
from datetime import UTC, datetime, timedelta, timezone

import pytest

import ranklens
from ranklens import RanklensError
from tests.io.reading import assert_same_values
from tests.support.logs import changed, codes, save, table, tidy_log, without
from tests.support.reference import impressions_of

LOG = tidy_log()
START = datetime(2026, 1, 1, tzinfo=UTC)
TIMED = changed(LOG, timestamp=lambda row: START + timedelta(hours=row["impression_id"]))
USERS = changed(
    LOG, user_id=lambda r: None if r["impression_id"] % 3 else f"u{r['impression_id'] % 40}"
)


def same(log, clean=LOG, clean_options=None, **options):
    result = ranklens.estimate(log, eta=1, **options)
    right = options if clean_options is None else clean_options
    assert_same_values(result, ranklens.estimate(table(clean), eta=1, **right))
    return result


@pytest.mark.parametrize(
    ("marker", "suffix"), [("\\N", ".csv"), ("NULL", ".csv"), ("nan", ".parquet")]
)
def test_a_null_marker_is_not_one_user(marker, suffix, tmp_path):
    rows = changed(USERS, user_id=lambda row: row["user_id"] or marker)
    same(save(rows, tmp_path / f"log{suffix}"), USERS, score="new")


def test_a_null_marker_is_no_id_but_null_is_a_query(tmp_path):
    path = save([*LOG, LOG[0] | {"impression_id": "\\N"}], tmp_path / "log.csv")
    with pytest.raises(RanklensError, match=r"line 602.*is not an id"):
        ranklens.estimate(path)
    words = changed(LOG, query_id=lambda row: row["query_id"] or "null")
    same(save(words, tmp_path / "words.csv"), score="new", estimator="pooled")


@pytest.mark.parametrize("cut", [100, 500])
def test_json_parts_without_their_null_fields(cut, tmp_path):
    nulls = dict.fromkeys(("user_id", "new", "device"))
    save(USERS[:cut], tmp_path / "log" / "a.jsonl")
    save(without(USERS[cut:], *nulls), tmp_path / "log" / "b.jsonl")
    clean = USERS[:cut] + [row | nulls for row in USERS[cut:]]
    same("log", clean, score="new", by="device")


def test_a_json_part_that_never_has_the_reward_holds(tmp_path):
    save(LOG[:400], tmp_path / "log" / "a.jsonl")
    save(without(LOG[400:], "click"), tmp_path / "log" / "b.jsonl")
    result = same("log", LOG[:400] + changed(LOG[400:], click=lambda row: 0))
    assert "rewards_gap" in codes(result)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_nan_is_no_reward(suffix, tmp_path):
    same(save(changed(LOG, click=lambda row: row["click"] or math.nan), tmp_path / f"log{suffix}"))


@pytest.mark.parametrize(
    ("style", "hours"),
    [
        ("%F %T.000 %z", -8),
        ("%F %T.000 Z", 0),
        ("%FT%TZ[UTC]", 0),
        ("%F %T+09", 9),
        ("%FT%T+01:00[Europe/Paris]", 1),
        ("%F %T.000 America/Los_Angeles", -8),
        ("%Y/%m/%d %T GMT", 0),
    ],
)
def test_zoned_times(style, hours):
    zone = timezone(timedelta(hours=hours))
    rows = changed(TIMED, timestamp=lambda row: row["timestamp"].astimezone(zone).strftime(style))
    same(table(rows), TIMED, by="day")


@pytest.mark.parametrize("number", [46023.5, 20260102, 2026010213, 202601021330, 20260102133000, 7])
def test_numbers_that_are_not_epoch_times(number):
    with pytest.raises(RanklensError, match="is not a time"):
        ranklens.estimate(table(changed(LOG, timestamp=lambda row: number)), by="day")


@pytest.mark.parametrize("column", ["timestamp", "shown_at"])
def test_a_filter_in_another_unit(column):
    log = table(
        changed(
            without(TIMED, "timestamp"),
            **{column: lambda r: 1_767_225_600_000 + r["impression_id"]},
        )
    )
    for value in (1_767_225_600, 20260102, 1_767_225_600_000_000):
        with pytest.raises(RanklensError, match=r"another unit.*milliseconds"):
            ranklens.estimate(log, where=f"{column}>={value}")
    assert ranklens.estimate(log, where=f"{column}>=1767225600100").log.impressions == 20


def test_one_label_in_two_formats(tmp_path):
    rows = changed(LOG, member=lambda row: row["impression_id"] % 2 == 0, version=lambda row: 2.0)
    paths = [save(rows[:302], tmp_path / "a.parquet"), save(rows[302:], tmp_path / "b.csv")]
    result = same(paths, rows, by=["member", "version"])
    assert result.estimates[-1].segment == {"member": "true", "version": "2"}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("top", [2**60, -(2**62)])
def test_large_whole_scores(top, suffix, tmp_path):
    rows = changed(LOG, big=lambda row: None if row["order"] == 5 else top - row["order"])
    small = changed(rows, big=lambda row: row["big"] and -row["order"])
    same(save(rows, tmp_path / f"log{suffix}"), small, score="big")
    docs = sorted({(row["query_id"], row["doc_id"]) for row in LOG})
    run = [{"query_id": query, "doc_id": doc, "score": doc % 1000} for query, doc in docs]
    large = save(changed(run, score=lambda row: top + row["score"]), tmp_path / f"run{suffix}")
    same(table(LOG), clean_options={"run": {"run": table(run)}}, run=large)


@pytest.mark.parametrize("deliveries", [1, 2])
def test_tied_unshown_rows_without_ids_are_different_documents(deliveries):
    unshown = {"position": None, "click": 0, "new": 2.0}
    rows = LOG + [own[0] | unshown | {"doc_id": -n} for own in impressions_of(LOG) for n in (1, 2)]
    same(table(without(rows, "doc_id") * deliveries), rows, score="new")


@pytest.mark.parametrize(
    ("spell", "join"),
    [
        ("d{}".format, "|".join),
        ("men's, red {}".format, "|".join),
        ("men's-{}".format, lambda ids: "{" + ",".join(ids) + "}"),
        ('"tv 55\\", no. {}"'.format, lambda ids: "{" + ",".join(ids) + "}"),
        ('it\'s "{}"'.format, str),
    ],
)
def test_lists_of_ids_in_other_spellings(spell, join, tmp_path):
    rows = [
        {
            "shown": join([spell(row["doc_id"]) for row in own]),
            "hits": join([spell(row["doc_id"]) for row in own if row["click"]]),
        }
        for own in impressions_of(LOG)
    ]
    same(
        save(rows, tmp_path / "log.jsonl"), clean_options={}, column=["doc=shown", "rewarded=hits"]
    )


def test_lists_of_numbers_with_bars(tmp_path):
    rows = [
        {n: "|".join(str(r[n]) for r in own) for n in ("click", "new")}
        for own in impressions_of(LOG)
    ]
    same(save(rows, tmp_path / "log.csv"), score="new")


def test_items_that_hold_an_id_and_a_label():
    items = [" ".join(f"N-{r['doc_id']}-{r['click']}" for r in own) for own in impressions_of(LOG)]
    roles = ["doc=items", "reward=items"]
    same({"items": items}, clean_options={}, column=roles)
    with pytest.raises(RanklensError, match="item 2, column 'items': '17' is not ID-LABEL"):
        ranklens.estimate({"items": [*items, "N1-0 17"]}, column=roles)


@pytest.mark.parametrize("pad", ["", "-1", "UNK"])
@pytest.mark.parametrize("as_lists", [True, False])
def test_padding_is_refused_until_it_is_named(pad, as_lists):
    log = changed(LOG, doc_id=lambda row: f"d{row['doc_id']}", new=lambda row: row["new"] - 2)
    short = [row for row in log if row["position"] <= 2 + row["impression_id"] % 4]
    padded = [row if row in short else row | {"doc_id": pad, "new": 0.0, "click": 0} for row in log]
    if as_lists:
        names = ("doc_id", "click", "new")
        padded = [{n: [row[n] for row in own] for n in names} for own in impressions_of(padded)]
    with pytest.raises(RanklensError, match=r"60 lists repeat .*looks like padding"):
        ranklens.estimate(table(padded), score="new", eta=1)
    same(table(padded), short, {"score": "new"}, score="new", padding=pad)


def test_padding_in_front_or_throughout_with_bad_values():
    padded = {"doc_id": [[0, 0, 7, 8], [0, 0, 0, 0]], "click": [[-1, -1, 0, 1], [-1] * 4]}
    result = ranklens.estimate(padded, padding="0", eta=1, metric="clicks@4", estimator="ips")
    assert result.log.impressions == 2
    assert result.estimates[0].value == pytest.approx(0.5)
    assert ranklens.estimate(padded, padding="0", eta=1).estimates[0].value == pytest.approx(
        1 / math.log2(3)
    )
