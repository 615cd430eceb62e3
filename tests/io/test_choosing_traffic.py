from datetime import UTC, datetime, timedelta

import pytest

import ranklens
from ranklens import RanklensError
from tests.support.logs import assert_same_numbers, changed, save, table, tidy_log, without
from tests.support.reference import impressions_of

START = datetime(2026, 1, 1, tzinfo=UTC)
# An impression's later rows run over the hour, and sometimes over midnight.
LOG = changed(
    tidy_log(),
    timestamp=lambda row: (
        START + timedelta(hours=row["impression_id"], minutes=20 * (row["position"] - 1))
    ),
    price=lambda row: row["impression_id"] / 2,
    member=lambda row: row["impression_id"] % 3 == 0,
)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("where", "keep"),
    [
        (["device=mobile"], lambda row: row["device"] == "mobile"),
        (
            ["Device != 'mobile'", "price<9.5"],
            lambda row: row["device"] != "mobile" and row["price"] < 9.5,
        ),
        (["device>m"], lambda row: row["device"] > "m"),
        (["price>=10"], lambda row: row["price"] >= 10),
        (["member=true"], lambda row: row["member"]),
        (["query_id=3"], lambda row: row["query_id"] == 3),
        (["timestamp>=2026-01-02"], lambda row: row["impression_id"] >= 24),
        (["timestamp=2026-01-02"], lambda row: 24 <= row["impression_id"] < 48),
        (["timestamp<=2026-01-02T03:00+02:00"], lambda row: row["impression_id"] <= 25),
    ],
)
def test_where(where, keep, suffix, tmp_path):
    result = ranklens.estimate(save(LOG, tmp_path / f"log{suffix}"), score="new", where=where)
    assert_same_numbers(result, ranklens.estimate(table(list(filter(keep, LOG))), score="new"))
    assert result.counts["filtered_impressions"] == 120 - result.log.impressions > 0


def test_partitions_that_cannot_match_are_not_opened(tmp_path):
    save(LOG, tmp_path / "log" / "date=2026-01-02" / "a.parquet")
    (tmp_path / "log" / "date=2026-01-01").mkdir()
    (tmp_path / "log" / "date=2026-01-01" / "a.parquet").write_text("PAR1 but broken")
    assert ranklens.estimate("log", where="date>2026-01-01").counts["skipped_files"] == 1


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("click=1", "only some of its rows"),
        ("device=tv", "no impression is left"),
        ("device", "COLUMN OP VALUE"),
        ("device<3", "not a number"),
    ],
)
def test_where_refusals(where, message):
    with pytest.raises(RanklensError, match=message):
        ranklens.estimate(table(LOG), where=where)


def test_where_does_not_take_unshown_candidates_for_other_records():
    unshown = LOG[0] | {"position": None, "click": 0}
    with pytest.raises(RanklensError, match="only some of its rows"):
        ranklens.estimate(table([unshown, *LOG]), score="new", where="position<=5")


def test_max_rewards():
    calm = [
        row for rows in impressions_of(LOG) if sum(r["click"] for r in rows) <= 2 for row in rows
    ]
    result = ranklens.estimate(table(LOG), score="new", max_rewards=2)
    assert_same_numbers(result, ranklens.estimate(table(calm), score="new"))
    assert result.counts["over_max_rewards_impressions"] == (len(LOG) - len(calm)) / 5 > 0


def test_depth_treats_deeper_rows_as_not_shown():
    cut = changed(
        LOG,
        position=lambda r: r["position"] if r["position"] <= 3 else None,
        click=lambda r: r["click"] * (r["position"] <= 3),
    )
    options = {"score": "new", "propensities": "1,0.6,0.4"}
    assert_same_numbers(
        ranklens.estimate(table(LOG), depth=3, **options), ranklens.estimate(table(cut), **options)
    )
    with pytest.raises(RanklensError, match="depth=3"):
        ranklens.estimate(table(LOG), **options)


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t,
        datetime.isoformat,
        datetime.timestamp,
        lambda t: int(t.timestamp()) * 10**9,
        lambda t: t.strftime("%Y-%m-%d %H:%M:%S UTC"),
    ],
)
def test_days_are_utc_and_start_with_the_earliest_row(spell):
    result = ranklens.estimate(
        table(changed(LOG, timestamp=lambda row: spell(row["timestamp"]))),
        by="day",
        estimator="ips",
    )
    assert [(e.segment, e.impressions) for e in result.estimates[1:]] == [
        ({"day": f"2026-01-0{day}"}, 24) for day in range(1, 6)
    ]


def test_a_segment_equals_its_own_log():
    options = {"score": "new", "propensities": "1,0.5,0.4,0.3,0.2"}
    log = table(without(LOG, "query_id"))  # so that no curve is fitted to either
    result = ranklens.estimate(log, by=["device", "member"], **options).to_dict()
    alone = ranklens.estimate(log, where=["device=mobile", "member=true"], **options).to_dict()
    for part in ("estimates", "comparisons"):
        result[part] = [
            row | {"segment": None}
            for row in result[part]
            if row["segment"] == {"device": "mobile", "member": "true"}
        ]
    for row in (*result["comparisons"], *alone["comparisons"]):
        del row["curves"]  # only the total has them
    assert_same_numbers(result | {"log": alone["log"]}, alone)


def test_segment_refusals():
    with pytest.raises(RanklensError, match=r"impression '\d+': column 'new' varies"):
        ranklens.estimate(table(LOG), by="new")
    with pytest.raises(RanklensError, match="more than 1,000 segments"):
        ranklens.estimate(table(tidy_log(impressions=1001)), by="impression_id")


def test_text_is_equal_as_a_label_and_a_date_is_a_whole_day():
    rows = table(
        changed(LOG, version=lambda row: ["1.1", "1.10", "01.1"][row["impression_id"] % 3])
    )
    assert ranklens.estimate(rows, where="version=1.10").log.impressions == 40
    assert ranklens.estimate(rows, where="timestamp<=2026-01-02").log.impressions == 48
    with pytest.raises(RanklensError, match="ISO time"):
        ranklens.estimate(
            table(changed(LOG, timestamp=lambda row: str(row["timestamp"]))),
            where="timestamp>=01/02/2026",
        )
