"""Candidates `x <= t` on ordered features."""

from __future__ import annotations

import polars as pl

from polars_id3.training.splitting.candidates import LEFT, RIGHT, missingness_candidates
from polars_id3.training.splitting.scanning import Scan
from polars_id3.training.splitting.segments import Known, Scope
from polars_id3.vectors import filled, following, named

_C45_SIDE_SHARE, _C45_MOST_SIDE = 0.1, 25


class ThresholdSearch:
    """Entries whose codes are in the values' order, with nulls as code 0, and whose `cut` names a cut."""

    def __init__(self, scope: Scope, entries: pl.DataFrame) -> None:
        self.scope, self.known = scope, scope.set_nulls_aside(entries)
        self.scans: dict[int | None, Scan] = {}
        if scope.missing != "learned" or self.known.nulls.is_empty():
            self.scans[None] = Scan(scope, self.known)
            return
        # Nulls scanned first join the left side, and nulls scanned last join the right.
        assert self.known.null_share is not None
        with_nulls = self.known.entries.filter((self.known.null_share > 0)[self.known.entries["segment"]])
        nulls_last = pl.concat([with_nulls, self.known.nulls]).sort("segment", maintain_order=True)
        for side, ordered in ((LEFT, entries), (RIGHT, nulls_last)):
            self.scans[side] = Scan(scope, Known(ordered, entries.clear(), scope.node_cost, None))

    def candidates(self, *, inner_only: bool = False) -> list[pl.DataFrame]:
        """With `inner_only`, just the cuts after the entries marked `is_inner`."""
        found = [] if inner_only else missingness_candidates(self.scope, self.known)
        for side, scan in self.scans.items():
            entries = scan.entries
            among = entries["is_inner"] if inner_only else None
            if side is not None and among is None:
                is_known = entries["code"] != 0
                among = is_known if side == LEFT else is_known & following(is_known, False)
            best = scan.best_cuts(among, least_share=self._least_share())
            at = best["cut"].cast(pl.UInt32)
            code = entries["bucket" if inner_only else "code"]
            cut = entries["cut"][at] if "cut" in entries else code[at].cast(pl.Int64)
            best = best.replace_column(2, cut.alias("cut")).hstack(
                named(code=code[at], next_code=code[at + 1])
            )
            if side is not None:
                best = best.hstack(named(null_with=filled(side, len(best), pl.UInt32)))
            found.append(best.drop("trials", strict=False) if side == RIGHT else best)
        return found

    def _least_share(self) -> pl.Series | None:
        """C4.5 asks for larger sides in larger nodes."""
        scope, null_share = self.scope, self.known.null_share
        if not scope.limits.follows_c45:
            return None
        known_weight = scope.weight if null_share is None else scope.weight * (1 - null_share)
        wanted = (known_weight * _C45_SIDE_SHARE / scope.block.labels).clip(upper_bound=_C45_MOST_SIDE)
        return scope.share_of(wanted.clip(lower_bound=scope.limits.min_leaf))
