"""Each feature's gain by chance, from the sizes of its values in the grower's count tables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import polars as pl

from polars_id3.measures.chance import bonus_of_cuts, entropy_by_chance, variance_by_chance
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.counts import Counts, Table
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.ranking.figures import effective_cases
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.spec.frames import ROWS, WEIGHT
from polars_id3.training.splitting.segments import cell_ends
from polars_id3.vectors import number, positions

_ONE_CUT = -1
"""In place of a feature: a split of the node in two halves."""
_LOST_BY_JOINING = 1.5
"""Over the number of branches; found by simulation."""
_CASES, _SHARE, _TOTAL, _CUTS = pl.col("cases"), pl.col("share"), pl.col("total"), pl.col("cuts")


class SizeNotes:
    """Counts that note each value's size as the search reads them, which saves counting again."""

    def __init__(self, counts: Counts) -> None:
        self._counts, self.node_runs = counts, counts.node_runs
        self.sizes: list[pl.DataFrame] = []

    def passes(self, first: int, nodes: int) -> Iterator[list[tuple[Block, Table]]]:
        for tables in self._counts.passes(first, nodes):
            yield [(block, partial(self._noted, block, table)) for block, table in tables]

    def _noted(self, block: Block, table: Table) -> pl.DataFrame:
        entries, segment, code = table(), pl.col("segment"), pl.col("code")
        # An ordered feature's known values are taken together.
        branch = code if block.search is Search.NOMINAL else code.clip(upper_bound=1)
        sizes = (
            entries.with_columns(values=cell_ends(entries))
            .group_by(segment, branch)
            .agg(
                pl.col(ROWS, "values").cast(pl.Int64).sum(),
                weight=pl.col(WEIGHT if WEIGHT in entries else ROWS).cast(pl.Float64).sum(),
            )
            .with_columns(
                node=segment % block.nodes + block.first_node,
                feature=pl.lit(pl.Series(block.features, dtype=pl.Int32)).gather(segment // block.nodes),
            )
        )
        self.sizes.append(sizes.select("node", "feature", ROWS, WEIGHT, "values", is_null=code == 0))
        return entries


def gains_by_chance(frontier: Frontier, sizes: list[pl.DataFrame]) -> pl.LazyFrame:
    """The `chance` gain of each `feature` at each `node`, which is named by its root."""
    data, nodes = frontier.forest.data, frontier.nodes.with_columns(node=positions(len(frontier.nodes)))
    cases = effective_cases(pl.col(ROWS), _evenness(data)) if data.is_importance else pl.col(WEIGHT)
    totals = nodes.lazy().select("node", "root", "impurity", total=cases, whole=WEIGHT)
    values = pl.concat(sizes).lazy().join(totals, on="node")
    values = values.with_columns(cases=cases, share=pl.col(WEIGHT) / pl.col("whole"), cuts=_cuts(data))
    columns, is_known = ["node", "feature", "cases", "share", "total"], ~pl.col("is_null")
    branches = [
        values.with_columns(cases=pl.when(_CUTS > 0).then(_CASES / 2).otherwise(_CASES)),
        totals.with_columns(feature=pl.lit(_ONE_CUT, pl.Int32), cases=_TOTAL / 2, share=1.0),
    ]
    if frontier.forest.settings.missing == "fractional":  # the gain is over the known rows taken as one
        known = (
            values.filter(is_known)
            .group_by("node", "feature")
            .agg(pl.col(ROWS, WEIGHT, "share").sum(), _TOTAL.first())
        )
        branches[0] = branches[0].filter(is_known)
        branches.append(known.with_columns(cases=cases, share=-_SHARE))
    elif frontier.forest.settings.missing == "learned":  # the nulls lose some luck by joining a branch
        count = pl.when(is_known).then(1 + (_CUTS > 0)).sum().over("node", "feature")
        lost = pl.when(~is_known & (count > 1)).then(_LOST_BY_JOINING / count).otherwise(0.0)
        branches[0] = branches[0].with_columns(share=_SHARE * (1 - lost))
    splits = pl.concat(each.select(columns) for each in branches)
    if data.header.is_regression:
        chance, scale, unit = variance_by_chance(splits, ["node"]), pl.col("impurity"), 1 / _TOTAL
    else:
        priors = nodes.lazy().select("node", prior=pl.col("class_counts") / pl.col(WEIGHT)).explode("prior")
        chance = entropy_by_chance(splits, priors.filter(pl.col("prior") > 0), ["node"])
        scale, unit = pl.lit(1.0), 1 / (2 * math.log(2) * _TOTAL)
    one_cut = pl.col("chance").filter(pl.col("feature") == _ONE_CUT).first().over("node")
    bonus = pl.when(_CUTS > 1).then(bonus_of_cuts(one_cut, _CUTS, unit)).otherwise(0.0)
    return (
        chance.join(
            values.filter(_CUTS > 0).select("node", "feature", "cuts"), on=["node", "feature"], how="left"
        )
        .join(totals, on="node")
        .with_columns(chance=(pl.col("chance") + bonus) * scale)
        .filter(pl.col("feature") != _ONE_CUT)
        .select("chance", pl.col("feature").cast(pl.UInt32), node="root")
    )


def _cuts(data: Dataset) -> pl.Expr:
    """Buckets hide how many values there are. So if a feature could be bucketed, each case counts as one."""
    most = data.budget.switches.most_ranks
    is_varied = pl.Series(
        each.search is Search.BUCKETED or (each.search is Search.RANKED and len(each.values) > most)
        for each in data.codings
    )
    size = pl.col(ROWS if data.is_importance else WEIGHT)
    return (
        pl.when(pl.lit(is_varied).gather("feature") & ~pl.col("is_null")).then(size).otherwise("values") - 1
    )


def _evenness(data: Dataset) -> float:
    mean = data.census.weight / data.census.rows
    return data.census.rows / data.shards.reduce(partial(_squares, mean), math.fsum)


def _squares(mean: float, shard: Shard) -> float:
    return number(((shard.weights() / mean) ** 2).sum())
