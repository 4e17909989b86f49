"""The library's errors and warnings, and the wording that they share."""

from __future__ import annotations

import importlib
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import FrameType, ModuleType
from typing import Any


class ID3Error(ValueError):
    """Bad data, a bad option or a bad model file. The message names the cause."""


# The built-in base comes first: it lays out the instance, so unpickling must call its `__new__`.
class FileError(OSError, ID3Error):
    """A file could not be read or written."""


class MissingExtraError(ImportError, ID3Error):
    """An optional package is not installed. The message gives the install command."""


class UnknownOptionError(TypeError, ID3Error):
    """A call was given a keyword that it does not have."""


class ID3Warning(UserWarning):
    """A column was left out, or its values look mistyped."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in (
        __package__,
        "contextlib",
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ID3Warning, stacklevel=level)


def suggest(name: object, known: Iterable[str], most: int = 12) -> str:
    """The end of a message about an unknown name: the nearest known ones, or else a list of the `most`."""
    names, wanted = list(known), str(name)
    if len(names) == 1 and wanted in re.split(r"[;\t|]", names[0]) and wanted != names[0]:
        return f"; the only column is {names[0]!r:.80}, so read the file with another separator="
    if nearest := _nearest(wanted, names):
        return f"; did you mean {' or '.join(map(repr, nearest))}?"
    hint = ". If a title stands above the header, read the file with skip_rows=" * ("_duplicated_0" in names)
    return f"; choose from {listing(names, most)}{hint}" if names else ""


def _nearest(wanted: str, names: Sequence[str]) -> list[str]:
    """Up to three names that are spelt about equally like this one, or that hold all of its words."""
    from difflib import SequenceMatcher

    def likeness(name: str) -> float:
        ours, theirs = wanted.casefold(), name.casefold()
        ratio = SequenceMatcher(None, ours, theirs).ratio()
        return max(ratio, 0.8) if set(ours.split("_")) <= set(theirs.split("_")) else ratio

    scores = {name: likeness(name) for name in names}
    best = max(scores.values(), default=0.0)
    enough = 1.0 if best == 1 else max(0.6, best - 0.1)
    return sorted((name for name in names if scores[name] >= enough), key=lambda name: -scores[name])[:3]


def listing(values: Sequence[object], most: int = 12) -> str:
    """Quoted values, cut short when there are many."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + rest


def check_choice(option: str, value: object, choices: Sequence[str | None]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ID3Error(f"{option}={value!r} is not known; choose from {listing(choices)}")


def check_number(
    option: str, value: object, least: float, most: float = float("inf"), *, whole: bool = False
) -> None:
    """Refuse a value that is neither None nor a number within a range."""
    if value is None:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= plain(value) <= most and value != float("inf")):
        span = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise ID3Error(f"{option}={value!r} must be a {'whole ' if whole else ''}number {span}")


def plain(value: Any) -> Any:
    """A NumPy number as Python's own, which JSON can record; anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(value)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}; install it with: pip install 'polars_id3[{extra}]' "
            f"(in a checkout: pip install '.[{extra}]')"
        ) from error
