"""A fit from end to end: check, encode, grow, prune, and write the node table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from polars_id3.errors import ID3Error
from polars_id3.model.header import Notes
from polars_id3.model.losses import pruned_on
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame, schema_of
from polars_id3.training.encoding.dataset import Dataset, open_dataset
from polars_id3.training.growth.finishing import in_declared_order
from polars_id3.training.growth.progress import Progress
from polars_id3.training.selection.methods import fit_dataset, growers_for
from polars_id3.training.spec.options import ClassWeight, Options
from polars_id3.training.spec.roles import as_partitions, assign_roles
from polars_id3.training.spec.start import check_leaves


def fit_table(source: Frame | Sequence[Frame], target: str, options: Options) -> NodeTable:
    partitions = as_partitions(source)
    roles = assign_roles(partitions, target, options, options.by)
    check_validation(target, options)
    with (
        open_dataset(partitions, roles, options, levels=levels_of(options)) as data,
        closing(Progress(options.progress)) as progress,
    ):
        table, settings = fit_dataset(data, options, progress)
    check_leaves(table, options)
    if options.validation is not None:
        table = pruned_on(table, options.validation, validation_weight(options))
    notes = Notes(
        _recorded(data, options, settings, table), data.skipped, data.census.unlabelled, data.case_weight
    )
    return in_declared_order(NodeTable(table.nodes.drop("is_fixed"), table.header, notes), roles.enums)


def levels_of(options: Options) -> int | None:
    """How deep a fit will search in buckets; None if ranking every value may pay."""
    # C4.5 has to see every distinct value, which buckets would only delay. A group's nodes start small.
    return None if options.by or any(each.follows_c45 for each in growers_for(options)) else options.max_depth


def check_validation(target: str, options: Options) -> None:
    if options.validation is not None and target not in schema_of(options.validation):
        raise ID3Error(f"target {target!r} is not a column of the validation frame")


def validation_weight(options: Options) -> str | None:
    return (
        options.weight
        if options.validation is not None and options.weight in schema_of(options.validation)
        else None
    )


def _recorded(
    data: Dataset, options: Options, settings: dict[str, object], table: NodeTable
) -> dict[str, Any]:
    recorded = {"algorithm": options.algorithm, **settings}
    if options.weight is not None:
        recorded["weight_kind"] = "importance" if data.is_importance else "frequency"
    if options.class_weight is not None:
        recorded["class_weight"] = _class_factors(options.class_weight, table)
    return {name: value for name, value in recorded.items() if value is not None}


def _class_factors(given: ClassWeight, table: NodeTable) -> dict[str, float] | str:
    """By stored class. Each group is balanced by factors of its own."""
    header = table.header
    if not isinstance(given, str):
        factors = [float(given.get(label, 1)) for label in header.classes]
    elif header.by or table.class_factors is None:
        return given
    else:
        factors = table.class_factors[0].to_list()
    return dict(zip(header.stored_classes or (), factors, strict=True))
