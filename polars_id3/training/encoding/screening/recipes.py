"""An expression together with its source, so that a mend can be tried out before it is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import polars as pl


@dataclass(frozen=True)
class Recipe:
    code: str
    expression: pl.Expr

    @classmethod
    def column(cls, name: str) -> Recipe:
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        code = f"pl.selectors.by_name({name!r}).as_expr()" if is_pattern else f"pl.col({name!r})"
        return cls(code, pl.col("word"))

    @classmethod
    def text(cls, name: str) -> Recipe:
        """The column as String. It may be Categorical or Enum, in any partition."""
        return cls.column(name).then("cast", pl.String)

    @classmethod
    def first_of(cls, recipes: Sequence[Recipe]) -> Recipe:
        if len(recipes) == 1:
            return recipes[0]
        code = f"pl.coalesce({', '.join(recipe.code for recipe in recipes)})"
        return cls(code, pl.coalesce(recipe.expression for recipe in recipes))

    def then(self, method: str, *arguments: object, **keywords: object) -> Recipe:
        shown = [*map(_source, arguments), *(f"{name}={_source(value)}" for name, value in keywords.items())]
        call = attrgetter(method)(self.expression)
        return Recipe(f"{self.code}.{method}({', '.join(shown)})", call(*arguments, **keywords))

    def then_if_needed(self, words: pl.Series, method: str, *arguments: object) -> Recipe:
        """With one more step, if that changes any of these words."""
        longer = self.then(method, *arguments)
        return self if longer.on(words).equals(self.on(words)) else longer

    def tidied(self, words: pl.Series) -> Recipe:
        """With those steps of `tidy` that these words need."""
        return (
            self.then_if_needed(words, "str.normalize", "NFKC")
            .then_if_needed(words, "str.replace_all", _INVISIBLE, "")
            .then_if_needed(words, "str.strip_chars")
        )

    def on(self, words: pl.Series) -> pl.Series:
        return words.to_frame("word").select(self.expression).to_series()


@dataclass(frozen=True)
class Reading:
    """One way to take a column's words."""

    recipe: Recipe
    assumption: str = ""
    """What sets it apart from the other ways."""


_INVISIBLE = r"[\p{Cf}\x00]"


def tidy(words: pl.Series) -> pl.Series:
    return words.str.normalize("NFKC").str.replace_all(_INVISIBLE, "").str.strip_chars()


def statement(*calls: str) -> str:
    """A line to paste, set apart from the message around it."""
    return f"\n\n    frame = frame.{'.'.join(calls)}\n\n"


def _source(value: object) -> str:
    return f"pl.{value}" if isinstance(value, type) else repr(value)
