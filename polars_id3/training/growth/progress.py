"""A log line for each level, and a bar once a fit is slow."""

from __future__ import annotations

import logging
import sys
import time
from typing import Any

import polars as pl

logger = logging.getLogger("polars_id3")

_SLOW_SECONDS = 2.0


class Progress:
    def __init__(self, show: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._shows = is_watched if show is None else show
        self._due = time.monotonic() + (_SLOW_SECONDS if show is None else 0)
        self._bar: Any = None
        self._levels = 0

    def level(self, depth: int, frontier: pl.DataFrame) -> None:
        nodes, rows = len(frontier), int(frontier["rows"].sum())
        logger.info("level %d: %d nodes to split, %d rows left", depth, nodes, rows)
        if self._bar is None and self._shows and time.monotonic() >= self._due:
            from tqdm import tqdm

            self._bar = tqdm(desc="growing", unit=" levels", initial=self._levels, leave=False, mininterval=0)
        self._levels += 1
        if self._bar is not None:
            self._bar.set_postfix_str(f"level {depth}, {nodes:,} nodes, {rows:,} rows left", refresh=False)
            self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
