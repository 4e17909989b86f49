"""Which column plays which part in a fit, decided from the schema before any row is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing, suggest
from polars_id3.model.header import Feature
from polars_id3.sources import Frame, schema_of
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.options import Columns, Options
from polars_id3.training.spec.start import start_problems


@dataclass(frozen=True)
class Roles:
    target: str
    target_dtype: pl.DataType
    is_regression: bool
    weight: str | None
    features: tuple[Feature, ...]
    named: frozenset[str]
    """Columns that the user asked for by name, and which are therefore never left out."""
    declared_nominal: frozenset[str]
    skipped: dict[str, str]
    groups: tuple[str, ...]
    unsearched: frozenset[str]
    """The group columns, and those that only a start tree may test."""
    enums: dict[str, list[str]]
    """The declared values of the Enum features."""

    @cached_property
    def columns(self) -> dict[str, str]:
        """The columns to read: from an internal name, which no user's can clash with, to the user's."""
        names = {str(index): feature.name for index, feature in enumerate(self.features)}
        return names | {TARGET: self.target} | ({} if self.weight is None else {WEIGHT: self.weight})


def as_partitions(source: Frame | Sequence[Frame]) -> list[Frame]:
    partitions = list(source) if isinstance(source, list | tuple) else [source]
    if not partitions:
        raise ID3Error("there are no rows to fit: the list of partitions is empty")
    return partitions  # type: ignore[return-value]


def assign_roles(
    partitions: Sequence[Frame],
    target: str,
    options: Options,
    by: Sequence[str] = (),
    folds: str | None = None,
) -> Roles:
    """Check the named columns and choose the features. `folds` and `by` become the first, nominal, ones."""
    if not isinstance(target, str):
        raise ID3Error(f"target must be the name of a column, not {type(target).__name__}")
    schemas = [schema_of(partition, index) for index, partition in enumerate(partitions)]
    schema = schemas[0]
    weight = options.weight
    is_regression = options.is_regression
    groups = [*by] if folds is None else [folds, *by]
    problems: list[str] = []

    def select(option: str, chosen: Columns | None) -> tuple[set[str], set[str]]:
        named, matched = _select(schema, option, chosen)
        problems.extend(
            f"{option} {name!r} is not a column{suggest(name, schema)}"
            for name in named
            if name not in schema
        )
        return set(named) & set(schema), matched

    select("target", target), select("weight", weight), select("by", by)
    named, matched = select("features", options.features)
    excluded = set.union(*select("exclude", options.exclude))
    nominal = set.union(*select("nominal", options.nominal))
    ordinal = set.union(*select("ordinal", options.ordinal))
    monotone = select("monotone", list(options.monotone))[0]
    kept = [] if options.start is None else options.start.tested_features
    nominal |= {feature.name for feature in kept if feature.nominal}
    ordinal |= {feature.name for feature in kept if feature.order is not None and feature.name in schema}
    tested = {feature.name for feature in kept}
    reserved = dict.fromkeys(by, "a by column") | {
        folds: "the folds column",
        weight: "the weight",
        target: "the target",
    }
    problems += [
        f"{name!r} is {reserved[name]}, so it can't be in features" for name in named & set(reserved)
    ]
    problems += [f"{name!r} is in both features and exclude" for name in named & excluded]
    problems += [f"{name!r} is {reserved[name]}, so start can't test it" for name in tested & set(reserved)]
    problems += [f"by names {name!r} twice" for name in set(groups) if groups.count(name) > 1]
    problems += [f"{name!r} is {reserved[name]}, so it can't be in by" for name in {target, weight} & set(by)]
    problems += [] if options.start is None else start_problems(options.start, schema, options)
    problems += _role_problems(schema, target, weight, is_regression)

    wanted = named | matched if options.features is not None else set(schema)
    searched = wanted - excluded - set(reserved)
    names = [name for name in schema if name in searched or name in tested]
    problems += _order_problems(schema, set(names), nominal, ordinal, monotone)
    skipped = {name: f"its dtype is {schema[name]}" for name in names if not dtypes.is_usable(schema[name])}
    problems += [
        f"column {name!r} has dtype {schema[name]}, which a tree can't split on; unnest it or leave it out"
        for name in schema
        if (name in named or name in groups) and not dtypes.is_usable(schema[name])
    ]
    if problems:
        raise ID3Error("\n".join(problems))
    nominal |= set(groups)
    enums = {name: dtype.categories.to_list() for name, dtype in schema.items() if isinstance(dtype, pl.Enum)}
    features = tuple(
        Feature(name, pl.String(), nominal=False, order=tuple(enums[name]))
        if name in ordinal - nominal
        else Feature(
            name, dtypes.value_dtype(schema[name]), name in nominal or not dtypes.is_ordered(schema[name])
        )
        for name in [*groups, *names]
        if name not in skipped
    )
    if len(features) == len(groups):
        raise no_usable_feature(skipped, groups)
    roles = Roles(
        target,
        pl.Categorical() if schema[target] == pl.Categorical else schema[target],
        is_regression,
        weight,
        features,
        frozenset(named | nominal | ordinal | monotone | tested),
        frozenset(nominal | ordinal),
        skipped,
        tuple(groups),
        frozenset({*groups, *names} - searched),
        enums,
    )
    _check_agreement(
        schemas, roles.columns.values() if options.features is not None else None, excluded - tested, ordinal
    )
    return roles


def no_usable_feature(skipped: Mapping[str, str], groups: Sequence[str]) -> ID3Error:
    reasons = "; ".join(f"{name!r} was left out because {reason}" for name, reason in skipped.items())
    beside = f"the target and {listing(groups)}" if groups else "the target"
    return ID3Error(f"there is no usable feature: {reasons or f'no other column is left beside {beside}'}")


def _select(schema: pl.Schema, option: str, chosen: Columns | None) -> tuple[list[str], set[str]]:
    """The names that were spelled out, and those that selectors match."""
    if chosen is None:
        return [], set()
    named, matched = [], set()
    for item in (
        chosen if isinstance(chosen, Iterable) and not isinstance(chosen, str | pl.Expr) else [chosen]
    ):
        if isinstance(item, str):
            named.append(item)
        elif isinstance(item, pl.Expr) and item.meta.is_column_selection():
            try:
                matched |= set(pl.LazyFrame(schema=schema).select(item).collect_schema())
            except pl.exceptions.ColumnNotFoundError as error:
                raise ID3Error(f"{option} names a column that is not there: {error}") from error
        else:
            raise ID3Error(f"{option} takes column names or Polars selectors, not {item!r}")
    return named, matched


def _order_problems(
    schema: pl.Schema, features: set[str], nominal: set[str], ordinal: set[str], monotone: set[str]
) -> list[str]:
    problems = [f"{name!r} is in both nominal and ordinal" for name in nominal & ordinal]
    problems += [
        f"ordinal {name!r} has dtype {schema[name]}; cast it to a pl.Enum that lists its values in order"
        for name in ordinal
        if not isinstance(schema[name], pl.Enum)
    ]
    problems += [f"monotone {name!r} is not among the features" for name in monotone - features]
    return problems + [
        f"monotone {name!r} has no order; use a number, a date or an Enum that is named in ordinal"
        for name in (monotone & features) - ordinal
        if name in nominal or not dtypes.is_ordered(schema[name])
    ]


def _role_problems(schema: pl.Schema, target: str, weight: str | None, is_regression: bool) -> list[str]:
    problems = []
    if weight == target:
        problems.append(f"{target!r} can't be both the target and the weight")
    elif weight is not None and weight in schema and not schema[weight].is_numeric():
        problems.append(f"weight column {weight!r} has dtype {schema[weight]}; cast it to a number")
    dtype = schema.get(target)
    if dtype is None or dtype == pl.Null:
        return problems
    if is_regression and not (dtype.is_numeric() or dtype == pl.Boolean):
        mend = (
            f"try pl.col({target!r}).str.strip_chars().cast(pl.Float64)" if dtype == pl.String else "cast it"
        )
        problems.append(f"target {target!r} has dtype {dtype}, but task='regression' needs numbers; {mend}")
    elif not is_regression and (not dtypes.is_usable(dtype) or dtype in (pl.Int128, pl.UInt128)):
        problems.append(f"target {target!r} has dtype {dtype}, which can't hold classes; cast it to String")
    return problems


def _check_agreement(
    schemas: Sequence[pl.Schema], needed: Iterable[str] | None, excluded: set[str], ordinal: set[str]
) -> None:
    def kind(schema: pl.Schema, name: str) -> str:
        is_text = name in schema and name not in ordinal and dtypes.is_text(schema[name])
        return "text" if is_text else str(schema.get(name, "absent"))

    first = schemas[0]
    problems = [
        f"column {name!r} is {kind(schema, name)} in partition {index} but {kind(first, name)} in partition 0"
        for index, schema in enumerate(schemas[1:], start=1)
        for name in needed or [name for name in first | schema if name not in excluded]
        if kind(schema, name) != kind(first, name)
    ]
    if problems:
        raise ID3Error("the partitions' schemas disagree:\n" + "\n".join(problems[:20]))
