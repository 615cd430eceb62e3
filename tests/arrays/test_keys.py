import random

import numpy as np
import pyarrow as pa
import pytest

from ranklens.arrays import ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import id_keys, mix
from ranklens.arrays.rows import changes


def keys_of(texts):
    return id_keys(pa.array([text.encode() for text in texts], pa.binary())).tolist()


def test_a_number_and_its_text_are_one_id():
    numbers = [0, 7, -7, 10**18, 2**63 - 1, -(2**63)]
    assert keys_of([*map(str, numbers), "x"])[:-1] == id_keys(pa.array(numbers)).tolist()


def test_keys_are_those_of_saved_summaries():
    def plain_key(text):
        key, whole = (len(text) + 1) * 0x9E3779B97F4A7C15, 2**64
        for number, at in enumerate(range(0, len(text), 8), 1):
            word = int.from_bytes(text[at : at + 8], "little")
            word = word * 0xBF58476D1CE4E5B9 * (2 * number + 1) % whole
            word = (word ^ word >> 32) * 0x9E3779B97F4A7C15 % whole
            key += word ^ word >> 29
        return key % whole

    rng = random.Random(0)
    texts = [b"x" + rng.randbytes(length) for length in [*range(210), 3000]] + [b""]
    for some in (texts, texts[:12], texts[31:32] * 3, [b""]):
        assert id_keys(pa.array([b"7", *some])[1:]).tolist() == list(map(plain_key, some))


def test_other_spellings_are_other_ids():
    texts = [
        "7",
        "007",
        "7.0",
        "+7",
        " 7",
        "-0",
        "0",
        "",
        "--7",
        "-7",
        "-",
        "\0",
        "\0\0",
        str(2**63),
        str(-(2**63)),
        str(2**64 + 7),
        "a" * 100,
        "a" * 99 + "b",
    ]
    assert len(set(keys_of(texts))) == len(texts)


def test_a_key_does_not_depend_on_its_neighbours():
    rng = random.Random(0)
    texts = ["".join(rng.choices("ab1é", k=rng.randrange(80))) for _ in range(300)]
    assert keys_of(texts) == [keys_of([text])[0] for text in texts]
    assert len(set(keys_of(texts))) == len(set(texts))


@pytest.mark.parametrize("width", [1, 4, 7, 8, 12, 24, 32, 36, 60, 64, 70])
def test_changes_in_ids_of_one_length(width):
    ids = [b"a" * width]
    for place in range(width):
        ids += [b"a" * place + b"b" + b"a" * (width - place - 1)] * 2 + [b"a" * width]
    assert changes(pa.array(ids)[1:]).tolist() == [
        ids[i] != ids[i + 1] for i in range(1, len(ids) - 1)
    ]


@pytest.mark.parametrize("size", [0, 1, 60_000, 260_000])
def test_the_index_finds_exactly_its_keys(size):
    keys = mix(np.arange(2 * size + 5, dtype=np.uint64))
    index = KeyIndex(keys[:size])
    assert index.find(keys).tolist() == [*range(size), *[index.absent] * (size + 5)]


def test_the_index_finds_keys_that_all_want_one_slot():
    keys = np.arange(600, dtype=np.uint64)  # which differ only in their lowest bits
    index = KeyIndex(keys[:500], values=keys[:500] % 7, absent=7)
    assert index.find(keys).tolist() == [key % 7 for key in range(500)] + [7] * 100


@pytest.mark.parametrize("size", [0, 1, 2, 3000])
def test_repeated_rows_are_those_whose_key_came_before(size):
    ids = np.random.default_rng(0).integers(size * 2 // 3 + 1, size=size, dtype=np.uint64)
    expected = [row for row in range(size) if ids[row] in ids[:row]]
    assert ragged.repeated_rows(mix(ids)).tolist() == expected


@pytest.mark.parametrize("largest", [3, 2**20, 2**40])
def test_sort_order_is_stable_at_every_width(largest):
    first, second = np.random.default_rng(0).integers(0, 4, (2, 500)) * (largest // 3)
    assert ragged.sort_order(first, second).tolist() == sorted(
        range(500), key=lambda i: (first[i], second[i])
    )


@pytest.mark.parametrize("density", [0, 0.03, 0.1, 0.5])
def test_true_rows(density):
    mask = np.random.default_rng(0).random(999) < density
    assert ragged.true_rows(mask).tolist() == [row for row, value in enumerate(mask) if value]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_order_by_value_tells_the_closest_floats_apart(dtype):
    rng, step = np.random.default_rng(0), np.finfo(dtype).eps
    pool = [1 + step * n for n in range(9)] + [-1 - step, -1, 0, np.inf, -np.inf, np.nan, -np.nan]
    groups, values = rng.integers(0, 40, 900) << 14, rng.choice(pool, 900).astype(dtype)
    order, expected = ragged.order_by_value(groups, values), np.lexsort((values, groups))
    assert groups[order].tolist() == groups[expected].tolist()
    assert np.array_equal(values[order], values[expected], equal_nan=True)
