"""Classes that an update meets for the first time."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.model.costs import Costs
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.header import MAX_CLASSES, Header
from polars_id3.model.table import NodeTable
from polars_id3.vectors import only_where, outer_sum, positions, tile


class ClassList:
    """A tree's classes, and then the new ones in the order that they were met."""

    def __init__(self, header: Header, found: pl.DataType) -> None:
        self.header, self.found = header, found

    def labelled(self, batch: Examples) -> Examples:
        """The batch, with positions in this list for its target."""
        label = labels_of(self.header, batch.target)
        if label.has_nulls():
            self._add(batch.target.filter(label.is_null()).unique())
            label = labels_of(self.header, batch.target)
        return replace(batch, target=label)

    def _add(self, new: pl.Series) -> None:
        header = self.header
        typed = new.cast(header.classes.dtype, strict=False).drop_nulls()
        stored = (*(header.stored_classes or ()), *dtypes.to_stored(typed))
        if len(stored) > MAX_CLASSES:
            raise ID3Error(f"target {header.target!r} would have more than {MAX_CLASSES:,} classes")
        widened = replace(header, stored_classes=stored)
        if len(unfit := new.filter(labels_of(widened, new).is_null())):
            raise ID3Error(
                f"target {header.target!r} holds the new class {unfit[0]!r}, which the tree's "
                f"{header.target_dtype} can't hold; fit again with the target as {self.found}"
            )
        self.header = widened


def with_classes(table: NodeTable, listed: ClassList) -> tuple[NodeTable, pl.Series]:
    """The table with the list's classes, in sorted order and with no rows yet; and where each has gone."""
    classes, old = listed.header.classes, len(table.header.classes)
    if len(classes) == old:
        return table, positions(old)
    order = classes.arg_sort().cast(pl.UInt32)
    position = order.arg_sort().cast(pl.UInt32)
    counts = by_new_class(table.counts, order.set(order >= old, None))
    header, settings = _reordered(listed, order.to_list(), position.to_list()), table.notes.settings
    if isinstance(given := settings.get("class_weight"), dict) and header.class_weight != "balanced":
        # A class that class_weight does not name has the factor 1, on the scale that the user gave.
        factors = {text: given.get(text, 1.0) for text in header.stored_classes or ()}
        settings = settings | {"class_weight": factors}
        if header.class_weight is not None:
            header = replace(header, class_weight=tuple(f / max(factors.values()) for f in factors.values()))
    nodes = table.nodes.with_columns(class_counts=counts.arr.to_list())
    return NodeTable(nodes, header, replace(table.notes, settings=settings)), position


def by_new_class(figures: pl.Series, source: pl.Series) -> pl.Series:
    """An Array by class, for classes whose old positions are `source`. A new class has null, and gets 0."""
    count, old = len(figures), len(figures[0])
    cells = figures.reshape((-1,))[outer_sum(positions(count) * old, source.fill_null(0))]
    return only_where(tile(source.is_not_null(), count), cells).reshape((count, len(source)))


def _reordered(listed: ClassList, order: list[int], position: list[int]) -> Header:
    header = listed.header

    def extended(by_class: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(by_class[index] if index < len(by_class) else 1.0 for index in order)

    stored = tuple((header.stored_classes or ())[index] for index in order)
    costs, factors, dtype = header.costs, header.class_weight, header.target_dtype
    if costs is not None:
        pairs = sorted((position[true], position[called], cost) for true, called, cost in costs.pairs)
        costs = Costs(extended(costs.missed), tuple(pairs))
    if isinstance(dtype, pl.Enum) and not set(stored) <= set(dtype.categories):
        is_wider = isinstance(listed.found, pl.Enum) and set(stored) <= set(listed.found.categories)
        dtype = listed.found if is_wider else pl.Enum(list(dict.fromkeys([*dtype.categories, *stored])))
    by_default = 1 if len(stored) == 2 else None
    return replace(
        header,
        target_dtype=dtype,
        stored_classes=stored,
        positive=by_default if header.positive is None else position[header.positive],
        class_weight=extended(factors) if isinstance(factors, tuple) else factors,
        costs=costs,
    )
