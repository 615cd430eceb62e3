"""Files as Spark, `cat`, trec_eval's users and others write them."""

import csv
import gzip
import json
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import orc

import ranklens
from ranklens import RanklensError
from ranklens.io.formats import text
from ranklens.io.formats.base import Dialect
from ranklens.io.formats.opening import open_reader
from ranklens.io.formats.sources import find_sources
from tests.support.logs import assert_same_numbers, changed, run_rows, save, table, tidy_log

LOG = tidy_log(3, impressions=150)
RUN = run_rows(3, ties=False)
BOM = "\ufeff".encode()


def cells(content, **dialect):
    """A file's rows, as its reader gives them."""
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    reader = open_reader(find_sources(["file"], None)[0], Dialect(**dialect))
    chunks = reader.read(None, dict.fromkeys(reader.columns, "text"))
    return [row for chunk in chunks for row in pa.table(chunk.columns).to_pylist()]


def assert_reads_as_the_log(path):
    assert_same_numbers(*(ranklens.estimate(log, score="new") for log in (path, table(LOG))))


def as_spark(value):
    if not set(value) & set('",\n'):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


TITLES = ['tv 55"', "sofa, red", '55", black', '"', 'a\\"b', "\\N", "C:\\", '{"a":"b"}', 'x"\n"y']


@pytest.mark.parametrize("block_bytes", [30, 100, 1 << 20])
@pytest.mark.parametrize("writer", ["spark", "standard"])
def test_quotes_are_read_by_the_rule_that_wrote_them(writer, block_bytes, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    titles = [f"<{title}>" for title in TITLES] + ['<55"x', "<a, C:\\"] * (writer == "standard")
    rows = [{"id": str(n), "title": title, "end": "e"} for n, title in enumerate(titles * 3)]
    if writer == "spark":
        content = "id,title,end\n" + "".join(f"{r['id']},{as_spark(r['title'])},e\n" for r in rows)
    else:
        content = save(rows, Path("standard.csv")).read_text()
    assert cells(content) == rows


def test_a_late_sign_of_spark_changes_no_other_value(monkeypatch):
    content = "id,title\n" + '1,"a\\\\b, c"\n' * 9 + '2,"55\\", black"\n'
    assert {row["title"] for row in cells(content)} == {"a\\b, c", '55", black'}
    monkeypatch.setattr(text, "HEAD_BYTES", 64)
    for size in (30, 999):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        assert {row["title"] for row in cells(content)} == {"a\\\\b, c", '55", black'}


def test_spark_s_quotes_lose_no_rows(shrink):
    rows = changed(LOG, title=lambda row: as_spark(TITLES[row["query_id"] % 4]))
    lines = [",".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)]]
    Path("log.csv").write_text("\n".join(lines) + "\n")
    shrink(100)
    assert_reads_as_the_log("log.csv")


def test_quotes_of_two_kinds_are_refused():
    with pytest.raises(RanklensError, match="file, line 3: a backslash"):
        cells('id,title\n1,"a ""b"" c"\n2,"a \\"b\\" c"\n')


def test_unquoted_text_keeps_its_backslashes():
    rows = cells('id\tquery\tmore\n1\t"red" sofa\t{"a":"x\\"y"}\n')
    assert rows[0]["more"] == '{"a":"x\\"y"}'


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    "spell", [bytes, lambda part: BOM + part, lambda part: gzip.compress(BOM + part)]
)
def test_files_joined_by_cat(spell, suffix, shrink):
    ways = [{}, {"quoting": csv.QUOTE_ALL}, {"lineterminator": "\r\n"}]
    parts = [
        save(LOG[n * 250 :][:250], Path(f"part{suffix}"), **how).read_bytes()
        for n, how in enumerate(ways)
    ]
    Path("log").write_bytes(b"".join(map(spell, parts)))
    assert_reads_as_the_log("log")
    shrink(100)
    assert_reads_as_the_log("log")


def test_a_repeated_header_among_text_is_no_row():
    rows = cells("event,click\nclick,click\nevent,click\nview,a\n")
    assert [row["event"] for row in rows] == ["click", "view"]
    with pytest.raises(RanklensError, match=r"line 3: .* another order"):
        cells("query,doc\na,b\ndoc,query\nb,a\n")


def test_lines_keep_their_numbers_after_a_repeated_header():
    Path("log.csv").write_text("impression_id,position,click\n1,1,0\n" * 2 + "2,x,0\n")
    with pytest.raises(RanklensError, match="line 5"):
        ranklens.estimate("log.csv")


