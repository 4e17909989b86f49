"""Text columns that would mislead a tree: identifiers, and values that look mistyped."""

from __future__ import annotations

import math
from functools import partial

import polars as pl

from polars_id3.dtypes import fold
from polars_id3.errors import listing, warn
from polars_id3.training.encoding.census import Census
from polars_id3.training.encoding.classes import DISTINCT_SHARE
from polars_id3.training.encoding.coding import Coding
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import TARGET, WEIGHT, Roles, no_usable_feature
from polars_id3.training.storage.holders import Holder
from polars_id3.training.storage.store import Budget
from polars_id3.vectors import filled, named

_FEWEST_IDENTIFIED_ROWS = 10
_MOST_COUNTED_VALUES = 100
_WORDS_TO_INSPECT = 1000

_NUMBER = r"^[(]?[-+−]?[$€£¥]?\s?[-+−]?(\d[\d\s.,'’_]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£¥]?[-)]?$"
_DATE = (
    r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]\p{L}{3,9}\.?[- ]\d{2,4}"
    r"|\p{L}{3,9}\.? \d{1,2},? \d{4})([T ].*)?$"
)
_DISGUISED = f"{_NUMBER}|{_DATE}|^$"
_GAP = r"(?i)^(|na|n/a|n\.a\.|nan|null|none|nil|missing|unknown|\\n|\?|-+|–|—|\.|#[a-z/0!?]+)$"
_MENDS = {
    "numbers": "cast it, or read it with null_values=, decimal_comma= or schema_overrides=",
    "dates": "parse it with str.to_datetime, or read it with try_parse_dates=True",
}


def screen(
    chunks: Holder[Chunk], roles: Roles, options: Options, census: Census, budget: Budget
) -> dict[str, str]:
    """The internal names of the columns to leave out, each with its reason. The user is told of them."""
    left_out = _find_identifiers(chunks, roles, census, budget)
    skipped = roles.skipped | {roles.columns[name]: reason for name, reason in left_out.items()}
    if len(left_out) == len(roles.features) - len(options.by):
        raise no_usable_feature(skipped)
    _warn_of_skipped(skipped)
    return left_out


def _find_identifiers(chunks: Holder[Chunk], roles: Roles, census: Census, budget: Budget) -> dict[str, str]:
    """The internal names of the text columns that identify rows, each with the reason to give."""
    reasons = {}
    for name, known in census.known.items():
        if name == TARGET or roles.columns[name] in roles.named:
            continue
        # The chunks' word lists overlap, so their total length is a cheap upper bound.
        if known < _FEWEST_IDENTIFIED_ROWS or census.words[name] <= DISTINCT_SHARE * known:
            continue
        distinct = _count_words(chunks, name, math.ceil(census.words[name] / budget.entries / 8))
        cases: float = known
        if roles.weight is not None and census.whole_weights and distinct < _MOST_COUNTED_VALUES:
            cases = chunks.reduce(partial(_known_weight, name), math.fsum)  # a table of counts
        if distinct > DISTINCT_SHARE * cases:
            words = chunks.reduce(partial(_first_words, name), lambda found: pl.concat(found).bottom_k(100))
            kind = _disguised_kind(words)
            hint = f"; it looks like {kind} stored as text: {_MENDS[kind]}" if kind else ""
            reasons[name] = f"it identifies rows ({distinct:,} distinct values in {known:,}){hint}"
    return reasons


def _count_words(chunks: Holder[Chunk], name: str, passes: int) -> int:
    return sum(
        len(
            chunks.reduce(partial(_word_hashes, name, passes, index), lambda found: pl.concat(found).unique())
        )
        for index in range(passes)
    )


def _word_hashes(name: str, passes: int, index: int, chunk: Chunk) -> pl.Series:
    hashes = chunk.distinct(name).hash()
    return hashes.filter(hashes % passes == index)


def _known_weight(name: str, chunk: Chunk) -> float:
    return float(chunk.rows[WEIGHT].filter(chunk.rows[name].is_not_null()).sum())


def _first_words(name: str, chunk: Chunk) -> pl.Series:
    return chunk.distinct(name).bottom_k(100)


def _warn_of_skipped(skipped: dict[str, str]) -> None:
    if skipped:
        reasons = "\n".join(f"  {name!r}: {reason}" for name, reason in skipped.items())
        warn(f"left out of the features (name a text column in features= to use it):\n{reasons}")


def refuse_mistyped(codings: list[Coding], roles: Roles) -> None:
    """Say which text columns hold numbers, dates or one word in several spellings."""
    texts = [
        coding
        for coding in codings
        if coding.values.dtype == pl.String and coding.feature.name not in roles.declared_nominal
    ]
    if not texts:
        return
    samples = [_sample(coding.values) for coding in texts]
    # One look at all the words clears most columns.
    words = pl.concat([sample.alias("") for sample in samples], rechunk=True)
    owner = pl.concat(
        [filled(index, len(sample), pl.UInt32) for index, sample in enumerate(samples)], rechunk=True
    )
    is_twin = named(owner=owner, word=fold(words)).is_duplicated()
    suspects = sorted(set(owner.filter(is_twin | words.str.strip_chars().str.contains(_DISGUISED))))
    findings = [finding for index in suspects if (finding := _finding(texts[index], samples[index]))]
    if findings:
        warn("\n".join(findings) + "\nto keep a column as it is without this warning, name it in nominal=")


def _sample(words: pl.Series) -> pl.Series:
    step = len(words) // _WORDS_TO_INSPECT + 1
    return words if step == 1 else words.gather_every(step)


def _finding(coding: Coding, words: pl.Series) -> str | None:
    name = coding.feature.name
    if kind := _disguised_kind(words):
        odd = words.filter(words.cast(pl.Float64, strict=False).is_null()).to_list() or words.to_list()
        return (
            f"column {name!r} looks like {kind} stored as text ({listing(odd, 4)}), "
            f"so each value counts as a category; {_MENDS[kind]}"
        )
    if len(twins := words.filter(fold(words).is_duplicated()).sort()):
        return (
            f"column {name!r} has values that differ only in spaces, case or form "
            f"({listing(twins.to_list(), 4)}), "
            "which count as different; clean it with str.strip_chars, to_lowercase or normalize"
        )
    if coding.column == TARGET and (fold(words) == "").any():
        return f"target {name!r} has blank values, which count as a class; make them null to leave them out"
    return None


def _disguised_kind(words: pl.Series) -> str | None:
    """Whether distinct words are really "numbers" or "dates". A few plain digits are just codes."""
    if words.str.contains(r"\d").sum() < max(2, len(words) / 3):
        return None
    trimmed = words.str.strip_chars()
    is_date, is_gap = trimmed.str.contains(_DATE), trimmed.str.contains(_GAP)
    for kind, matches in (("dates", is_date), ("numbers", trimmed.str.contains(_NUMBER) & ~is_date)):
        fitting, others = int(matches.sum()), int((~matches & ~is_gap).sum())
        if fitting < 2 or others > fitting / 5:
            continue
        if fitting > 20 or not words.str.contains(r"^\d+$").all():
            return kind
    return None
