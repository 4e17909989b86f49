"""The classes of the target."""

from __future__ import annotations

import polars as pl

from polars_id3.dtypes import value_dtype
from polars_id3.errors import ID3Error
from polars_id3.model.header import Feature
from polars_id3.training.encoding.census import Census
from polars_id3.training.encoding.coding import Coding, Search
from polars_id3.training.encoding.dictionaries import dictionaries
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import TARGET, Roles
from polars_id3.training.storage.holders import Holder

MAX_CLASSES = 10_000
DISTINCT_SHARE = 0.9
"""A column with more distinct values a row than this identifies rows."""
_MOST_CLASSES_OF_ONE_ROW = 1000


def find_classes(chunks: Holder[Chunk], roles: Roles, options: Options, census: Census) -> Coding:
    dtype = value_dtype(roles.target_dtype)
    classes = dictionaries(chunks, [TARGET], MAX_CLASSES)[TARGET]
    cases = max(census.rows, census.weight)
    if classes is None or len(classes) > max(_MOST_CLASSES_OF_ONE_ROW, DISTINCT_SHARE * cases):
        count = f"more than {MAX_CLASSES:,} classes"
        if classes is not None:
            count = f"{len(classes):,} classes in {census.rows:,} rows"
        mend = "pass task='regression' if it is a quantity" if dtype.is_numeric() else "group its rare values"
        raise ID3Error(f"target {roles.target!r} has {count}; check that it is no identifier, or {mend}")
    return Coding(Feature(roles.target, dtype, nominal=True), TARGET, Search.NOMINAL, classes)