def test_pzstd_s_skippable_frames():
    content = save(LOG, Path("log.csv")).read_bytes()
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (content[:999], content[999:])]
    sized = (struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    Path("log.zst").write_bytes(b"".join(sized))
    assert_reads_as_the_log("log.zst")


def write_ipc(new, **options):
    with new("log", table(LOG).schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table(LOG), 61)


BINARY = {
    "ipc file": lambda: write_ipc(pa.ipc.new_file),
    "feather": lambda: write_ipc(pa.ipc.new_file, compression="lz4"),
    "ipc stream": lambda: write_ipc(pa.ipc.new_stream),
    "orc": lambda: orc.write_table(table(LOG), "log", batch_size=61, stripe_size=1),
}


@pytest.mark.parametrize("name", BINARY)
def test_binary_formats_whole_and_cut(name, shrink):
    BINARY[name]()
    shrink(100)
    assert_reads_as_the_log("log")
    content = Path("log").read_bytes()
    for size in (len(content) // 2, len(content) - 8):
        Path("log").write_bytes(content[:size])
        with pytest.raises(RanklensError, match="cut off"):
            ranklens.estimate("log")


def test_a_header_may_start_like_orc():
    assert cells("ORCID,click\n1,0\n") == [{"ORCID": "1", "click": "0"}]


def nested_run():
    nested = {}
    for row in RUN:
        nested.setdefault(row["query_id"], {})[row["doc_id"]] = row["score"]
    return nested | {"unanswered": {}}


def trec(line):
    ranked = sorted(RUN, key=lambda row: -row["score"])
    return "".join(line.format(**row, rank=rank) for rank, row in enumerate(ranked, 1))


RUNS = {
    "one line": json.dumps(nested_run()),
    "indented": json.dumps(nested_run(), indent=2),
    "a line a query": "\n".join(json.dumps({q: docs}) for q, docs in nested_run().items()),
    "comments": '# "a\n' * 40 + trec("{query_id} Q0 {doc_id} {rank}.0 {score} t # 5 a\n #\n"),
    "further fields": trec("{query_id}\t0 {doc_id} {rank} {score} tag 7 x\r\n"),
}


@pytest.mark.parametrize("name", RUNS)
def test_runs(name):
    Path("run").write_text(RUNS[name])
    assert_same_numbers(*(ranklens.estimate(table(LOG), run=run) for run in ("run", table(RUN))))


def test_a_query_may_be_a_hashtag():
    content = "#qid Q0 doc rank score tag\n#sale Q0 a 1 2 t\n# q Q0 a 1 2 t\nq Q0 b 1 2 t\n"
    assert [row["query_id"] for row in cells(content, trec=True)] == ["#sale", "q"]


def test_a_nested_run_may_be_longer_than_any_line_of_a_log(monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 64)
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 256)
    assert len(cells(RUNS["one line"], trec=True)) == len(RUN)
    with pytest.raises(RanklensError, match="line longer"):
        cells(RUNS["one line"])


def test_json_lines_that_begin_with_an_object_are_not_nested():
    assert list(cells('{"query": {"id": 1}}\n{"query": {"id": 2}}', trec=True)[0]) == ["query.id"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (RUNS["indented"][:-9], "cut off"),
        ('{"1": {"a": {"score": 1}}}', "'a' under '1' has no number"),
        ('{"1": {"a": "high"}}', "query '1', document 'a'"),
        ('// note\n{"query": 1, "doc_id": [2]}\n', "line 1: not a whole JSON"),
        ("# note\n1 Q0 a 1 0.5 t\n1 Q0 b 2 x t\n", "line 3"),
        ("1 Q0 a 1 0.5 t\n1 Q0 iphone 12 2 0.4 t\n", "line 2: 7 fields"),
    ],
)
def test_broken_runs(content, named):
    Path("run").write_text(content)
    with pytest.raises(RanklensError, match=named):
        ranklens.estimate(table(LOG), run="run")


@pytest.mark.parametrize(
    "content",
    [
        "# by hand\nq1 0 a 2\nq1\tQ0\tb\t-1  # spam\n",
        '{"q1": {"a": 2, "b": -1}}',
        "query_id,doc_id,rating\nq1,a,2\nq1,b,-1\n",
    ],
)
def test_qrels(content):
    rows = [(r["query_id"], r["doc_id"], r["rating"]) for r in cells(content, qrels=True)]
    assert rows == [("q1", "a", "2"), ("q1", "b", "-1")]
