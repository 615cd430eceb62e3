"""Save a shape in its layout, order and format."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from benchmarks import shapes


def _as_lists(table, shape):
    bounds = pa.array(np.arange(0, len(table) + 1, shape.length, dtype=np.int32))
    heads = table.select(["impression_id", "query_id"]).take(bounds[:-1])
    items = {name: table[name].combine_chunks() for name in ("doc_id", "click", *shape.names)}
    if shape.layout == "structs":
        structs = pa.StructArray.from_arrays(list(items.values()), list(items))
        return heads.append_column("results", pa.ListArray.from_arrays(bounds, structs))
    lists = {name: pa.ListArray.from_arrays(bounds, values) for name, values in items.items()}
    if shape.layout == "clicked":
        clicks = items["click"].to_numpy() > 0
        ends = np.append(0, clicks.cumsum())[bounds.to_numpy()].astype(np.int32)
        lists["click"] = pa.ListArray.from_arrays(ends, items["doc_id"].filter(clicks))
    for name, values in lists.items():
        if shape.suffix == "csv":
            joined = pc.binary_join(values.cast(pa.list_(pa.string())), ", ")
            values = pc.binary_join_element_wise("[", joined, "]", "")
        heads = heads.append_column(name, values)
    return heads


def _parts(shape, rows):
    """Each file's stem with its next table."""
    tables, again = shapes.blocks(shape, rows), []
    if shape.order == "shuffled" or shape.one_row_group:
        whole = pa.concat_tables(tables)
        if shape.order == "shuffled":
            order = np.random.default_rng(3).permutation(len(whole))
            whole = whole.combine_chunks().take(order)
        tables = [whole]
    for table in tables:
        if shape.layout == "events":
            yield "events", table.filter(pc.field("click") > 0).select(["impression_id", "doc_id"])
            table = table.drop_columns("click")
        elif shape.layout == "run by impression":
            yield (
                "run",
                table.select(["impression_id", "doc_id", "c0"]).rename_columns({"c0": "score"}),
            )
            table = table.drop_columns(shape.names)
        elif shape.layout != "rows":
            table = _as_lists(table, shape)
        if shape.order == "redelivered":
            again.append(table.filter(table["impression_id"].to_numpy() % 1000 == 7))
        yield "log", table
    if again:
        yield "log", pa.concat_tables(again)
    if shape.given_as == "run":
        yield from shapes.runs(shape)
    if "ratings" in shape.extras:
        yield "ratings", shapes.ratings(shape)


class _JsonLines:
    def __init__(self, stream):
        self.stream = stream

    def write_table(self, table):
        import polars

        self.stream.write(polars.from_arrow(table).write_ndjson().encode())


def write(shape, rows, folder):
    (folder / "log").mkdir(parents=True, exist_ok=True)
    if shape.suffix == "delta":
        from deltalake import write_deltalake

        for _, table in _parts(shape, rows):
            write_deltalake(folder / "log", table, mode="append")
        return
    if shape.files > 1:
        size, number = max(shape.length, rows // shape.files), 0
        for _, table in _parts(shape, rows):
            for first in range(0, len(table), size):
                pq.write_table(
                    table.slice(first, size), folder / "log" / f"part-{number:05}.parquet"
                )
                number += 1
        return
    writers = {}
    with ExitStack() as stack:
        for stem, table in _parts(shape, rows):
            suffix = shape.suffix if stem == "log" else "parquet"
            if stem not in writers:
                stream = stack.enter_context(
                    pa.output_stream(folder / ("log" if stem == "log" else "") / f"{stem}.{suffix}")
                )
                kind = pq.ParquetWriter if suffix == "parquet" else arrow_csv.CSVWriter
                writers[stem] = (
                    _JsonLines(stream)
                    if suffix == "jsonl"
                    else stack.enter_context(kind(stream, table.schema))
                )
            writers[stem].write_table(
                table, **({"row_group_size": rows} if shape.one_row_group else {})
            )
