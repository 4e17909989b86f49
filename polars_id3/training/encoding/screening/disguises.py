"""Numbers and dates that arrived as text: a tree would take each value for a category."""

from __future__ import annotations

import re
from dataclasses import dataclass

import polars as pl

from polars_id3.errors import ID3Error, listing
from polars_id3.training.encoding.screening.contents import Contents
from polars_id3.training.encoding.screening.dates import MONTH, WEEKDAY, Dates
from polars_id3.training.encoding.screening.numbers import CURRENCY, Numbers
from polars_id3.training.encoding.screening.recipes import Reading, Recipe, statement, tidy
from polars_id3.training.spec.roles import Roles

HINT = rf"^(?:[^\p{{L}}]|(?i:{CURRENCY})|{MONTH}|{WEEKDAY})*[0-9]"
"""Matches the start of every number and date, and of few other words."""

_GAP = (
    r"(?i)^(|n[./]?[ad]\.?|<?na>?|nan|nat|\(?(null|none|blank|empty|missing|unknown)\)?|nil|undefined|unk|tb[acd]"
    r"|not (available|applicable|known)|no data|k\.a\.|\\n|[-–—?.*_]+|#[a-z/0!? ]+|#+)$"
)
_OPEN_ENDED = re.compile(r"(?i)^[<>≤≥]|\d ?\+|\d ?- ?\d|more|less|over|under")
_MOST_WORDS = 250_000
_MOST_STEPS_OF_A_SCALE = 20
_FEW_STRAYS = 5


@dataclass(frozen=True)
class _Column:
    """A column's words: those that are numbers or dates, the markers of gaps, and the strays."""

    name: str
    kind: Numbers | Dates
    fitting: pl.Series
    gaps: pl.Series
    strays: pl.Series

    @classmethod
    def of(cls, name: str, words: pl.Series) -> _Column:
        words = words.sort()
        kind: Numbers | Dates = Numbers.among(words)
        if 2 * kind.fits.sum() < len(words):
            kind = max(kind, Dates.among(words), key=lambda each: each.fits.sum())
        others = words.filter(~kind.fits)
        is_gap = tidy(others).str.contains(_GAP)
        return cls(name, kind, words.filter(kind.fits), others.filter(is_gap), others.filter(~is_gap))

    @property
    def has_few_strays(self) -> bool:
        return len(self.strays) <= max(min(len(self.fitting) / 5, _FEW_STRAYS), len(self.fitting) / 50)

    @property
    def is_disguised(self) -> bool:
        if len(self.fitting) < 2 or not self.has_few_strays:
            return False
        if len(self.gaps) or not self.fitting.str.contains("^[0-9]+$").all():
            return True
        if len(self.strays):  # "1", "2", ..., "9 or more" are the steps of a scale
            return len(self.fitting) > _MOST_STEPS_OF_A_SCALE or not all(map(_OPEN_ENDED.search, self.strays))
        return self.fitting.str.len_bytes().n_unique() > 1  # digits of one width are codes


def refuse(contents: Contents, roles: Roles, samples: dict[str, pl.Series]) -> None:
    """Raise if any of these columns holds numbers or dates, with one mend for all of them."""
    samples = {
        name: words for name, words in samples.items() if 4 * words.str.contains(r"\d").sum() >= len(words)
    }
    if not samples:
        return
    top = contents.top()
    examined = {
        name: _examine(contents, roles, name, words, top.get(name)) for name, words in samples.items()
    }
    columns = {name: column for name, column in examined.items() if len(column.fitting)}
    headings = _row_of_units(contents, roles, columns, top) or {
        name: column.name
        for name, column in columns.items()
        if column.strays.to_list() == [column.name]  # the header again, where files were joined
    }
    disguised = [column for name, column in columns.items() if column.is_disguised or name in headings]
    if disguised:
        raise ID3Error(_message(disguised, {roles.columns[name]: word for name, word in headings.items()}))


