from collections import Counter

import numpy as np
import pytest

from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.propensities import counter as counting
from ranklens.propensities.counter import COLUMN_BITS, COUNTERS, CellCounter, split_words
from ranklens.storage.locations import Location


@pytest.mark.parametrize("most", [2**32 - 1, 25_000])
def test_counts_are_written_out_before_a_counter_could_wrap(most, tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_MOST_COUNTED", most)
    monkeypatch.setattr(counting, "LOOSE_BYTES", 1000)
    keys = mix(np.arange(1, 4, dtype=np.uint64)) << np.uint64(COLUMN_BITS)
    rng = np.random.default_rng(0)
    words = rng.choice(keys, 400_000, p=[0.9, 0.09, 0.01]) + rng.choice(np.uint64([0, 2]), 400_000)
    counter = CellCounter(Location.of(str(tmp_path)), capacity=10)
    for part in np.split(words, 40):
        counter.add(*split_words(part), lambda rows: Rows())
    known, loose = counter.finish()
    found = Counter(word for rows in loose.stream() for word in rows["word"].tolist())
    for rows in known.stream():
        for column, name in enumerate(COUNTERS):
            for key, count in zip(rows["word"].tolist(), rows[name].tolist(), strict=True):
                assert count <= most
                found[key + column] += count
    assert max(found.values()) > 2**17
    assert +found == Counter(words.tolist())
