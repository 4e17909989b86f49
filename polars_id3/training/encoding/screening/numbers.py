"""Numbers as people and spreadsheets write them, and the expressions that read them."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.training.encoding.screening.recipes import Reading, Recipe, tidy

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|kr|zł)"
_SIGN = "[-+−–]"
_DIGITS = r"[0-9.,](?:[0-9.,'’ ]*[0-9.])?(?:[eE][-+]?[0-9]+)?"
_UNIT = r"[\p{L}°][\p{L}°/]*[23]?"
_INFINITY = "(?i)^[-+]?inf(inity)?$"
_FEWEST_WITH_A_UNIT = 5
_EXPONENTS = {"([0-9]) ?[kK]$": "${1}e3", "([0-9]) ?M$": "${1}e6", "([0-9]) ?(?:B|bn)$": "${1}e9"}
_SURELY_ABRIDGED = "(?:[0-9] ?k|[0-9][.,][0-9]+ ?(?:[KMB]|bn))$"
"""4K and 12B may be names, but 12k and 1.5M are amounts."""


def _grouped(separators: str) -> str:
    # Groups of two are India's.
    return f"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{2,3}})*[{separators}][0-9]{{3}})"


_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_WITH_POINT = "^" + _grouped(",'’ ") + rf"(?:\.[0-9]*)?{_EXPONENT}$"
_WITH_COMMA = "^" + _grouped(".'’ ") + f"(?:,[0-9]+)?{_EXPONENT}$"


@dataclass(frozen=True)
class Numbers:
    """The words of one column, taken as numbers."""

    words: pl.Series
    digits: pl.Series
    """What is left of each word without its sign, currency and unit; null if it is no number."""
    name = "numbers"

    @classmethod
    def among(cls, words: pl.Series) -> Numbers:
        trimmed = _unabridged(Recipe.text(""), tidy(words)).on(tidy(words)).str.replace(_INFINITY, "0")
        before = rf"""(?:="|')?\(?{_SIGN}?(?:{CURRENCY} ?)?{_SIGN}?\(?"""
        after = rf"""(?: ?(?:[%‰]|{CURRENCY}{_shared_unit(trimmed)}))?[-)"]?"""
        digits = trimmed.str.extract(f"^{before}({_DIGITS}){after}$")
        is_number = digits.str.contains("[0-9]") & digits.str.contains(f"{_WITH_POINT}|{_WITH_COMMA}")
        return cls(words, digits.set(~is_number.fill_null(False), None))

    @property
    def fits(self) -> pl.Series:
        return self.digits.is_not_null()

    @property
    def doubt(self) -> str:
        """What the user should know before the marks around the numbers are dropped."""
        marks = tidy(self.words.filter(self.fits)).str.extract(f"([%‰]|{CURRENCY})")
        found = marks.drop_nulls().unique().sort().to_list()
        if len(found) > 1 or (marks.has_nulls() and {"%", "‰"} & set(found)):
            return f"only some are in {found[0]!r}, and the code converts no unit"
        return ""

    def readings(self, start: Recipe) -> list[Reading]:
        """The usual one first."""
        numbers, digits = self.words.filter(self.fits), self.digits.drop_nulls()
        bare = _without_marks(_unabridged(start.tidied(numbers), numbers), numbers)
        point = bare.then_if_needed(numbers, "str.replace_all", ",", "")
        comma = bare.then_if_needed(numbers, "str.replace_all", "[.]", "")
        comma = comma.then_if_needed(numbers, "str.replace", ",", ".")
        ways = [
            (recipe, assumption)
            for pattern, recipe, assumption in (
                (_WITH_POINT, point, "'.' is the decimal mark and ',' separates thousands"),
                (_WITH_COMMA, comma, "',' is the decimal mark and '.' separates thousands"),
            )
            if digits.str.contains(pattern).all()
        ] or [
            (_by_last_mark(bare, "[0-9]{1,2}|[0-9]{4,}"), "a mark before three digits separates thousands"),
            (_by_last_mark(bare, "[0-9]+"), "the last mark is always the decimal one"),
        ]
        return [Reading(_cast(recipe, numbers), assumption) for recipe, assumption in ways]


def _unabridged(recipe: Recipe, words: pl.Series) -> Recipe:
    """With 1.5k as 1.5e3."""
    if recipe.on(words).str.contains(_SURELY_ABRIDGED).any():
        for suffix, exponent in _EXPONENTS.items():
            recipe = recipe.then_if_needed(words, "str.replace", suffix, exponent)
    return recipe


def _shared_unit(words: pl.Series) -> str:
    """One more alternative for a pattern, if the numbers all end in the same unit."""
    units = words.str.extract(f"^{_SIGN}?{_DIGITS} ?({_UNIT})$").drop_nulls()
    if len(units) < max(_FEWEST_WITH_A_UNIT, len(words) / 2) or units.n_unique() > 1:
        return ""
    return f"|{units[0]}"


def _without_marks(recipe: Recipe, numbers: pl.Series) -> Recipe:
    recipe = recipe.then_if_needed(numbers, "str.replace", "[−–]", "-")
    finite = recipe.on(numbers).str.replace(_INFINITY, "0").str.replace("([0-9.])[eE]([-+]?[0-9])", "$1$2")
    marks = finite.str.extract_all(r"[\p{L}°/]+[23]?$|\s|[^\s0-9.,()+-]+").explode().drop_nulls()
    if len(marks):
        recipe = recipe.then("str.replace_all", "|".join(marks.unique().sort().str.escape_regex()), "")
    # Accountants put a loss in brackets, or its sign last.
    return recipe.then_if_needed(numbers, "str.replace", "^[(]?([^()]+)[-)]$", "-$1")


def _by_last_mark(recipe: Recipe, decimals: str) -> Recipe:
    """For a column in which both marks are decimal ones."""
    marked = recipe.then("str.replace", f"[.,]({decimals})$", "_$1")
    return marked.then("str.replace_all", "[.,]", "").then("str.replace", "_", ".")


def _cast(recipe: Recipe, numbers: pl.Series) -> Recipe:
    whole = recipe.then("cast", pl.Int64, strict=False)
    return recipe.then("cast", pl.Float64, strict=False) if whole.on(numbers).has_nulls() else whole
