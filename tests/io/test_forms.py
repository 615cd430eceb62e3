"""Every way of keeping a log gives the clean file's numbers."""

import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ranklens
from tests.support.logs import (
    assert_same_numbers,
    changed,
    run_rows,
    save,
    table,
    tidy_log,
    without,
)
from tests.support.reference import impressions_of

LOG = tidy_log(3, impressions=150)
RUN = run_rows(3, ties=False)
ITEMS = ("doc_id", "click", "new", "order")
OPTIONS = {"score": "new", "rank": "order", "eta": 1, "by": "device", "run": {"run": table(RUN)}}
FORMS = {}


def form(function):
    FORMS[function.__name__] = function


def edited(folder, edit, rows=LOG, encoding="utf-8", **how):
    path = save(rows, folder / "log.csv", **how)
    path.write_bytes(edit(path.read_text()).encode(encoding))
    return path


def as_lists(spell=list, items=ITEMS):
    return [
        {name: rows[0][name] for name in ("impression_id", "query_id", "device")}
        | {name: spell([row[name] for row in rows]) for name in items}
        for rows in impressions_of(LOG)
    ]


def as_structs():
    lists = without(as_lists(), *ITEMS)
    return [
        head | {"hits": [{name: row[name] for name in ITEMS} for row in rows]}
        for head, rows in zip(lists, impressions_of(LOG), strict=True)
    ]


def events(**columns):
    clicks = [
        {"impression_id": r["impression_id"], "doc_id": r["doc_id"]} for r in LOG if r["click"]
    ]
    return changed(clicks, **columns)


FORMS |= {
    "pandas": lambda f: (pd.DataFrame(LOG).astype({"device": "category"}), {}),
    "polars": lambda f: (pl.DataFrame(LOG).cast({"doc_id": pl.String}), {}),
    "json lines": lambda f: (save(LOG, f / "log.jsonl"), {}),
    "tabs": lambda f: (save(LOG, f / "log.txt", delimiter="\t"), {}),
    "all quoted": lambda f: (save(LOG, f / "log.csv", quoting=1), {}),
    "bom and crlf": lambda f: (edited(f, lambda t: "\ufeff" + t.replace("\n", "\r\n")), {}),
    "old mac": lambda f: (edited(f, lambda t: t.replace("\n", "\r")), {}),
    "no last line break": lambda f: (edited(f, str.rstrip), {}),
    "decimal commas": lambda f: (edited(f, lambda t: t.replace(".", ","), delimiter=";"), {}),
    "a title": lambda f: (edited(f, lambda t: "Clicks, by position\nMay 2026,,,,,,,\n\n" + t), {}),
    "blank rows": lambda f: (edited(f, lambda t: t.replace("1\n", "1\n\n,,,,,,,\n  \n")), {}),
    "spaces": lambda f: (edited(f, lambda t: t.replace(",", " , ")), {}),
    "other case": lambda f: (
        edited(f, lambda t: t.replace("impression_id", "Impression ID").replace("new", "NEW")),
        {},
    ),
    "utf-16": lambda f: (edited(f, str, encoding="utf-16", delimiter="\t"), {"encoding": "utf-16"}),
    "no header": lambda f: (edited(f, lambda t: t.partition("\n")[2]), {"names": list(LOG[0])}),
    "3.0 and True": lambda f: (
        save(
            changed(
                LOG,
                position=lambda r: float(r["position"]),
                click=lambda r: ["FALSE", "True"][r["click"]],
            ),
            f / "log.csv",
        ),
        {},
    ),
    "empty rewards": lambda f: (
        save(changed(LOG, click=lambda r: r["click"] or None), f / "log.csv"),
        {},
    ),
    "labels": lambda f: (
        save(changed(LOG, click=lambda r: ["just a view", "Click"][r["click"]]), f / "log.csv"),
        {"rewards": "just a view=0,click=1"},
    ),
    "zero-based": lambda f: (
        table(changed(LOG, position=lambda r: r["position"] - 1, order=lambda r: r["order"] - 1)),
        {"zero_based": ["position", "order"]},
    ),
    "line breaks": lambda f: (
        save(changed(LOG, title=lambda r: 'a\r\n1,2,"x"\n' * (r["doc_id"] % 4)), f / "log.csv"),
        {},
    ),
    "a stray quote": lambda f: (
        edited(f, lambda t: t.replace("DISK", '5" disk'), changed(LOG, title=lambda r: "DISK")),
        {},
    ),
    "compound id": lambda f: (
        table(
            changed(
                LOG,
                hi=lambda r: r["impression_id"] // 10,
                impression_id=lambda r: r["impression_id"] % 10,
            )
        ),
        {"column": "impression=hi,impression_id"},
    ),
    "pages": lambda f: (
        table(
            changed(
                LOG, p=lambda r: (r["position"] + 1) // 2, position=lambda r: 2 - r["position"] % 2
            )
        ),
        {"column": "page=p", "page_size": 2},
    ),
    "lists": lambda f: (save(as_lists(), f / "log.parquet", row_group_size=40), {}),
    "lists with positions": lambda f: (
        table(as_lists(lambda v: v[::-1], (*ITEMS, "position"))),
        {},
    ),
    "lists without ids": lambda f: (
        save(without(as_lists(), "impression_id"), f / "log.jsonl"),
        {},
    ),
    "bracketed lists": lambda f: (save(as_lists(str), f / "log.csv"), {}),
    "quoted lists": lambda f: (save(as_lists(lambda v: str(list(map(str, v)))), f / "log.csv"), {}),
    "spaced lists": lambda f: (save(as_lists(lambda v: " ".join(map(str, v))), f / "log.csv"), {}),
    "structs": lambda f: (save(as_structs(), f / "log.parquet"), {}),
    "structs in json": lambda f: (save(as_structs(), f / "log.jsonl"), {}),
    "events": lambda f: (table(without(LOG, "click")), {"events": save(events() * 2, f / "e.csv")}),
    "priced events": lambda f: (
        table(without(as_lists(), "click")),
        {
            "events": save(
                events(event=lambda r: "view") + events(event=lambda r: "buy"), f / "e.jsonl"
            ),
            "rewards": {"view": 0.1, "buy": 1},
        },
    ),
}


