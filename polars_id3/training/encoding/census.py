"""What the chunks hold, taken together: their rows, weight and words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from polars_id3.errors import ID3Error
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.roles import Roles
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import number


@dataclass(frozen=True)
class Census:
    rows: int
    unlabelled: int
    weight: float
    whole_weights: bool
    least_target: float
    most_target: float
    known: dict[str, int]
    """The rows that are not null, for each text column."""
    words: dict[str, int]
    """The lengths of the chunks' word lists, added up."""


def take_census(chunks: Holder[Chunk], roles: Roles) -> Census:
    return checked_census(chunks.reduce(partial(_census_of, roles.is_regression), _merge_censuses), roles)


def checked_census(census: Census, roles: Roles) -> Census:
    if not census.rows:
        if census.unlabelled:
            raise ID3Error(
                f"there are no rows to fit: target {roles.target!r} is null in every row that counts"
            )
        suffix = "" if roles.weight is None else f", or weight column {roles.weight!r} is 0 in all of them"
        raise ID3Error(f"there are no rows to fit: the frame has no rows{suffix}")
    if not 1e-280 < census.weight < 1e280:
        raise ID3Error(f"weight column {roles.weight!r} adds up to {census.weight}; scale it nearer to 1")
    return census


def _census_of(is_regression: bool, chunk: Chunk) -> Census:
    rows = len(chunk.rows)
    weights = chunk.rows.get_column(WEIGHT, default=None)
    return Census(
        rows,
        chunk.unlabelled,
        weight=rows if weights is None else number(weights.sum()),
        whole_weights=weights is None or (weights == weights.floor()).all(),
        least_target=number(chunk.rows[TARGET].min()) if is_regression and rows else math.inf,
        most_target=number(chunk.rows[TARGET].max()) if is_regression and rows else -math.inf,
        known={name: chunk.rows[name].count() for name in chunk.words},
        words={name: len(words) for name, words in chunk.words.items()},
    )


def _merge_censuses(parts: list[Census]) -> Census:
    return Census(
        sum(part.rows for part in parts),
        sum(part.unlabelled for part in parts),
        sum(part.weight for part in parts),
        all(part.whole_weights for part in parts),
        min(part.least_target for part in parts),
        max(part.most_target for part in parts),
        {name: sum(part.known[name] for part in parts) for name in parts[0].known},
        {name: sum(part.words[name] for part in parts) for name in parts[0].words},
    )
