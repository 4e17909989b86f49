"""The keywords of public calls: listed in full by `help`, and refused with the near matches when unknown."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast, get_args, get_type_hints

from polars_id3.errors import UnknownOptionError, suggest

Call = TypeVar("Call", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Other libraries' names for our options, where the spelling gives no clue.
_ELSEWHERE = {"random_state": "seed", "min_impurity_decrease": "min_gain", "monotonic_cst": "monotone"}
_ELSEWHERE |= {
    "pos_label": "positive",
    "cv": "folds",
    "group_by": "by",
    "y": "target",
    "sample_weight": "weight",
}


class _Default:
    def __repr__(self) -> str:
        return "..."


def with_known_options(function: Call) -> Call:
    """The function with `**options: Unpack[...]` spelt out in its signature, refusing any other keyword."""
    signature = _spelt_out(function)
    known = [name for name in signature.parameters if name not in ("self", "cls", "frame")]

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in signature.parameters:
                meant = _ELSEWHERE[name] if _ELSEWHERE.get(name) in known else name
                near = suggest(meant, known, most=len(known)) or f"; {function.__name__} has none"
                raise UnknownOptionError(f"{name!r} is not an option{near}")
        return function(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return cast(Call, checked)


def methods_with_known_options(owner: Class) -> Class:
    """The class with each of its own public methods under `with_known_options`."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(owner, name, with_known_options(member))
    return owner


def _spelt_out(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    *named, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    (options,) = get_args(get_type_hints(function)[last.name])
    for name, hint in options.__annotations__.items():
        if name not in signature.parameters:
            annotation = hint.__forward_arg__
            named.append(
                inspect.Parameter(name, last.KEYWORD_ONLY, default=_Default(), annotation=annotation)
            )
    return signature.replace(parameters=named)
