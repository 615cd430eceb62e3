import gzip
import random
from pathlib import Path

import pytest

import ranklens
from ranklens import RanklensError
from tests.support.logs import assert_same_numbers, changed, codes, save, table, tidy_log, without

SAMPLES = Path(__file__).parents[2] / "sample_logs"
LOG = changed(tidy_log(), chance=lambda row: 0.5)
OPTIONS = {"score": "new", "rank": "order", "column": "propensity=chance"}


def spoiled(rows, row, **values):
    return [*rows[:row], rows[row] | values, *rows[row + 1 :]]


@pytest.mark.parametrize(
    ("suffix", "place"), [(".csv", "line 413"), (".jsonl", "line 412"), (".parquet", "row 412")]
)
@pytest.mark.parametrize(
    ("column", "value", "advice"),
    [
        ("position", 0, "zero_based=.position"),
        ("position", 1.5, "not a whole number"),
        ("position", 1_000_001, "limit of 1,000,000"),
        ("position", float("nan"), "not a whole number"),
        ("order", 0, "zero_based=.order"),
        ("click", -1, "0 or more"),
        ("click", float("inf"), "finite"),
        ("chance", 0, r"\(0, 1\]"),
        ("chance", 1.01, r"\(0, 1\]"),
        ("chance", None, r"\(0, 1\]"),
        ("impression_id", None, "not an id"),
    ],
)
def test_a_bad_value_is_named(column, value, advice, suffix, place, tmp_path, shrink):
    shrink(100)
    path = save(spoiled(LOG, 411, **{column: value}), tmp_path / f"log{suffix}")
    with pytest.raises(
        RanklensError, match=rf"log\{suffix}, {place}, column '{column}': .*{advice}"
    ):
        ranklens.estimate(path, **OPTIONS)


HEADER = b"impression_id,position,click,title\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER, "has no rows"),
        (HEADER + b"1,1,0,a\n\n1,2", "line 4: 2 fields where the header has 4.*cut off"),
        (HEADER + b'1,1,0,a\n1,2,0,"b\n2,1,1,c\n', "line 3: a quote is opened and never closed"),
        (HEADER + b"1,1,1,a\n1,2,1,a\nTotal,3,2,\n", "line 4.*row of totals"),
        (HEADER + b"1,1,buy,a\n", "rewards="),
        (HEADER + b"1,,1,a\n", "must have been shown"),
        (HEADER + b"\xe9,1,0,a\n", "encoding="),
        (HEADER.decode().encode("utf-16"), "encoding=.utf-16"),
        (gzip.compress(HEADER + b"1,1,0,a\n" * 50, mtime=0)[:-12], "cut off"),
        (b"PAR1" + b"x" * 50, "cut off"),
        (b"PK\x03\x04abc", "Excel"),
        (b'{"impression_id": 1, "position": 1, "click": 0}\n{"impress', "line 2: not a whole JSON"),
        (
            b"srch_id,position,click\n1,1,0\n",
            "impression=srch_id..\nIts columns: srch_id, position, click",
        ),
        (b"impression_id,pos,rank,click\n1,1,1,0\n", "could be the position: pos, rank"),
        (b"1,1,0\n1,2,0\n", "names="),
    ],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(RanklensError, match=f"^log.*{message}"):
        ranklens.estimate("log")


def test_skip_bad_leaves_out_whole_impressions():
    log = changed(tidy_log(impressions=600), chance=lambda row: 0.5)
    bad = [*spoiled(spoiled(log, 52, click=-1), 107, position=0), log[500] | {"doc_id": -1}]
    random.Random(0).shuffle(bad)
    result = ranklens.estimate(table(bad), skip_bad=True, **OPTIONS)
    clean = [row for row in log if row["impression_id"] not in (10, 21, 100)]
    assert_same_numbers(result, ranklens.estimate(table(clean), **OPTIONS))
    assert result.counts["bad_impressions_by_reason"] == {
        "position": 1,
        "reward": 1,
        "repeated position": 1,
    }


def test_skip_bad_fails_past_one_percent_of_rewarded_impressions():
    log = changed(
        tidy_log(impressions=600), click=lambda row: row["click"] * (row["impression_id"] < 50)
    )
    with pytest.raises(RanklensError, match=r"1 of \d\d rewarded impressions"):
        ranklens.estimate(table(spoiled(log, 3, click=1, position=0)), skip_bad=True)


@pytest.mark.parametrize("keep", [0, 0.3])
def test_a_sampled_log_is_read_only_by_diagnose(keep):
    rng = random.Random(0)
    log = table([row for row in tidy_log(length=10) if row["click"] or rng.random() < keep])
    for command in (ranklens.estimate, ranklens.compare):
        with pytest.raises(RanklensError, match="allow_gaps"):
            command(log, score="new", eta=1)
    assert "sampled_rows" in codes(ranklens.diagnose(log))
    assert ranklens.estimate(log, allow_gaps=True).estimates[0].value > 0


