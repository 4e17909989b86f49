"""The calls that rank features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from polars_id3.sources import FrameT
from polars_id3.training.gains import gains_table
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.options import GainsOptions


def gains(
    frame: FrameT,
    target: str,
    *,
    by: str | Sequence[str] | None = None,
    base: float = 2,
    **options: Unpack[GainsOptions],
) -> FrameT:
    """Rank the features by their information gain about the target, best first.

    Parameters
    ----------
    frame, target
        As for `fit`.
    by
        Columns whose groups are ranked separately.
    base
        Of the logarithm: 2 gives bits.
    **options
        `features`, `exclude`, `nominal`, `weight`, `missing`, `max_bins`, `memory_limit` and
        `temp_dir`, as for `fit`. By default null and NaN count as one more value.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": ["u", "v", "u", "v"], "b": [1, 2, 7, 9], "y": ["p", "p", "q", "q"]})
    >>> gains(frame, target="y").select("feature", "gain", "threshold").rows()
    [('b', 1.0, 4.0), ('a', 0.0, None)]
    """
    groups = [by] if isinstance(by, str) else list(by or [])
    return gains_table(frame, target, groups, base, checked(options, GainsOptions))  # type: ignore[return-value]
