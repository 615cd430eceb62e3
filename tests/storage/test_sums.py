from collections import Counter

import numpy as np
import pytest

from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.storage import sums
from ranklens.storage.locations import Location
from ranklens.storage.sums import SumWriter, summed


def written(batches, folder):
    writer = SumWriter(Location.of(str(folder)), home="key")
    for ids in batches:
        writer.add(Rows({"key": mix(ids.astype(np.uint64)), "id": ids, "sum:n": np.ones(len(ids))}))
    return writer.finish()


@pytest.mark.parametrize("memory", [0, 2000, 1 << 20])
def test_sums_are_exact_however_little_fits_in_memory(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(sums, "MEMORY_BYTES", memory)
    rng = np.random.default_rng(0)
    batches = [rng.zipf(1.3, 300) % 5000 + 1000 * (number // 10) for number in range(40)]
    total = summed(written(batches, tmp_path).stream())
    found = dict(zip(total["id"].tolist(), total["sum:n"].tolist(), strict=True))
    assert found == Counter(np.concatenate(batches).tolist())


def test_keys_that_are_no_longer_met_give_up_their_place(tmp_path, monkeypatch):
    monkeypatch.setattr(sums, "MEMORY_BYTES", 2000)
    yesterday, today = np.arange(100), np.arange(100, 200)
    assert written([yesterday] * 3 + [today] * 200, tmp_path).rows < 20 * len(today)
