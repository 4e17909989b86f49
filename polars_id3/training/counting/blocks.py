"""A level's count table is cut into blocks that fit the cache."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from polars_id3.training.encoding.coding import Search


class Method(Enum):
    """How a block is counted. Every method gives the same table."""

    SORTED_KEYS = auto()
    PRESORTED = auto()
    HISTOGRAM = auto()
    VALUE_LISTS = auto()


@dataclass(frozen=True)
class Block:
    """Some features of some consecutive nodes. Each pair of a feature and a node is a segment."""

    first_node: int
    nodes: int
    features: tuple[int, ...]
    """The widest first."""
    widths: tuple[int, ...]
    labels: int
    search: Search
    method: Method

    @property
    def width(self) -> int:
        """The room for each feature's codes in a key."""
        return self.widths[0]

    @property
    def is_dense(self) -> bool:
        return self.method in (Method.HISTOGRAM, Method.VALUE_LISTS)

    @property
    def keys_a_feature(self) -> int:
        return self.nodes * self.width * self.labels

    @property
    def segments(self) -> int:
        return self.nodes * len(self.features)

    def most_entries(self, rows: int) -> int:
        return min(rows, self.keys_a_feature) * len(self.features)

    def parts_in(self, parts: pl.DataFrame) -> pl.DataFrame:
        """Those of a shard's parts that are in the block's nodes, with the nodes numbered from 0."""
        first = self.first_node
        if not first and (parts["node"] < self.nodes).all():
            return parts
        inside = parts.filter(pl.col("node").is_between(first, first + self.nodes - 1))
        return inside.with_columns(pl.col("node") - first)
