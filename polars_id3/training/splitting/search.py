"""Choosing each frontier node's split: score the candidates of its count tables, and take the best."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.measures.impurity import TIE, without_noise
from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.counts import Counts, Table
from polars_id3.training.encoding.coding import Search
from polars_id3.training.routing.levels import Forest, Frontier, Level
from polars_id3.training.spec import c45
from polars_id3.training.spec.frames import ROWS, SIZE, SPLITS, WEIGHT
from polars_id3.training.splitting.admissible import SIZE_SLACK
from polars_id3.training.splitting.buckets import Buckets, open_buckets
from polars_id3.training.splitting.candidates import first_best, missingness_candidates
from polars_id3.training.splitting.gain_ratio import averaged_features, by_gain_ratio
from polars_id3.training.splitting.multiway import multiway_candidates
from polars_id3.training.splitting.segments import Rules, Segments
from polars_id3.training.splitting.subsets import subset_candidates
from polars_id3.training.splitting.thresholds import ThresholdSearch
from polars_id3.vectors import filled, keep, named, replaced, stack

_WORTH_THREADS = 1 << 18
_NO_CANDIDATES = pl.DataFrame(schema=SPLITS.required | SPLITS.optional)


@dataclass(frozen=True)
class SplitSearch:
    forest: Forest
    limits: pl.DataFrame
    """By root: `min_split` and `classes`, and if there are such limits, `min_leaf` and `min_weight`."""
    is_averaged: pl.Series | None
    contenders: int | None = None
    window: tuple[float, float] | None = None

    @classmethod
    def of(cls, roots: Level) -> SplitSearch:
        forest, is_averaged = roots.forest, None
        if forest.settings.follows_c45:
            is_averaged = averaged_features(roots.enter(filled(True, len(roots.nodes), pl.Boolean)))
        return cls(forest, _limits(forest), is_averaged)

    def may_split(self, level: Level) -> pl.Series:
        nodes, max_depth = level.nodes, self.forest.settings.max_depth
        if max_depth is not None and level.depth >= max_depth:
            return filled(False, len(nodes), pl.Boolean)
        return (nodes["impurity"] > 0) & (nodes[SIZE] >= self.limits["min_split"][nodes["root"]])

    def choose(self, frontier: Frontier, counts: Counts) -> pl.DataFrame:
        """The SPLITS of the nodes that have one worth making."""
        if self.is_averaged is None:
            candidates = self._candidates(frontier, counts, per_feature=False)
        else:
            candidates = self.best_by_feature(frontier, counts)
        return self.worth_making(frontier, stack([self.best_of(frontier, found) for found in candidates]))

    def best_of(self, frontier: Frontier, found: pl.DataFrame) -> pl.DataFrame:
        """Each node's best candidate. C4.5 needs each feature's best, and no others."""
        if self.is_averaged is None:
            return first_best(found, "node")
        first = frontier.nodes["root"] * len(self.forest.data.codings)
        return by_gain_ratio(found, frontier.nodes, self.is_averaged[first[found["node"]] + found["feature"]])

    def worth_making(self, frontier: Frontier, splits: pl.DataFrame) -> pl.DataFrame:
        """Candidates with their gains in the criterion's own units, if those are large enough."""
        gain = without_noise(splits["gain"]) * frontier.nodes["impurity"][splits["node"]]
        splits, least = replaced(splits, "gain", gain), self.forest.settings.min_gain
        return keep(splits, gain >= least * (1 - TIE)) if least else splits

    def best_by_feature(self, frontier: Frontier, counts: Counts) -> Iterator[pl.DataFrame]:
        """Each feature's best split of each node, for one run of nodes after another.

        Gains are shares of the node's impurity, and `trials` counts the feature's admissible cuts.
        """
        for found in self._candidates(frontier, counts, per_feature=True):
            pair = pl.col("node").cast(pl.UInt64) * len(self.forest.data.codings) + pl.col("feature")
            found = found.with_columns(pl.col("trials").sum().over(pair), pair=pair)
            yield first_best(found, "pair").drop("pair")

    def _candidates(self, frontier: Frontier, counts: Counts, *, per_feature: bool) -> Iterator[pl.DataFrame]:
        rules, every_node = self._rules(frontier, per_feature), self._for_scoring(frontier.nodes)
        for first, count in counts.node_runs():
            nodes = every_node.slice(first, count)
            found, rows = [_NO_CANDIDATES], int(nodes[ROWS].sum())
            for tables in counts.passes(first, count):
                is_large = sum(block.most_entries(rows) for block, _ in tables) > _WORTH_THREADS
                scored = parallel_map(partial(_score, nodes, rules), tables, worthwhile=is_large)
                found += [each for candidates, _ in scored for each in candidates]
                if bucketed := [buckets for _, buckets in scored if buckets is not None]:
                    known = pl.concat([*found, *(each for b in bucketed for each in b.hints)], how="diagonal")
                    found += open_buckets(frontier, bucketed, known)
            yield pl.concat(found, how="diagonal")

    def _rules(self, frontier: Frontier, per_feature: bool) -> Rules:
        forest, most = replace(self.forest, data=frontier.forest.data), self.forest.settings.max_leaves
        # Each ancestor has already added a leaf at least.
        return Rules(forest, most and most - frontier.depth, per_feature, self.contenders, self.window)

    def _for_scoring(self, nodes: pl.DataFrame) -> pl.DataFrame:
        root, tilt = nodes["root"], self.forest.tilt(nodes["root"])
        more = [each[root] for each in self.limits] + ([] if tilt is None else [tilt])
        return self.forest.criterion.for_scoring(nodes.hstack(more))


def _limits(forest: Forest) -> pl.DataFrame:
    settings, roots = forest.settings, forest.roots

    def in_cases(limit: float | None) -> pl.Series:
        """A limit below 1 is a share of the root's."""
        limit = limit or 0.0
        return roots[SIZE] * limit if limit < 1 else filled(float(limit), len(roots), pl.Float64)

    min_leaf = settings.min_samples_leaf
    if min_leaf is None:
        # Without a least size, crumbs of rows could be split without end.
        min_leaf = c45.MIN_LEAF if settings.follows_c45 else 1 if settings.missing == "fractional" else 0
    least_leaf, least_split = in_cases(min_leaf), in_cases(settings.min_samples_split)
    limits = {
        "classes": roots["classes"],
        "min_split": least_split.zip_with(least_split > least_leaf * 2, least_leaf * 2) * SIZE_SLACK,
    }
    if min_leaf or settings.min_weight_fraction_leaf:
        limits["min_leaf"] = least_leaf
    if settings.min_weight_fraction_leaf:
        limits["min_weight"] = roots[WEIGHT] * settings.min_weight_fraction_leaf
    return named(**limits)


def _score(
    nodes: pl.DataFrame, rules: Rules, job: tuple[Block, Table]
) -> tuple[list[pl.DataFrame], Buckets | None]:
    block, table = job[0], job[1]()
    segments = Segments.of(block, nodes, rules, table)
    entries, buckets = segments.entries(table), None
    if block.search is Search.NOMINAL:
        is_subset = segments.settings.nominal_split == "subset"
        found = (subset_candidates if is_subset else multiway_candidates)(segments, entries)
    else:
        thresholds = ThresholdSearch(segments, entries)
        found = missingness_candidates(segments, thresholds.known)
        if block.search is Search.BUCKETED:
            buckets = Buckets.of(thresholds, entries)
        else:
            found += thresholds.candidates()
    return list(map(segments.located, found)), buckets
