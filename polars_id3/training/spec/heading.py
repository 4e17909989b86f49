"""The header of a fit's trees, from the options that name classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.model.costs import Costs
from polars_id3.model.header import Feature, Header, class_position
from polars_id3.training.spec.options import ClassWeight, Options
from polars_id3.training.spec.roles import Roles


def header_for(
    roles: Roles, options: Options, features: tuple[Feature, ...], classes: pl.Series | None
) -> Header:
    """Its criterion and missing mode are placeholders until a way to grow is chosen."""
    monotone = tuple(
        (each.name, int(options.monotone[each.name])) for each in features if each.name in options.monotone
    )
    if classes is None:
        return Header(
            roles.target, roles.target_dtype, None, features, "variance", "branch", monotone=monotone
        )
    positive = 1 if len(classes) == 2 else None
    if options.positive is not None:
        positive = class_position(classes, options.positive, "positive")
    if monotone and positive is None:
        raise ID3Error(
            f"monotone needs to know which of the {len(classes)} classes it is about; give positive"
        )
    return Header(
        roles.target,
        roles.target_dtype,
        tuple(dtypes.to_stored(classes)),
        features,
        "gain",
        "branch",
        positive,
        _class_factors(options.class_weight, classes),
        _costs(options.costs, classes) if options.costs else None,
        monotone,
    )


def _class_factors(
    given: ClassWeight | None, classes: pl.Series
) -> tuple[float, ...] | Literal["balanced"] | None:
    """Only their ratios matter, so the greatest becomes 1."""
    if given is None or isinstance(given, str):
        return given
    factors = [1.0] * len(classes)
    for label, factor in given.items():
        factors[class_position(classes, label, "class_weight")] = float(factor)
    if not any(factors):
        raise ID3Error("there are no rows to fit: class_weight is 0 for every class")
    return tuple(factor / max(factors) for factor in factors) if len(set(factors)) > 1 else None


def _costs(given: Mapping[Any, float], classes: pl.Series) -> Costs:
    missed, pairs = [1.0] * len(classes), []
    for key, cost in given.items():
        if not isinstance(key, tuple):
            missed[class_position(classes, key, "costs")] = float(cost)
            continue
        if len(key) != 2:
            raise ID3Error(f"costs names {key!r}, which is neither a class nor a pair (true, predicted)")
        true, predicted = (class_position(classes, label, "costs") for label in key)
        if true != predicted:
            pairs.append((true, predicted, float(cost)))
        elif cost:
            raise ID3Error(
                f"costs[{key!r}]={cost!r} prices a right prediction; take it off that class's errors"
            )
    if len(classes) == 2:  # each class has only one error
        for true, _, cost in pairs:
            missed[true] = cost
        pairs = []
    costs = Costs(tuple(missed), tuple(sorted(pairs)))
    if not any(costs.mean_missed):
        raise ID3Error("costs is 0 for every error, so no prediction is better than another")
    return costs
