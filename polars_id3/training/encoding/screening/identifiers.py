"""Columns that tell rows apart, and so fit any target without saying anything about it."""

from __future__ import annotations

import re

import polars as pl

from polars_id3.training.encoding.screening.contents import Contents
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles

NEARLY_ALL = 0.9
_FEWEST_NUMBERED_ROWS = 3
_FEWEST_NAMED_ROWS = 10
_FEWEST_SPARSE_VALUES = 20
_MOST_COUNTED_VALUES = 100

_THING = (
    "(row|record|line|entry|case|obs|observation|sample|instance|seq|sequence|serial|s|sr|sl|ref|reference"
    "|customer|cust|client|user|member|person|patient|passenger|student|employee|emp|subject|respondent"
    "|account|acct|order|invoice|ticket|transaction|txn|loan|policy|claim|contract|application|booking"
    "|item|product|store|session|event|device|unique)"
)
# Matched against a name's words, in lower case with a space between them.
_SAYS_IDENTIFIER = re.compile(
    "|".join(
        [
            r"(.* )?(id|idx|uid|uuid|guid|identifier|pk)( \d+| no| nr| num| number| right| x| y)?",
            r"(id|idx) .*",
            rf"({_THING} ?)?(id|no|nr|num|nbr|number|#|key)",
            r"(row|record|obs|sample)? ?(index|idx|ix)( \d+| right)?",
            r"row|row ?names?|rn|obs|seq|serial|unnamed \d+|(index )?level \d+|№|n°|nº",
            r".*(编号|編號|序号|序號|行号|学号|工号|单号|番号|번호)",
        ]
    )
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[#№°]|[^\W\d_A-Za-z]+")


def says_identifier(name: str) -> bool:
    """True of `id`, `OrderId`, `row_nr` and `Unnamed: 0`; not of `paid` or `price_index`."""
    words = " ".join(_WORD.findall(name)).lower()
    return _SAYS_IDENTIFIER.fullmatch(words) is not None or name in ("...1", "_c0", "n°", "nº")


def find_identifiers(contents: Contents, roles: Roles, options: Options) -> dict[str, str]:
    """Their internal names, each with the reason to give."""
    counts_rows = roles.weight is not None and (
        options.weight_kind == "frequency" if options.weight_kind else contents.census.whole_weights
    )
    reasons = {}
    for index, feature in enumerate(roles.features):
        if feature.name in roles.named:
            continue
        name = str(index)
        # pandas and R write a table's row numbers first, under no name.
        is_row_label = feature.name == "" and index == len(roles.groups) and len(roles.features) > index + 1
        if feature.dtype in (pl.String, pl.Binary):
            distinct = _identifying_words(contents, name, counts_rows and not says_identifier(feature.name))
        elif feature.dtype.is_numeric() and (is_row_label or says_identifier(feature.name)):
            distinct = _identifying_numbers(contents, name)
        else:
            continue
        if distinct:
            known = contents.known(name)
            reasons[name] = f"it identifies rows ({min(distinct, known):,} distinct values in {known:,})"
    return reasons


def _identifying_numbers(contents: Contents, name: str) -> int | None:
    known = contents.known(name)
    if known < _FEWEST_NUMBERED_ROWS or not contents.is_whole(name):
        return None
    distinct = contents.distinct(name)
    return distinct if distinct > NEARLY_ALL * known else None


def _identifying_words(contents: Contents, name: str, counts_rows: bool) -> int | None:
    known = contents.known(name)
    # The word lists of the parts overlap, so their total length is a cheap upper bound.
    if known < _FEWEST_NAMED_ROWS or contents.census.words.get(name, known) <= known / 2:
        return None
    distinct = contents.distinct(name)
    # A table of counts has few rows for each value. A weighted survey's key still has one for each.
    is_key = distinct >= _MOST_COUNTED_VALUES and distinct > NEARLY_ALL * known
    cases = contents.known_weight(name) if counts_rows and not is_key else known
    share = 0.5 if distinct >= _FEWEST_SPARSE_VALUES else NEARLY_ALL
    return distinct if distinct > share * cases else None
