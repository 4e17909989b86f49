"""The screening of the features, in its order: leave out, refuse, warn."""

from __future__ import annotations

import polars as pl

from polars_id3.dtypes import fold
from polars_id3.errors import listing, warn
from polars_id3.training.encoding.screening import disguises
from polars_id3.training.encoding.screening.contents import Contents
from polars_id3.training.encoding.screening.identifiers import find_identifiers, says_identifier
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, no_usable_feature
from polars_id3.vectors import filled, named

_WORDS_FOR_A_FIRST_LOOK = 1000


def screen_features(contents: Contents, roles: Roles, options: Options) -> dict[str, str]:
    """The internal names of the columns to leave out, each with the reason that the user is told."""
    identifiers = find_identifiers(contents, roles, options)
    texts = [
        str(index)
        for index, feature in enumerate(roles.features)
        if feature.dtype == pl.String and feature.name not in roles.declared_nominal
        # Row numbers are no use as numbers either.
        if not (str(index) in identifiers and says_identifier(feature.name))
    ]
    samples = dict(zip(texts, contents.words(texts, _WORDS_FOR_A_FIRST_LOOK), strict=True)) if texts else {}
    numeric, twinned = _suspects(samples)
    disguises.refuse(contents, roles, {name: samples[name] for name in numeric})
    skipped = roles.skipped | {roles.columns[name]: reason for name, reason in identifiers.items()}
    if all(str(i) in identifiers or feature.name in roles.groups for i, feature in enumerate(roles.features)):
        raise no_usable_feature(skipped, roles.groups)
    if skipped:
        reasons = "\n".join(f"  {name!r}: {reason}" for name, reason in skipped.items())
        mend = " (name an identifier in features= to use it)" if identifiers else ""
        warn(f"left out of the features{mend}:\n{reasons}")
    _warn_of_twins({roles.columns[name]: samples[name] for name in twinned if name not in identifiers})
    return identifiers


def _suspects(samples: dict[str, pl.Series]) -> tuple[list[str], list[str]]:
    """The columns that may hold numbers or dates, and those with twins. One look clears all the others."""
    if not samples:
        return [], []
    words = pl.concat([sample.alias("") for sample in samples.values()], rechunk=True)
    owner = pl.concat(
        [filled(index, len(sample), pl.UInt32) for index, sample in enumerate(samples.values())], rechunk=True
    )
    folded, names = fold(words), list(samples)

    def owners(is_suspect: pl.Series) -> list[str]:
        return [names[index] for index in sorted(set(owner.filter(is_suspect)))]

    return owners(folded.str.contains(disguises.HINT)), owners(
        named(owner=owner, word=folded).is_duplicated()
    )


def _warn_of_twins(samples: dict[str, pl.Series]) -> None:
    findings = [
        f"column {name!r} has values that differ only in spaces, case or form "
        f"({listing(words.filter(fold(words).is_duplicated()).sort().to_list(), 4)}), "
        "which count as different"
        for name, words in samples.items()
    ]
    if findings:
        mend = "clean it with str.strip_chars, to_lowercase or normalize, or name it in nominal= to keep it"
        warn("\n".join([*findings, mend]))
