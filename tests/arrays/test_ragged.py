import numpy as np
import pytest

from ranklens.arrays import ragged


@pytest.mark.parametrize("most", [50, 1 << 20])
def test_first_matches_against_a_loop(most, monkeypatch):
    monkeypatch.setattr(ragged, "_MOST_COMPARED", most)
    rng = np.random.default_rng(0)
    values, wanted = rng.integers(0, 30, 500), rng.integers(0, 31, 200)
    firsts = rng.integers(0, 400, 200)
    lasts = firsts + rng.integers(0, 100, 200)
    expected = [
        next((row for row in range(first, last + 1) if values[row] == value), -1)
        for first, last, value in zip(firsts, lasts, wanted, strict=True)
    ]
    assert ragged.first_matches(values, firsts, lasts, wanted).tolist() == expected


def test_dense_ranks():
    ranks = ragged.dense_ranks(np.array([2.0, 1, 2, 2]), np.array([5, 9, 4, 5]))
    assert ranks.tolist() == [2, 0, 1, 2]


@pytest.mark.parametrize("shortest, longest", [(1, 1), (1, 9), (5, 8), (10, 10), (30, 56), (3, 80)])
def test_counts_and_maxima_against_a_loop(shortest, longest):
    rng = np.random.default_rng(longest)
    lengths = np.append(rng.integers(shortest, longest + 1, 200), [shortest, longest])
    starts = ragged.starts_of(lengths)
    values = rng.random(starts[-1])
    groups = np.split(values, starts[1:-1])
    counts = ragged.MarkCounter(starts).counts(values > 0.3)
    assert counts.tolist() == [sum(group > 0.3) for group in groups]
    assert ragged.maxima(values, starts, shortest, longest).tolist() == [
        max(group) for group in groups
    ]
