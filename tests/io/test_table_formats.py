"""Delta tables are read at their current version, and no table is read as loose files."""

import base64
import json
import os
import struct
from pathlib import Path

import pytest
from deltalake import DeltaTable, write_deltalake

import ranklens
from ranklens import RanklensError
from tests.support.logs import assert_same_numbers, changed, save, table, tidy_log, without

LOG = changed(tidy_log(3), device=lambda row: row["device"].replace("mobile", "tél: 5%"))
BOTS = changed(tidy_log(4, impressions=20), click=lambda row: 1)
OPTIONS = {"score": "new", "by": "device"}


def lake(path="lake/my log", **how):
    for rows in (LOG, BOTS):
        write_deltalake(path, table(rows), mode="append", **how)
    DeltaTable(path).delete("impression_id >= 400000")
    return path


def assert_reads_as(path, rows, **options):
    found = ranklens.estimate(path, **OPTIONS, **options)
    assert_same_numbers(found, ranklens.estimate(table(rows), **OPTIONS))
    return found


def test_a_table_its_partitions_and_their_pruning():
    path = lake(partition_by=["device"])
    tablets = [row for row in LOG if row["device"] == "tablet"]
    assert_reads_as(path, LOG)
    assert_reads_as("lake/*", LOG)
    assert_reads_as(f"{path}/device=tab*", tablets)
    assert assert_reads_as(path, tablets, where="device=tablet").counts["skipped_files"] == 2


@pytest.mark.parametrize("path", ["lake", "lake/**/*.parquet", "lake/*/*/part*", "linked"])
def test_other_ways_into_a_delta_table_are_refused(path):
    os.mkdir("linked")
    os.symlink(os.path.abspath(lake(partition_by=["device"]) + "/device=tablet"), "linked/a")
    with pytest.raises(RanklensError, match=r"the Delta table .*my log"):
        ranklens.estimate(path)


def test_a_column_that_was_added_later_is_empty_before():
    rows = changed(LOG, device=lambda row: row["device"] if row["query_id"] else None)
    write_deltalake("log", table(without([row for row in rows if not row["device"]], "device")))
    newer = table([row for row in rows if row["device"]])
    write_deltalake("log", newer, mode="append", schema_mode="merge")
    assert_reads_as("log", rows)


def test_column_mapping():
    path = lake(partition_by=["device"], configuration={"delta.columnMapping.mode": "name"})
    assert assert_reads_as([path, path], LOG).counts["duplicate_files"] == 1
    folder = next(Path(path).glob("**/part*.parquet")).parent
    with pytest.raises(RanklensError, match="only be read as a whole"):
        ranklens.estimate(folder)


def inline_deletion_vector(rows):
    """A Roaring bitmap with one array container, in Z85, as the Delta protocol lays it out."""
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    digits, letters = "0123456789", "abcdefghijklmnopqrstuvwxyz"
    to_z85 = str.maketrans(
        digits + letters.upper() + letters + "!#$%&()*+-;<=>?@^_`{|}~",
        digits + letters + letters.upper() + ".-:+=^!/*?&<>()[]{}@%$#",
    )
    return {
        "storageType": "i",
        "pathOrInlineDv": base64.b85encode(data, pad=True).decode().translate(to_z85),
        "sizeInBytes": len(data),
        "cardinality": len(rows),
    }


def test_deletion_vectors():
    write_deltalake("log", table(BOTS + LOG), configuration={"delta.enableDeletionVectors": "true"})
    assert_reads_as("log", BOTS + LOG)
    lines = Path(f"log/_delta_log/{0:020}.json").read_text().splitlines()
    (add,) = [action["add"] for action in map(json.loads, lines) if "add" in action]
    actions = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": inline_deletion_vector(range(len(BOTS)))}},
    ]
    Path(f"log/_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert_reads_as("log", LOG)


def test_a_damaged_delta_table():
    write_deltalake("log", table(LOG))
    next(Path("log").glob("*.parquet")).unlink()
    with pytest.raises(RanklensError, match=r"log/part.* cannot be read"):
        ranklens.estimate("log")
    Path(f"log/_delta_log/{0:020}.json").write_text("{")
    with pytest.raises(RanklensError, match="Delta table that cannot be read"):
        ranklens.estimate("log")


@pytest.mark.parametrize(
    "path", ["lake", "lake/t", "lake/t/data", "lake/t/data/a.parquet", "**/*t"]
)
@pytest.mark.parametrize(
    ("kind", "marker"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a.commit")]
)
def test_iceberg_and_hudi_are_refused(kind, marker, path):
    save(LOG, Path("lake/t/data/a.parquet"))
    save(LOG[:1], Path("lake/t", marker))
    with pytest.raises(RanklensError, match=kind):
        ranklens.estimate(path)


def test_a_folder_named_metadata_is_no_table():
    save(LOG, Path("metadata/a.parquet"))
    assert_reads_as(".", LOG)