@form
def ids_that_turn_to_letters(folder):
    rows = changed(
        LOG,
        impression_id=lambda r: (
            r["impression_id"]
            if r["impression_id"] % 1000 < 100
            else f"2026-01-{r['impression_id']}"
        ),
    )
    return [save(rows[:600], folder / "a.jsonl"), save(rows[600:], folder / "b.csv")], {}


@form
def nested_fields(folder):
    rows = changed(
        without(LOG, "device"),
        context=lambda r: {"device": LOG[5 * (r["impression_id"] % 1000)]["device"], "x": [1]},
    )
    return save(rows, folder / "log.parquet"), {}


@form
def unusual_types(folder):
    rows = table(
        changed(
            LOG, new=lambda row: Decimal(str(row["new"])), doc_id=lambda row: str(row["doc_id"])
        )
    )
    kinds = {
        "impression_id": pa.uint64(),
        "doc_id": pa.large_string(),
        "position": pa.float32(),
        "click": pa.bool_(),
        "order": pa.uint8(),
        "device": pa.dictionary(pa.int32(), pa.string()),
    }
    rows = pa.table(
        {name: rows[name].cast(kinds.get(name, rows[name].type)) for name in rows.column_names}
    )
    return save(rows, folder / "log.parquet", compression="zstd"), {}


@form
def clicked_ids(folder):
    rows = changed(
        as_lists(), hit=lambda r: [d for d, c in zip(r["doc_id"], r["click"], strict=True) if c]
    )
    return save(without(rows, "click"), folder / "log.csv"), {"column": "rewarded=hit"}


@form
def hive_folder(folder):
    for device in ("mobile", "desktop", "tablet"):
        rows = table(without([row for row in LOG if row["device"] == device], "device"))
        rows = rows.select(rows.column_names[::-1]) if device == "tablet" else rows
        save(rows, folder / "log" / f"device={device}" / "part-0.parquet")
        save(rows[:0], folder / "log" / f"device={device}" / "part-1.parquet")
    for name, content in (("_SUCCESS", "done"), (".part-0.crc", "x"), ("part-2.csv", "")):
        (folder / "log" / name).write_text(content)
    return folder / "log", {}


