"""Datasets and readers given to the library are read a part at a time."""

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import ranklens
from ranklens import RanklensError
from tests.support.logs import assert_same_numbers, changed, table, tidy_log

LOG = tidy_log(3, impressions=150)
OPTIONS = {"score": "new", "eta": 1, "by": "device"}


def dataset(rows, kind="parquet"):
    ds.write_dataset(
        table(rows),
        "log",
        format=kind,
        partitioning=["device"],
        partitioning_flavor="hive",
        max_rows_per_group=37,
    )
    return ds.dataset("log", format=kind, partitioning="hive")


def reader(rows):
    """Each batch has a dictionary of its own."""
    parts = [table(rows[first : first + 99]) for first in range(0, len(rows), 99)]
    parts = [
        part.drop_columns("device").append_column("device", part["device"].dictionary_encode())
        for part in parts
    ]
    batches = (batch for part in parts for batch in part.to_batches())
    return pa.RecordBatchReader.from_batches(parts[0].schema, batches)


STREAMS = {
    "dataset": dataset,
    "csv dataset": lambda rows: dataset(rows, "csv"),
    "dataset in memory": lambda rows: ds.dataset(table(rows)),
    "filtered dataset": lambda rows: dataset(rows + changed(rows, position=lambda _: 99)).filter(
        ds.field("position") < 99
    ),
    "scanner": lambda rows: dataset(rows).scanner(),
    "reader": reader,
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_needs_a_second_pass(name, shrink):
    expected = ranklens.estimate(table(LOG), **OPTIONS)
    scattered = sorted(LOG, key=lambda row: row["position"])
    shrink(100)
    assert_same_numbers(ranklens.estimate(STREAMS[name](scattered), **OPTIONS), expected)


def test_a_fault_names_its_row_in_the_whole_stream():
    rows = [*LOG[:500], LOG[500] | {"position": -4}, *LOG[501:]]
    with pytest.raises(RanklensError, match="the stream, row 501"):
        ranklens.estimate(reader(rows))


def test_a_reader_is_never_held_whole():
    count, held = 1 << 15, []

    def batches():
        for number in range(20):
            held.append(pa.total_allocated_bytes())
            ids = pa.array(range(number * count, (number + 1) * count))
            yield pa.record_batch({"impression_id": ids, "click": [[1, 0]] * count})

    schema = pa.schema({"impression_id": pa.int64(), "click": pa.list_(pa.int64())})
    result = ranklens.estimate(pa.RecordBatchReader.from_batches(schema, batches()))
    assert result.log.impressions == 20 * count
    assert held[-1] - held[2] < 8 * count
