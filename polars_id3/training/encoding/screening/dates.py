"""Dates and times as people write them, and the expressions that read them."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.training.encoding.screening.recipes import Reading, Recipe, tidy

MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*"
_PART, _TWO, _YEAR = "[0-9]{1,2}", "[0-9]{2}", "[0-9]{4}"
_MOST_LAYOUTS = 8
_ABRIDGE = r"([0-9])(?:st|nd|rd|th)\b|(Sep)t\b", "$1$2"
"""No layout reads 1st or Sept."""

# In turn, these rewrite a date as its layout. %1, %2 and %3 are parts whose order only the column can tell.
_TO_LAYOUT = [
    (f"(:{_TWO}(?:[.][0-9]+)? ?)(?:Z|[-+]{_TWO}(?::?{_TWO})?)$", "${1}%#z"),
    (f"{_PART}:{_TWO}:{_TWO}(?:[.][0-9]+)?", "%H:%M:%S%.f"),
    (f"{_PART}:{_TWO}", "%H:%M"),
    ("%H(.*?)(?i:[ap]m)$", "%I${1}%p"),
    (f"^{WEEKDAY}", "%A"),
    (f"{_YEAR}([-/.]|[年년] ?){_PART}([-/.]|[月월] ?){_PART}", "%Y${1}%m${2}%d"),
    (f"{_PART}([-/]|[.] ?){_PART}([-/]|[.] ?){_YEAR}", "%1${1}%2${2}%Y"),
    (f"^{_PART}([-/]){_PART}([-/]){_TWO}", "%1${1}%2${2}%3"),
    (f"^{_TWO}[.]{_TWO}[.]{_TWO}", "%1.%2.%3"),
    (f"^{_YEAR}([-/]){_TWO}$", "%Y${1}%m"),
    (f"^{_PART}/{_YEAR}$", "%m/%Y"),
    (f"{_PART}([-/. ]*){MONTH}([-/.,]? ?){_YEAR}", "%d${1}%B${2}%Y"),
    (f"{_PART}([-/. ]*){MONTH}([-/.,]? ?){_TWO}", "%d${1}%B${2}%y"),
    (f"{MONTH}([-/.]? ?){_PART}(, ?|[-/ ]){_YEAR}", "%B${1}%d${2}%Y"),
    (f"^{MONTH}([- ]){_YEAR}$", "%B${1}%Y"),
]
_LAYOUT = "^%(?:%|[A-Za-z1-3]|#z|[-/.,:T 年月日년월일]| UTC| GMT)*$"
_ORDERS = {
    "the day comes first": ("%d", "%m", "%y"),
    "the month comes first": ("%m", "%d", "%y"),
    "the year comes first": ("%y", "%m", "%d"),
}


@dataclass(frozen=True)
class Dates:
    """The words of one column, taken as dates or times."""

    words: pl.Series
    layouts: dict[str, list[str]]
    """For each order of day, month and year that reads the most words, the layouts that it needs."""
    fits: pl.Series
    name = "dates or times"
    doubt = ""

    @classmethod
    def among(cls, words: pl.Series) -> Dates:
        trimmed = shapes = tidy(words).str.replace_all(*_ABRIDGE)
        for pattern, replacement in _TO_LAYOUT:
            shapes = shapes.str.replace(pattern, replacement)
        is_layout = shapes.str.contains(_LAYOUT) & ~shapes.str.contains("(^|[^%])[0-9]")
        shapes = shapes.filter(is_layout & ~trimmed.str.contains("%", literal=True))
        counts = shapes.alias("shape").value_counts().sort("count", "shape", descending=True)
        found = counts["shape"].head(_MOST_LAYOUTS).to_list()
        if not found:
            return cls(words, {}, words.is_null())
        found = [shape for shape in found if _is_time(shape) == _is_time(found[0])]
        orders = _ORDERS if any("%1" in shape for shape in found) else {"": ("", "", "")}
        layouts = {order: _in_order(found, parts) for order, parts in orders.items()}
        fits = {
            order: _parser(Recipe.text(""), each).on(trimmed).is_not_null() for order, each in layouts.items()
        }
        best = max(fits.values(), key=lambda each: each.sum())
        return cls(
            words, {order: layouts[order] for order in layouts if fits[order].sum() == best.sum()}, best
        )

    def readings(self, start: Recipe) -> list[Reading]:
        dates = self.words.filter(self.fits)
        trimmed = start.tidied(dates).then_if_needed(dates, "str.replace_all", *_ABRIDGE)
        return [Reading(_parser(trimmed, layouts), order) for order, layouts in self.layouts.items()]


def _is_time(layout: str) -> bool:
    return layout.startswith(("%H", "%I"))


def _in_order(shapes: list[str], parts: tuple[str, str, str]) -> list[str]:
    layouts = []
    for shape in shapes:
        first, second, third = _ORDERS["the day comes first"] if parts[0] == "%y" and "%Y" in shape else parts
        layouts.append(shape.replace("%1", first).replace("%2", second).replace("%3", third))
    # %Y also reads two digits, so the layouts that it could steal from go before it.
    return sorted(layouts, key=lambda layout: ("%Y" in layout, layout.startswith("%Y"), layout))


def _parser(text: Recipe, layouts: list[str]) -> Recipe:
    if _is_time(layouts[0]):
        method = "str.to_time"
    else:
        method = "str.to_datetime" if any("%M" in layout for layout in layouts) else "str.to_date"
    zone = {"time_zone": "UTC"} if method == "str.to_datetime" and any("%#z" in x for x in layouts) else {}
    return Recipe.first_of([text.then(method, layout, **zone, strict=False) for layout in layouts])
