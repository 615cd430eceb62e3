import random

import numpy as np
import pyarrow as pa
import pytest

from ranklens.arrays.keys import id_keys, mix
from ranklens.arrays.rows import Rows, as_text
from ranklens.storage.locations import Location
from ranklens.storage.spill import SpillWriter, partitions


def listed(rows):
    ids, labels = (as_text(rows[name]).to_pylist() for name in ("id", "label"))
    return list(zip(ids, labels, rows["whole"].tolist(), rows["real"].tolist(), strict=True))


@pytest.mark.parametrize("buffer_bytes", [0, 5000, 1 << 20])
def test_an_id_comes_back_in_one_partition_with_its_rows_in_order(buffer_bytes, tmp_path, shrink):
    shrink(20)
    rng, writer, given = random.Random(0), SpillWriter(Location.of(str(tmp_path)), buffer_bytes), []
    for part in range(12):
        numbers = [n for n in rng.choices(range(-5, 60), k=20) for _ in range(rng.randint(1, 4))]
        rows = Rows(
            id=pa.array(numbers) if part % 3 else as_text(pa.array(numbers)),
            label=pa.array(rng.choices([b"", b"x" * 300], k=len(numbers))).dictionary_encode(),
            whole=np.array([rng.randrange(-(part == 5), 10**part) for _ in numbers]),
            real=np.array([rng.random() for _ in numbers], np.float32),
        )
        writer.add(rows, mix(id_keys(rows["id"])))
        given += listed(rows)
    spill = writer.finish()
    parts = [
        listed(rows) for partition in partitions(spill.rows) if (rows := spill.read(partition))
    ]
    assert len(parts) > 5
    assert sum(len({row[0] for row in rows}) for rows in parts) == len({row[0] for row in given})
    found = [row for rows in parts for row in rows]
    assert sorted(found, key=lambda row: row[0]) == sorted(given, key=lambda row: row[0])


@pytest.mark.parametrize(
    ("last", "size"),
    [(0, 0), (255, 1), (2**32 - 1, 4), (2**32, 8), (0.5, 8), (-1, 8), (np.nan, 8), (np.inf, 8)],
)
def test_floats_are_narrowed_only_if_all_are_counts(last, size, tmp_path):
    sums = np.append(np.zeros(99), last)
    writer = SpillWriter(Location.of(str(tmp_path)))
    writer.add(Rows(sums=sums, mark=np.ones(100, np.uint8)), None)
    spill = writer.finish()
    assert spill.files[0].layout.record["sums"].itemsize == size
    np.testing.assert_array_equal(spill.read()["sums"], sums, strict=True)
