"""Candidates `x <= t` on ordered features."""

from __future__ import annotations

import polars as pl

from polars_id3.training.spec.frames import LEFT, RIGHT, WEIGHT
from polars_id3.training.splitting.scanning import Scan
from polars_id3.training.splitting.segments import Segments
from polars_id3.vectors import filled, following, named, recast, replaced


class ThresholdSearch:
    """Entries whose codes are in the values' order, with nulls as code 0.

    Those of opened buckets also have a `cut`, a `bucket`, and whether a cut after them `is_wanted`.
    """

    def __init__(self, segments: Segments, entries: pl.DataFrame) -> None:
        self.segments, self.known = segments, segments.set_nulls_aside(entries)
        known = self.known
        self.scans: dict[int | None, Scan] = {}
        if segments.settings.missing != "learned" or known.aside is None:
            self.scans[None] = Scan(segments, known, is_threshold=True)
            return
        # Nulls scanned first join the left side, and nulls scanned last join the right.
        with_nulls = known.entries.filter((known.aside[WEIGHT] > 0)[known.entries["segment"]])
        nulls_last = pl.concat([with_nulls, known.nulls]).sort("segment", maintain_order=True)
        for side, ordered in ((LEFT, entries), (RIGHT, nulls_last)):
            self.scans[side] = Scan(segments, segments.whole(ordered), is_threshold=True)

    def candidates(self) -> list[pl.DataFrame]:
        found = []
        for side, scan in self.scans.items():
            entries, is_opened = scan.entries, "cut" in scan.entries
            among = entries["is_wanted"] if is_opened else None
            if side is not None and among is None:
                is_known = entries["code"] != 0
                among = is_known if side == LEFT else is_known & following(is_known, False)
            best = scan.best_cuts(among)
            at, cuts = recast(best["cut"], pl.UInt32), entries["cut" if is_opened else "code"]
            details = named(
                next_cut=recast(cuts[at + 1], pl.Int64),
                code=entries["bucket" if is_opened else "code"][at],
                null_with=filled(side, len(best), pl.UInt32),
            )
            best = replaced(best, "cut", recast(cuts[at], pl.Int64).alias("cut")).hstack(details)
            found.append(best.drop("trials", strict=False) if side == RIGHT else best)
        return found