def _examine(contents: Contents, roles: Roles, name: str, sample: pl.Series, top: str | None) -> _Column:
    """All of a column's words, unless the sample clears it. The first row counts even without a target."""
    if contents.census.words[name] > len(sample):
        column = _Column.of(roles.columns[name], sample)
        if len(column.strays) > max(len(column.fitting) / 5, _FEW_STRAYS):
            return column
        (sample,) = contents.words([name], _MOST_WORDS)
    return _Column.of(roles.columns[name], sample.extend_constant(top, 1).drop_nulls().unique())


def _row_of_units(
    contents: Contents, roles: Roles, columns: dict[str, _Column], top: dict[str, str]
) -> dict[str, str]:
    """The first row's words over columns of numbers, if that row holds no data."""
    for index, feature in enumerate(roles.features):
        column, value = columns.get(str(index)), top.get(str(index))
        if value is not None and (feature.dtype != pl.String or (column and value in column.fitting)):
            return {}
    units = {
        name: top[name]
        for name, column in columns.items()
        if column.strays.to_list() == [top.get(name)] and not _OPEN_ENDED.search(top[name])
    }
    # The labelled rows that hold each word. Joined files repeat the row, but then under all its columns.
    rows = {contents.rows_with(name, [word])[word] for name, word in units.items()}
    if rows == {0} or (len(units) > 1 and len(rows) == 1):
        return units
    return units if rows == {1} and all(len(columns[name].fitting) > 3 for name in units) else {}


def _message(columns: list[_Column], headings: dict[str, str]) -> str:
    findings, codes, alternatives = [], [], []
    for column in columns:
        lost = [word for word in pl.concat([column.strays, column.gaps]) if word != headings.get(column.name)]
        first, *others = _readings(column)
        findings.append(
            f"column {column.name!r} holds {column.kind.name} as text ({listing(_examples(column), 3)})"
            + (f"; the code below makes {listing(lost, 6)} null" if lost else "")
            + (f"; {column.kind.doubt}" if column.kind.doubt else "")
        )
        codes.append(first.recipe.code)
        alternatives += [_alternative(column, first, other) for other in others]
    calls = [f"with_columns({', '.join(codes)})"]
    if headings:
        findings.append(f"a row holds units or names ({listing(list(headings.values()), 4)}), and no data")
        name, word = next(iter(headings.items()))
        calls.insert(0, f"filter({Recipe.text(name).then('ne_missing', word).code})")
    return (
        "\n".join(findings)
        + "\nEach value would count as a category. Convert the text first:"
        + statement(*calls)
        + "".join(alternatives)
        + f"To keep the values as categories, pass nominal={[column.name for column in columns]!r}"
    )


def _examples(column: _Column) -> list[str]:
    """A few values, the least plain first."""
    is_plain = column.fitting.str.contains("^-?[0-9]+([.][0-9]+)?$")
    return pl.concat([column.fitting.filter(~is_plain), column.fitting.filter(is_plain)]).head(3).to_list()


def _readings(column: _Column) -> list[Reading]:
    """Those that give different values."""
    start = Recipe.text(column.name)
    readings = column.kind.readings(start)
    # Dropping marks could make a number of a stray, as of "1,2,3".
    misread = {
        w for each in readings for w in column.strays.filter(each.recipe.on(column.strays).is_not_null())
    }
    if misread:
        readings = column.kind.readings(start.then("replace", sorted(misread), None))
    distinct: list[Reading] = []
    for reading in readings:
        values = reading.recipe.on(column.fitting)
        if not any(values.equals(other.recipe.on(column.fitting)) for other in distinct):
            distinct.append(reading)
    return distinct


def _alternative(column: _Column, first: Reading, other: Reading) -> str:
    differs = first.recipe.on(column.fitting).ne_missing(other.recipe.on(column.fitting))
    return (
        f"Check {column.name!r} first: {column.fitting.filter(differs)[0]!r} is ambiguous. "
        f"That code is right if {first.assumption}. If {other.assumption}, use this for the column instead:"
        f"\n\n    {other.recipe.code}\n\n"
    )
