"""The column operations against plain Python."""

import itertools
import random

import polars as pl
import pytest

from polars_id3 import vectors

SIZES = [0, 1, 2, 50, 20_000]


def integers(size, below, dtype=pl.UInt32):
    draw = random.Random(size + below)
    return pl.Series([draw.randrange(below) for _ in range(size)], dtype=dtype)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("divisor", [1, 2, 3, 49, 107, 65_537])
def test_divide(size, divisor):
    multiples = integers(size, 2**32 // divisor) * divisor
    for keys in (integers(size, 2**32), multiples, multiples - 1):
        assert list(zip(*vectors.divide(keys, divisor), strict=True)) == [
            divmod(key, divisor) for key in keys
        ]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("space", [1, 2, 5, 64, 300, 2**63])
def test_ordering_is_stable(size, space):
    keys = integers(size, space, pl.UInt64)
    expected = sorted(range(size), key=keys.to_list().__getitem__)
    assert vectors.sorting_order(keys).to_list() == expected
    assert vectors.ordered_by(keys, space, vectors.positions(size))[1].to_list() == expected


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("majors", [3, 2**31])
def test_the_order_of_two_keys(size, majors):
    wide = pl.Series([-(2**63), -1, 0, 1, 2**63 - 1])[integers(size, 5)]
    keys = integers(size, majors), wide
    rows = list(zip(*keys, strict=True))
    assert [rows[at] for at in vectors.order_of(*keys)] == sorted(rows)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("values", [2, 40])
def test_runs(size, values):
    keys, amounts = integers(size, values).clip(upper_bound=1), integers(size, 1000)
    runs = [
        [amount for _, amount in run]
        for _, run in itertools.groupby(zip(keys, amounts, strict=True), lambda pair: pair[0])
    ]
    ends = vectors.run_ends(keys)
    assert vectors.run_lengths(ends).to_list() == list(map(len, runs))
    assert vectors.run_index(ends).to_list() == [index for index, run in enumerate(runs) for _ in run]
    assert vectors.run_lasts(amounts, ends).to_list() == [run[-1] for run in runs for _ in run]
    assert vectors.run_sums(amounts, ends).to_list() == list(map(sum, runs))
    assert vectors.short_run_sums([amounts], ends)[0].to_list() == list(map(sum, runs))


@pytest.mark.parametrize(("slow", "fast"), list(itertools.product([0, 1, 3, 9], [0, 1, 5])))
def test_outer_sum(slow, fast):
    first, second = integers(slow, 100), integers(fast, 1000)
    assert vectors.outer_sum(first, second).to_list() == [a + b for a in first for b in second]


def test_shared_constants_are_never_changed_in_place():
    first = vectors.positions(1)
    vectors.positions(3).scatter(first, 9)
    vectors.filled(0, 1, pl.UInt32).scatter(first, 9)
    vectors.previous(first.clear()).append(first)
    assert vectors.positions(3).to_list() == [0, 1, 2]
    assert vectors.filled(0, 1, pl.UInt32).to_list() == [0]


def test_the_shortcut_to_words_is_exact_when_hashes_collide():
    words = [f"a word that is long, {index}" for index in range(1000)]
    texts = [*words, "", None, *(word + " " for word in words)] * 5
    position = {word: index for index, word in enumerate(words)}
    asked = []

    def coder(others):
        asked.extend(others)
        return pl.Series([position.get(text) for text in others], dtype=pl.UInt32)

    found = vectors.with_shortcut(pl.Series(words), coder)(pl.Series(texts))
    assert found.to_list() == [position.get(text) for text in texts]
    assert 0 < len(set(asked) & set(words)) < 100