def test_no_rewards_and_only_rewards_warn():
    assert "no_rewards" in codes(ranklens.estimate(table(changed(LOG, click=lambda row: 0))))
    assert "all_rewarded" in codes(
        ranklens.estimate(table(changed(LOG, click=lambda row: row["position"] == 1)))
    )


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([{"impression_id": "r-0", "doc_id": 1}], {}, "impression_id '0'.*impression_id 'r-0'"),
        (
            [{"impression_id": 0, "doc_id": 1, "event": e} for e in ("a", "b")],
            {},
            r"several kinds of event \(a, b\)",
        ),
        ([{"impression_id": 0, "doc_id": 1, "event": "b"}], {"rewards": "a=1"}, "'b' has no price"),
    ],
)
def test_bad_events(events, options, message):
    with pytest.raises(RanklensError, match=message):
        ranklens.estimate(table(without(LOG, "click")), events=table(events), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("position,propensity\n1,1\n3,0.5\n", "position 2 is missing"),
        ("position,propensity\n1,1\n1,0.5\n", "position 1 is there twice"),
        ("position,propensity\n0,1\n", "from 1"),
        ("position,propensity\n1,nan\n", "line 2"),
        ("position,continuation\n1,0.5\n", "click_model=.cascade"),
    ],
)
def test_bad_propensity_tables(text, message, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(RanklensError, match=message):
        ranklens.estimate(table(LOG), propensities="p.csv")


def test_lists_of_unequal_length():
    with pytest.raises(RanklensError, match=r"row 2, column 'new': .* not as long"):
        ranklens.estimate({"click": [[0, 1], [1, 0]], "new": [[1, 2], [1]]}, score="new")


def test_corrupted_samples_give_a_result_or_our_error(tmp_path):
    uses = {
        "clicks.csv": lambda path: ranklens.diagnose(path, score="new"),
        "lists.csv": lambda path: ranklens.estimate(path, score="new"),
        "structs.jsonl": lambda path: ranklens.estimate(path, score="new"),
        "daily/date=2026-01-01/part-0.parquet": lambda path: ranklens.diagnose(
            path, score="new", by=["day", "device"]
        ),
        "events.csv": lambda path: ranklens.estimate(
            SAMPLES / "shown.parquet", events=path, window="1h"
        ),
        "run.trec": lambda path: ranklens.estimate(SAMPLES / "clicks.csv", run=path),
        "run.jsonl": lambda path: ranklens.estimate(SAMPLES / "clicks.csv", run=path),
        "propensities.csv": lambda path: ranklens.estimate(
            SAMPLES / "clicks.csv", propensities=path
        ),
    }
    refused = 0
    for seed in range(200):
        rng, name = random.Random(seed), list(uses)[seed % len(uses)]
        data = (SAMPLES / name).read_bytes()
        data = bytearray(gzip.compress(data, mtime=0) if seed % 5 == 0 else data)
        if seed % 3 == 0:
            del data[rng.randrange(len(data)) :]
        for _ in range(seed % 3 * 3):
            data[rng.choice([rng.randrange(len(data)), rng.randrange(-60, 60)])] = rng.choice(
                [rng.randrange(256), *b'",\n[{']
            )
        (tmp_path / "damaged").write_bytes(data)
        try:
            uses[name](tmp_path / "damaged")
        except RanklensError:
            refused += 1
    assert refused > 150


def test_stray_quotes_never_swallow_rows(tmp_path):
    titles = {3: '"Best shoe', 400: '27" monitor', 402: '"odd'}
    lines = [
        f"{r['impression_id']}\t{titles.get(n, 'x')}\t{r['position']}\t{r['click']}\n"
        for n, r in enumerate(LOG)
    ]
    for count in (401, len(LOG)):
        text = "".join(["impression_id\ttitle\tposition\tclick\n", *lines[:count]])
        (tmp_path / "log.tsv").write_text(text)
        clean = table(without(LOG[:count], "query_id"))
        assert_same_numbers(ranklens.estimate("log.tsv"), ranklens.estimate(clean))
        (tmp_path / "log.csv").write_text(text.replace("\t", ","))
        with pytest.raises(RanklensError, match="line 5: a quote is opened"):
            ranklens.estimate("log.csv")


def test_a_thousands_dot_among_decimal_commas_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text(
        "impression_id;position;click;new\n1;1;1.250;0,5\n1;2;0;0,7\n"
    )
    with pytest.raises(RanklensError, match="thousands separator"):
        ranklens.estimate("log.csv")


def test_a_good_file_does_not_hide_a_sampled_one(tmp_path):
    good, clicked = tidy_log(1, 2000), [row for row in tidy_log(2, 400) if row["click"]]
    paths = [save(good, tmp_path / "good.csv"), save(clicked, tmp_path / "clicked.csv")]
    for path in paths:
        ranklens.diagnose(path, save=f"{path.stem}.json")
    for inputs in (paths, ["good.json", "clicked.json"]):
        with pytest.raises(RanklensError, match=r"sampled away from clicked\.csv"):
            ranklens.estimate(inputs)


def test_a_json_field_that_comes_late_is_not_overlooked(tmp_path):
    rows = tidy_log(impressions=700)
    path = save(rows[:-5] + changed(rows[-5:], user_id=lambda row: 1), tmp_path / "log.jsonl")
    with pytest.raises(RanklensError, match="'user_id' on some lines"):
        ranklens.estimate(path)
    assert ranklens.estimate(path, column="user=user_id").settings["cluster"] == "user"