@form
def compressed_parts_by_glob(folder):
    for number, (suffix, codec) in enumerate((("gz", "gzip"), ("zst", "zstd"), ("bz2", "bz2"))):
        text = save(
            LOG[number * 250 :][:250], folder / ("t.jsonl" if number else "t.csv")
        ).read_bytes()
        with pa.CompressedOutputStream(str(folder / f"x.{suffix}"), codec) as stream:
            stream.write(text)
    return str(folder / "x.*"), {}


def as_clicks(result):
    """A reward is named after its column, which differs between the forms."""
    found = result.to_dict()
    for row in (*found["estimates"], *found["comparisons"]):
        row["reward"] = "click"
    return found


@pytest.mark.parametrize("name", FORMS)
def test_form(name, tmp_path, shrink):
    expected = ranklens.diagnose(table(LOG), **OPTIONS)
    log, options = FORMS[name](tmp_path)
    parts = ("estimates", "comparisons", "weights", "positions")
    assert_same_numbers(as_clicks(ranklens.diagnose(log, **OPTIONS, **options)), expected, parts)
    shrink(random.Random(name).randint(70, 130))
    assert_same_numbers(as_clicks(ranklens.estimate(log, **OPTIONS, **options)), expected)


def test_standard_input(cli, tmp_path):
    done = cli(
        "estimate",
        "-",
        "--score",
        "new",
        "--format",
        "json",
        stdin=save(LOG, tmp_path / "l.csv").read_bytes(),
    )
    assert_same_numbers(json.loads(done.stdout), ranklens.estimate(table(LOG), score="new"))


def ranked_run():
    ordered = sorted(RUN, key=lambda row: (row["query_id"], -row["score"]))
    return {
        query: [row["doc_id"] for row in ordered if row["query_id"] == query] for query in range(6)
    }


@pytest.mark.parametrize(
    "name", ["rows.csv", "rows.jsonl", "ranks.parquet", "lists.jsonl", "run.trec"]
)
def test_forms_of_runs(name, tmp_path):
    lists, path = ranked_run(), tmp_path / name
    if name == "run.trec":
        path.write_text(
            "".join(f"{r['query_id']}\tQ0  {r['doc_id']} 0 {r['score']} tag\n" for r in RUN)
        )
    elif name == "lists.jsonl":
        save([{"qid": str(query), "documents": docs} for query, docs in lists.items()], path)
    elif name == "ranks.parquet":
        save(
            [
                {"query": q, "item_id": str(d), "rank": 10 * n}
                for q, docs in lists.items()
                for n, d in enumerate(docs)
            ],
            path,
        )
    else:
        save(RUN, path)
    assert_same_numbers(
        *(ranklens.estimate(table(LOG), run={"r": run}) for run in (path, table(RUN)))
    )


def test_equal_rows_without_ids_are_traffic_but_a_copied_file_is_not(tmp_path):
    rows = [{"click": [1, 0]}, {"click": [0, 0]}, {"click": [1, 0]}, {"click": []}]
    result = ranklens.estimate([save(rows, tmp_path / "a.jsonl"), save(rows, tmp_path / "b.jsonl")])
    assert result.log.impressions == 4
    assert result.estimates[0].value == 0.5
    assert result.counts["duplicate_files"] == 1


def test_a_clicked_id_goes_to_its_first_showing():
    rows = [{"shown": ["a", "b", "b"], "hit": ["b", "b", "z"]}]
    result = ranklens.estimate(
        table(rows), column={"doc": "shown", "rewarded": "hit"}, eta=0, metric="rr@3"
    )
    assert result.estimates[0].value == 0.5
    assert result.counts["unmatched_rewarded_ids"] == 1


def test_the_window():
    def at(minutes):
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)

    log = [
        {"impression_id": n, "doc_id": doc, "position": p, "timestamp": at(40 * n)}
        for n in range(4)
        for p, doc in enumerate("ab", 1)
    ]
    happened = [(0, "a", 30), (1, "a", 71), (2, "zz", 81), (3, "a", 125)]
    rows = [
        {"impression_id": n, "doc_id": doc, "timestamp": at(minutes).timestamp() * 1000}
        for n, doc, minutes in happened
    ]
    result = ranklens.estimate(table(log), events=table(rows), window="30m")
    assert result.log.impressions == 3
    assert result.log.rewarded_rows == 1
    assert [
        result.counts[n] for n in ("late_events", "unmatched_events", "open_window_impressions")
    ] == [1, 1, 1]


