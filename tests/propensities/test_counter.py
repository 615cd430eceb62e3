"""Counters in memory are of a fixed size, and the counts must be exact all the same."""

from collections import Counter

import numpy as np

from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.propensities import counter as counting
from ranklens.propensities.counter import COLUMN_BITS, COUNTERS, CellCounter, split_words
from ranklens.storage.locations import Location


def added_up(counted):
    found = Counter(word for rows in counted.loose.stream() for word in rows["word"].tolist())
    for rows in counted.known.stream():
        for column, name in enumerate(COUNTERS):
            for key, count in zip(rows["word"].tolist(), rows[name].tolist(), strict=True):
                found[key + column] += count
    return +found


def test_counts_are_written_out_before_a_counter_could_wrap(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "LOOSE_BYTES", 1000)
    keys = mix(np.arange(1, 4, dtype=np.uint64)) << np.uint64(COLUMN_BITS)
    rng = np.random.default_rng(0)
    mixed = rng.choice(keys, 300_000, p=[0.9, 0.09, 0.01]) + rng.choice(np.uint64([0, 2]), 300_000)
    # The last parts bring one counter to just below half, or to half, and then fill it.
    steady = [np.full(size, keys[1] + np.uint64(5)) for size in (2**15 - 1, 2**15, 2**17 + 1)]
    counter, showings, rewards = CellCounter(Location.of(str(tmp_path)), ["buy"]), [], []
    for words in (*np.split(mixed, 30), *steady):
        rewarded = np.flatnonzero(rng.random(len(words)) < 0.8)
        counter.add(*split_words(words), {"buy": rewarded}, lambda rows: Rows())
        showings += words.tolist()
        rewards += words[rewarded].tolist()
    shown, by_reward = counter.finish()
    assert shown.loose.rows < 20_000
    assert added_up(shown) == Counter(showings)
    assert added_up(by_reward["buy"]) == Counter(rewards)
    assert max(Counter(rewards).values()) > 2**17
