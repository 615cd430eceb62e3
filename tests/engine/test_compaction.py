"""Merging a spill's files changes no partition's rows."""

import numpy as np
import pyarrow as pa
import pytest

from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows, as_text
from ranklens.engine import compaction
from ranklens.engine.compaction import compacted
from ranklens.engine.workers import Threads
from ranklens.storage.locations import Location
from ranklens.storage.spill import SpillWriter, partitions


@pytest.fixture
def scratch(tmp_path, shrink):
    shrink(20)
    return Location.of(str(tmp_path))


def written(scratch, keyed=True, files=50):
    """Files of 60 rows. Every tenth needs a wider type for its numbers."""
    rng, writer = np.random.default_rng(0), SpillWriter(scratch, buffer_bytes=0)
    for file in range(files):
        ids = np.repeat(rng.integers(0, 300, 30), 2)
        rows = Rows(
            id=pa.array([b"x" * (n % 5) + b"%d" % n for n in ids.tolist()]),
            number=rng.integers(1, 200 if file % 10 else 10**6, 60),
        )
        writer.add(rows, mix(ids.view(np.uint64)) if keyed else None)
    return writer.finish()


def by_partition(spill):
    parts = filter(None, map(spill.read, partitions(spill.rows)))
    return [
        sorted(zip(as_text(rows["id"]).to_pylist(), rows["number"].tolist(), strict=True))
        for rows in parts
    ]


def test_fewer_files_hold_the_same_partitions(scratch, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_AT_ONCE", 3)
    spill = written(scratch)
    expected = by_partition(spill)
    merged = compacted(spill, Threads(2, None), scratch)
    assert sorted(file.rows // 60 for file in merged.files) == [5, 13, 16, 16]
    assert by_partition(merged) == expected
    assert sorted(path.stat().st_size for path in tmp_path.iterdir()) == sorted(
        file.size for file in merged.files
    )


@pytest.mark.parametrize(("limit", "measure"), [("MOST_BYTES", "size"), ("_FULLEST", "fullest")])
def test_no_merged_file_passes_a_limit(limit, measure, scratch, monkeypatch):
    spill = written(scratch)
    most = 2 * max(getattr(file, measure) for file in spill.files)
    monkeypatch.setattr(compaction, limit, most)
    merged = compacted(spill, Threads(2, None), scratch)
    assert max(file.rows for file in merged.files) < 16 * 60
    assert max(getattr(file, measure) for file in merged.files) <= most
    assert len(merged.files) < len(spill.files)
    assert merged.rows == spill.rows


@pytest.mark.parametrize("how", [{"keyed": False}, {"files": 2}])
def test_a_small_spill_or_one_without_keys_stays(how, scratch):
    spill = written(scratch, **how)
    assert compacted(spill, Threads(2, None), scratch) == spill
