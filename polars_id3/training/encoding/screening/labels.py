"""Targets that would mislead a tree: quantities or gaps as classes, and a class in several spellings."""

from __future__ import annotations

import polars as pl

from polars_id3.dtypes import fold, gaps_among
from polars_id3.errors import ID3Error, listing
from polars_id3.model.header import MAX_CLASSES
from polars_id3.training.encoding.screening.contents import Contents
from polars_id3.training.encoding.screening.identifiers import NEARLY_ALL
from polars_id3.training.encoding.screening.recipes import Recipe, statement
from polars_id3.training.spec.frames import TARGET
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles

_MOST_CLASSES_OF_ONE_ROW = 1000
_MOST_UNNAMED_CLASSES = 20
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def screen_classes(
    classes: pl.Series | None, contents: Contents, roles: Roles, options: Options
) -> pl.Series:
    """The target's distinct values, in order, if they can be classes. None stands for too many."""
    census = contents.census
    most = min(MAX_CLASSES, max(_MOST_CLASSES_OF_ONE_ROW, NEARLY_ALL * max(census.rows, census.weight)))
    if classes is None or len(classes) > most:
        count = f"more than {MAX_CLASSES:,} classes"
        if classes is not None and len(classes) <= MAX_CLASSES:
            count = f"{len(classes):,} classes in {census.rows:,} rows"
        is_number = roles.target_dtype.is_numeric()
        mend = "pass task='regression' if it is a quantity" if is_number else "group its rare values"
        raise ID3Error(f"target {roles.target!r} has {count}; check that it is no identifier, or {mend}")
    if roles.target in roles.declared_nominal:
        return classes
    if classes.dtype == pl.String:
        _check_gaps(classes, roles.target)
        _check_spellings(classes, contents, roles.target)
    elif classes.dtype.is_numeric() and options.task is None and _may_be_a_quantity(classes):
        raise ID3Error(
            f"target {roles.target!r} has {len(classes):,} whole numbers from {classes[0]} to {classes[-1]}, "
            "so name the task: pass task='regression' to predict a quantity, "
            "or task='classification' if each number is a class"
        )
    return classes


def _may_be_a_quantity(numbers: pl.Series) -> bool:
    are_codes = numbers[0] in (0, 1) and numbers[-1] - numbers[0] + 1 == len(numbers)
    return len(numbers) > _MOST_UNNAMED_CLASSES and not are_codes


def _check_spellings(classes: pl.Series, contents: Contents, target: str) -> None:
    folded = fold(classes)
    # 'A' and 'a' may be two letters to recognise, but 'Y' and 'y' are one answer.
    if any({word.lower() for word in folded if word} == initials for initials in _INITIALS):
        folded = folded.str.to_lowercase()
    if folded.n_unique() < len(folded):
        is_twin = folded.is_duplicated()
        twins = classes.filter(is_twin).to_frame("label").sort(folded.filter(is_twin), "label")["label"]
        raise ID3Error(
            f"target {target!r} has labels that differ only in spaces, case or form "
            f"({listing(twins.to_list(), 6)}), which would split a class. Give each class one spelling:"
            + statement(f"with_columns({_one_spelling(classes, folded, contents, target).code})")
            + f"To keep them as different classes, pass nominal={target!r}"
        )


def _check_gaps(classes: pl.Series, target: str) -> None:
    if gaps := gaps_among(classes):
        mend = Recipe.text(target).then("replace", dict.fromkeys(gaps))
        raise ID3Error(
            f"target {target!r} holds {listing(gaps, 6)}, which would count as a class. "
            "If that marks a missing label, make it null, and its rows are left out:"
            + statement(f"with_columns({mend.code})")
            + f"To keep it as a class, pass nominal={target!r}"
        )


def _one_spelling(classes: pl.Series, folded: pl.Series, contents: Contents, target: str) -> Recipe:
    """Without outer spaces, and then as most of the class's rows spell it."""
    rows = contents.rows_with(TARGET, classes.to_list())
    trimmed = Recipe.text(target).then_if_needed(classes, "str.strip_chars")
    spellings = (
        pl.DataFrame({"key": folded, "label": trimmed.on(classes), "rows": [rows[word] for word in classes]})
        .group_by("key", "label")
        .agg(pl.col("rows").sum())
        .sort(-pl.col("rows"), pl.col("label") != pl.col("key"), pl.col("label").str.len_bytes(), "label")
        .select("label", usual=pl.col("label").first().over("key"))
        .filter(pl.col("label") != pl.col("usual"))
    )
    return trimmed.then("replace", dict(spellings.iter_rows())) if len(spellings) else trimmed
