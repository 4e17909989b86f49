"""The classes of the target."""

from __future__ import annotations

import polars as pl

from polars_id3.dtypes import value_dtype
from polars_id3.model.header import MAX_CLASSES, Feature
from polars_id3.training.encoding.coding import Coding, Search
from polars_id3.training.encoding.dictionaries import dictionaries
from polars_id3.training.encoding.screening.contents import ChunkContents
from polars_id3.training.encoding.screening.labels import screen_classes
from polars_id3.training.spec.frames import TARGET
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles


def find_classes(contents: ChunkContents, roles: Roles, options: Options) -> Coding:
    """The values that the rows hold, in order. A Boolean has both of its own."""
    dtype = value_dtype(roles.target_dtype)
    if dtype == pl.Boolean:
        classes = pl.Series(TARGET, [False, True])
    else:
        found = dictionaries(contents.chunks, [TARGET], MAX_CLASSES)[TARGET]
        classes = screen_classes(found, contents, roles, options)
    return Coding(Feature(roles.target, dtype, nominal=True), TARGET, Search.NOMINAL, classes)
