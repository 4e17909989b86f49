import pytest

import polars_id3  # noqa: F401  (registers .id3)
from polars_id3.training.encoding import dataset
from polars_id3.training.encoding import dictionaries as survey
from polars_id3.training.storage import store as storage


@pytest.fixture
def small_limits(monkeypatch):
    """Make a few hundred rows take the paths of a large table: buckets, many shards, many passes."""

    def apply():
        monkeypatch.setattr(survey, "MOST_RANKS", 6)
        monkeypatch.setattr(survey, "BUCKETS", 7)
        monkeypatch.setattr(dataset, "_ROWS_A_NODE_TO_RANK", 0)
        monkeypatch.setattr(storage, "SMALLEST_SHARD_BYTES", 8000)
        monkeypatch.setattr(storage, "FEWEST_ENTRIES", 400)

    return apply
