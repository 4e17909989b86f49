"""Growing trees, and pruning them in the ways that need no other rows."""

from __future__ import annotations

import polars as pl

from polars_id3.model.pruning import by_cost_complexity
from polars_id3.model.table import NodeTable
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.grower import grow
from polars_id3.training.growth.plans import plan_of_start
from polars_id3.training.growth.progress import Progress
from polars_id3.training.growth.thresholds import with_thresholds
from polars_id3.training.pruning.pessimistic import collapse, prune_pessimistically


def build(
    roots: Roots, start: NodeTable | None, progress: Progress, ccp_alpha: pl.Series | None = None
) -> pl.DataFrame:
    """The NODES of the roots' trees. `ccp_alpha` has a strength for each root."""
    forest = roots.level.forest
    nodes = grow(roots, progress, None if start is None else plan_of_start(start, forest.data))
    if forest.settings.counts_cases:
        nodes = collapse(forest, nodes)
    if ccp_alpha is not None:
        nodes = by_cost_complexity(nodes, ccp_alpha[nodes["root"]])
    nodes = with_thresholds(roots, nodes)
    return prune_pessimistically(roots, nodes) if forest.settings.prune == "pessimistic" else nodes