def test_an_empty_cell_of_rewards_is_still_an_impression(tmp_path):
    (tmp_path / "log.csv").write_text('query,click,new\na,"[1, 0]","[1, 2]"\n,,\nb,,"[1, 2]"\n')
    for options in ({}, {"score": "new"}):
        assert ranklens.estimate("log.csv", **options).estimates[0].value == 0.5


def test_events_long_before_their_impression_do_not_count():
    log = [
        {"impression_id": 1, "doc_id": doc, "position": doc, "timestamp": 1.7e9} for doc in (1, 2)
    ]
    rows = [
        {"impression_id": 1, "doc_id": doc, "timestamp": 1.7e9 + delay}
        for doc, delay in ((1, -1), (2, -8900), (3, 90000))
    ]
    result = ranklens.estimate(table(log), events=table(rows), window="1m")
    assert result.estimates[0].value == 1
    assert result.counts["early_events"] == 1


def test_a_run_as_people_leave_it(tmp_path):
    """Without a header, with ids as pandas writes floats, in a folder named after its score."""
    path = tmp_path / "score=0.8" / "run.csv"
    path.parent.mkdir()
    path.write_text(
        "".join(
            f"{q},{doc}.0,{n}\n" for q, docs in ranked_run().items() for n, doc in enumerate(docs)
        )
    )
    found = ranklens.estimate(table(LOG), run=path, run_names="query,doc_id,rank")
    assert_same_numbers(found, ranklens.estimate(table(LOG), run=table(RUN)))


def test_a_glob_passes_over_unfinished_parts(tmp_path):
    save(LOG, tmp_path / "log" / "part-0.csv")
    save(tidy_log(9), tmp_path / "log" / "_temporary" / "part-1.csv")
    assert [ranklens.estimate(glob).log.files for glob in ("log/*", "log/**/part*")] == [1, 1]


def test_uuids_equal_their_text():
    ids = [UUID(int=row["impression_id"]) for row in LOG]
    log = table(without(LOG, "click")).set_column(
        0, "impression_id", pa.array([i.bytes for i in ids], pa.uuid())
    )
    clicks = changed(events(), impression_id=lambda row: str(UUID(int=row["impression_id"])))
    found = ranklens.estimate(log, events=table(clicks))
    assert_same_numbers(as_clicks(found), ranklens.estimate(table(LOG)))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), "category"])
@pytest.mark.parametrize("nameless", [None, ""])
def test_text_that_parquet_stores_as_codes(kind, nameless, tmp_path, shrink):
    log = changed(
        tidy_log(impressions=900),
        user_id=lambda row: f"u{row['impression_id'] % 9}" if row["query_id"] else nameless,
    )
    kind = pa.dictionary(pa.int16(), pa.string()) if kind == "category" else kind
    coded = table(log)
    for name in ("impression_id", "query_id", "doc_id", "device", "user_id"):
        column = coded[name].cast(pa.string()).cast(kind)
        coded = coded.drop_columns(name).append_column(name, column)
    options = OPTIONS | {"where": "device!=tablet", "movers": 2}
    expected = ranklens.diagnose(table(log), **options)
    shrink(6000)
    found = ranklens.diagnose(save(coded, tmp_path / "log.parquet", row_group_size=2222), **options)
    assert_same_numbers(found, expected, ("estimates", "comparisons", "movers"))


def test_a_table_whose_dictionary_holds_a_value_twice():
    log = table(LOG)
    devices = sorted(set(log["device"].to_pylist()))
    codes = [devices.index(row["device"]) + 3 * (row["position"] % 2) for row in LOG]
    twice = pa.DictionaryArray.from_arrays(codes, devices * 2)
    found = ranklens.estimate(log.drop_columns("device").append_column("device", twice), **OPTIONS)
    assert_same_numbers(found, ranklens.estimate(log, **OPTIONS))


def test_a_run_whose_first_lines_list_nothing(tmp_path):
    silent = [{"query_id": f"unanswered {number}"} for number in range(12_000)]
    lists = [{"query_id": query, "doc_id": docs} for query, docs in ranked_run().items()]
    found = ranklens.estimate(table(LOG), run=save(silent + lists, tmp_path / "run.jsonl"))
    assert_same_numbers(found, ranklens.estimate(table(LOG), run=table(RUN)))
