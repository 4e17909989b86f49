"""Finding texts in a short list of words, about three times faster than a cast does.

Benchmark: operations, "text alone".
"""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from polars_id3.vectors.series import positions, recast, spread

_MOST_WORDS = 1 << 10
_SLOTS = 1 << 14
_FEWEST_TEXTS = 1 << 13

Coder = Callable[[pl.Series], pl.Series]
"""A function from values to UInt32 positions."""


def with_shortcut(words: pl.Series, coder: Coder) -> Coder:
    """`coder` for the texts that are not among the words, and a shortcut to the positions of those that are.

    A text's hash only proposes a word. The two are then compared, so no collision can mislead.
    """
    if not 0 < len(words) <= _MOST_WORDS:
        return coder
    word_of_slot = spread(_slots(words), positions(len(words)), _SLOTS, 0)

    def code(texts: pl.Series) -> pl.Series:
        if len(texts) < _FEWEST_TEXTS:
            return coder(texts)
        position = word_of_slot[_slots(texts)]
        is_other = texts.ne_missing(words[position]) if texts.has_nulls() else texts != words[position]
        if not is_other.any():
            return position
        return position.scatter(positions(len(texts)).filter(is_other), coder(texts.filter(is_other)))

    return code


def _slots(texts: pl.Series) -> pl.Series:
    return recast(texts.hash(), pl.UInt32) & (_SLOTS - 1)
