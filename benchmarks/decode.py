"""The floor: pyarrow decodes the used columns of every file below this folder, on all cores."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FEW_VALUES = ("query_id", "market")  # as text, these are faster to read as dictionaries


def parquet(path, groups, wanted, threads):
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    kinds = {(field.name, field.type) for field in file.schema_arrow}
    if coded := [name for name in FEW_VALUES if (name, pa.string()) in kinds]:
        file = pq.ParquetFile(
            path,
            metadata=file.metadata,
            read_dictionary=coded,
            pre_buffer=False,
            buffer_size=1 << 20,
        )
    group = file.metadata.row_group(0)
    values = max(group.column(number).num_values for number in range(group.num_columns))
    paths = [column.path for column in file.schema]
    used = [p for p in paths if path.parent.name != "log" or wanted & set(p.split("."))]
    for _ in file.iter_batches(
        (1 << 18) * group.num_rows // values, groups, used, use_threads=threads
    ):
        pass


def text(path, wanted):
    import pyarrow.csv as arrow_csv
    import pyarrow.json as arrow_json

    if path.suffix == ".jsonl":
        for _ in arrow_json.open_json(path):
            pass
        return
    used = [name for name in arrow_csv.open_csv(path).schema.names if name in wanted]
    if path.suffix == ".csv":  # in byte ranges, which is the fastest way
        with open(path, "rb") as file:
            names, cuts = file.readline().decode().replace('"', "").strip().split(","), []
            while not cuts or cuts[-1] < path.stat().st_size:
                cuts.append(min(file.tell(), path.stat().st_size))
                file.seek(8 << 20, os.SEEK_CUR)
                file.readline()

            def parse(start, stop):
                data = pa.BufferReader(os.pread(file.fileno(), stop - start, start))
                reading = arrow_csv.ReadOptions(
                    use_threads=False, block_size=stop - start + 1, column_names=names
                )
                arrow_csv.read_csv(
                    data, reading, None, arrow_csv.ConvertOptions(include_columns=used)
                )

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(parse, cuts, cuts[1:]))
        return
    for _ in arrow_csv.open_csv(
        path, convert_options=arrow_csv.ConvertOptions(include_columns=used)
    ):
        pass


if __name__ == "__main__":
    wanted, tasks = set(sys.argv[1:]), []
    logs = sorted(path for path in Path("log").iterdir() if path.is_file())
    for path in [
        *logs,
        *(p for p in Path().glob("*.parquet") if p.stem not in ("simulated", "out")),
    ]:
        if path.suffix != ".parquet":
            text(path, wanted)
            continue
        groups = range(pq.read_metadata(path).num_row_groups) if len(logs) == 1 else None
        cores = os.cpu_count()
        parts = [groups[core::cores] for core in range(cores)] if groups else [None]
        tasks += [
            (path, part, wanted, groups == range(1)) for part in parts if part is None or part
        ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda task: parquet(*task), tasks))
