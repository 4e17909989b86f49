"""Adding up by packed keys, against a plain `group_by`."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_id3.reports.pooling import summed

ROWS = 300_000
INDEX = pl.int_range(ROWS)
KEYS = {
    "small": (INDEX.hash(1) % 7).cast(pl.Int8),
    "negative": (INDEX.hash(2) % 7).cast(pl.Int64) - 3,
    "wide": INDEX.hash(3) % 200_000,
    "with nulls": pl.when(INDEX % 5 > 0).then(INDEX % 3),
    "words": pl.when(INDEX % 11 > 0).then(pl.format("word {}", INDEX.hash(4) % 9)),
    "rare words": pl.when(INDEX % 50_001 == 7)
    .then(pl.when(INDEX % 2 > 0).then(pl.format("rare {}", INDEX % 4)))
    .otherwise(pl.lit("common")),
    "nulls, then rare words": pl.when(INDEX >= 70_000).then(pl.format("word {}", INDEX % 50_001 == 7)),
    "only nulls in the sample": pl.when(INDEX % 50_001 == 7).then(pl.lit("rare")),
    "many words": pl.format("word {}", INDEX.hash(5) % 5000),
    "days": pl.lit(date(2020, 1, 1)) + pl.duration(days=INDEX % 3),
}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("weight", [pl.lit(1.0), pl.lit(0.25), INDEX % 4 / 8])
@pytest.mark.parametrize("nodes", [3, 100_000])
def test_packed_keys_add_up_as_plain_ones(name, weight, nodes):
    rows = pl.select(key=KEYS[name], node=(INDEX.hash(6) % nodes).cast(pl.UInt32), count=weight)
    expected = rows.group_by("key", "node").sum()
    assert_frame_equal(
        summed(list(rows.iter_slices(70_000)), ["key", "node"]), expected, check_row_order=False
    )
