from collections import Counter

import numpy as np

from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.propensities.counter import COLUMN_BITS, COUNTERS, CellCounter
from ranklens.storage.locations import Location


def test_a_cell_counts_past_the_range_of_its_narrow_counter(tmp_path):
    keys = mix(np.arange(1, 4, dtype=np.uint64)) << np.uint64(COLUMN_BITS)
    rng = np.random.default_rng(0)
    words = rng.choice(keys, 400_000, p=[0.9, 0.09, 0.01]) + rng.choice(np.uint64([0, 2]), 400_000)
    counter = CellCounter(Location.of(str(tmp_path)), capacity=10, patience=1000)
    counter.add(words, lambda rows: Rows())
    known, loose = counter.finish()
    found = Counter(word for rows in loose.stream() for word in rows["word"].tolist())
    for rows in known.stream():
        for column, name in enumerate(COUNTERS):
            for key, count in zip(rows["word"].tolist(), rows[name].tolist(), strict=True):
                found[key + column] += count
    assert max(found.values()) > 2**17
    assert +found == Counter(words.tolist())
