"""Each form of `judgments --output`, read back by the programs that it is for."""

import csv
import json
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest

import ranklens
from ranklens import RanklensError
from tests.support.logs import changed, table, tidy_log

QUERIES = ["red dress", "red%20dress", '=cmd|"x",\\', "#1", "größe\u00a042", "two\nlines\t"]
AWKWARD = table(
    changed(
        tidy_log(),
        query_id=lambda row: QUERIES[row["query_id"]],
        doc_id=lambda row: ["007", "7", "a b", "-x", "é", "50%", '"'][row["doc_id"] % 1000],
    )
)


@pytest.fixture
def several_parts(shrink):
    shrink(10)


def written(output, log=AWKWARD, **options):
    judged = ranklens.judgments(log, eta=1, output=output, **options)
    return [(row["query"], row["doc"], row["grade"]) for row in judged.to_pylist()]


def test_parquet_holds_the_table_with_each_query_together(several_parts):
    judged = ranklens.judgments(AWKWARD, eta=1, output="out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == judged.to_pylist()
    assert sorted(query for query, _ in groupby(judged["query"].to_pylist())) == sorted(QUERIES)


def test_csv_keeps_ids_from_running_as_formulas(several_parts):
    wanted = written("out.csv")
    with open("out.csv", newline="") as file:
        found = [(row["query"], row["doc"], int(row["grade"])) for row in csv.DictReader(file)]
    guarded = {QUERIES[2]: f"'{QUERIES[2]}", "-x": "'-x"}
    assert found == [tuple(guarded.get(cell, cell) for cell in row) for row in wanted]


def test_json_is_what_the_workbench_imports(several_parts):
    wanted = written("out.json")
    body = json.loads(Path("out.json").read_text())
    assert body["type"] == "IMPORT_JUDGMENT"
    assert body["name"]
    assert len(body["judgmentRatings"]) == len(QUERIES)
    assert [
        (entry["query"], rated["docId"], rated["rating"])
        for entry in body["judgmentRatings"]
        for rated in entry["ratings"]
    ] == [(query, doc, f"{grade}.000") for query, doc, grade in wanted]


def test_qrels_encode_ids_and_name_their_topics(several_parts):
    import ir_measures

    judged = ranklens.judgments(AWKWARD, eta=1, output="out.qrels")
    assert b"encoded_ids" in judged.schema.metadata[b"ranklens"]
    qrels = list(ir_measures.read_trec_qrels("out.qrels"))
    found = [(unquote(q.query_id), unquote(q.doc_id), q.relevance) for q in qrels]
    assert found == written("out.qrels")  # which replaces both files
    assert not any(qrel.query_id.startswith("#") for qrel in qrels)
    topics = dict(line.split("\t") for line in Path("out.topics.tsv").read_text().splitlines())
    assert topics.keys() == {qrel.query_id for qrel in qrels}
    assert topics["red%20dress"] == "red dress"


def test_qrels_leave_fit_ids_alone():
    log = table(changed(tidy_log(), doc_id=lambda row: f"a%20{row['doc_id']}"))
    wanted = written("out.qrels", log)
    assert Path("out.qrels").read_text() == "".join(f"{q} 0 {d} {g}\n" for q, d, g in wanted)
    assert not Path("out.topics.tsv").exists()


def test_another_file_is_not_replaced_by_topics():
    Path("out.topics.tsv").write_text("my notes\n")
    with pytest.raises(RanklensError, match="not a topics file"):
        written("out.qrels")
    assert Path("out.topics.tsv").read_text() == "my notes\n"
    assert not Path("out.qrels").exists()


def test_ndcg_in_ir_measures_prefers_the_better_run():
    import ir_measures

    ranklens.simulate("log.parquet", run=["good=0.3", "poor=3"])
    ranklens.judgments("log.parquet", eta=1, output="out.qrels", grades=15)
    qrels, ndcg = list(ir_measures.read_trec_qrels("out.qrels")), {}
    for name in ("good", "poor"):
        run = [
            ir_measures.ScoredDoc(str(row["query_id"]), str(row["doc_id"]), -row["rank"])
            for row in pq.read_table(f"log.{name}.parquet").to_pylist()
        ]
        (ndcg[name],) = ir_measures.calc_aggregate([ir_measures.nDCG @ 10], qrels, run).values()
    assert ndcg["good"] > 0.9
    assert ndcg["poor"] < 0.8


def test_lightgbm_learns_the_useful_feature():
    import lightgbm

    ranklens.simulate("log.parquet", score=["useful=0.3", "useless=100"])
    judged = ranklens.judgments("log.parquet", eta=1).to_pandas()
    log = pq.read_table("log.parquet").to_pandas().drop_duplicates("doc_id")
    features = log.set_index("doc_id").loc[judged["doc"].astype(int), ["useful", "useless"]]
    sizes = judged.groupby("query", sort=False).size()
    data = lightgbm.Dataset(features, judged["grade"], group=sizes)
    model = lightgbm.train({"objective": "lambdarank", "verbose": -1, "num_threads": 1}, data, 5)
    useful, useless = np.asarray(model.feature_importance("gain"))
    assert useful > 10 * useless
