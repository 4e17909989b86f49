"""Choosing each frontier node's split: count, score the candidates, take the best."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from polars_id3.measures.expressions import ratio
from polars_id3.measures.impurity import TIE, impurity_of, without_noise
from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import node_ranges, passes
from polars_id3.training.counting.methods import LevelCounter
from polars_id3.training.counting.tables import ROWS, Block
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.buckets import Buckets, refine, with_edge_cuts
from polars_id3.training.splitting.candidates import SPLIT_SCHEMA
from polars_id3.training.splitting.multiway import multiway_candidates
from polars_id3.training.splitting.segments import Bar, Limits, Scope
from polars_id3.training.splitting.subsets import subset_candidates
from polars_id3.training.splitting.thresholds import ThresholdSearch
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import divide, gather, named, positions, previous, run_ends, run_lasts, stack

C45_SLACK = 1e-6
_C45_BELOW_AVERAGE = 1e-3
_C45_MANY_VALUES = 0.3
_WORTH_THREADS = 1 << 18

NO_CANDIDATES = pl.DataFrame(
    schema={"node": pl.UInt32, **SPLIT_SCHEMA, "information": pl.Float64, "trials": pl.UInt32}
)


class Splitter:
    """Serves one descent, since it keeps each level's counts for the next."""

    def __init__(self, data: Dataset, settings: Settings, limits: Limits, first_feature: int = 0) -> None:
        self.data, self.settings, self.limits = data, settings, limits
        self.features = list(range(first_feature, len(data.codings)))
        self.counter = LevelCounter(data.budget.entries, data.n_labels)

    def choose(self, shards: Holder[Shard], frontier: pl.DataFrame, max_branches: int | None) -> pl.DataFrame:
        """The best split of each node that has one, in the order of `node`, a position in the frontier."""
        self.limits = replace(self.limits, max_branches=max_branches)
        if self.settings.follows_c45:
            chosen = [self._by_gain_ratio(best, frontier) for best in self.best_by_feature(shards, frontier)]
        else:
            chosen = [
                _first_best(found, "node") for found in self._candidates(shards, frontier, per_feature=False)
            ]
        splits = stack(chosen)
        gain = without_noise(splits["gain"])
        if self.data.classes is None:
            gain = gain * frontier["impurity"][splits["node"]]
        splits.replace_column(splits.get_column_index("gain"), gain)
        return splits.filter(gain >= self.settings.min_gain * (1 - TIE)) if self.settings.min_gain else splits

    def best_by_feature(self, shards: Holder[Shard], frontier: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each feature's best split of each node, for one run of nodes after another."""
        for found in self._candidates(shards, frontier, per_feature=True):
            pair = pl.col("node").cast(pl.UInt64) * len(self.data.codings) + pl.col("feature")
            found = found.with_columns(pl.col("trials").sum().over(pair), pair=pair)
            yield _first_best(found, "pair").drop("pair")

    def _by_gain_ratio(self, best: pl.DataFrame, frontier: pl.DataFrame) -> pl.DataFrame:
        """C4.5's choice: the highest gain ratio among the features of at least average gain."""
        codings, trials = self.data.codings, pl.col("trials")
        many = _C45_MANY_VALUES * self.data.total_weight
        has_many = pl.Series([coding.feature.nominal and len(coding.values) >= many for coding in codings])
        counts = has_many if has_many.all() else ~has_many
        # Naming one threshold among many costs bits, which come off its gain.
        charge = trials.clip(lower_bound=1).log(2) / frontier["n_samples"][best["node"]]
        net = pl.col("net")
        valid = best.with_columns(net=pl.col("gain") - charge, counts=counts[best["feature"]])
        valid = valid.filter((trials == 0) | (net > C45_SLACK))
        average = pl.when("counts").then(net).mean().over("node")
        rated = valid.filter(net >= average - _C45_BELOW_AVERAGE).with_columns(
            ratio=ratio(net, pl.col("information"))
        )
        return _first_best(rated.filter(pl.col("ratio") > C45_SLACK), "node", "ratio").select(best.columns)

    def _candidates(
        self, shards: Holder[Shard], frontier: pl.DataFrame, *, per_feature: bool
    ) -> Iterator[pl.DataFrame]:
        self.counter.start_level(frontier)
        for first, count in node_ranges(self.data, frontier):
            nodes, bar = frontier.slice(first, count), None if per_feature else Bar()
            found, rows = [NO_CANDIDATES], int(nodes[ROWS].sum())
            for blocks in passes(self.data, self.features, first, count, rows):
                tables = self.counter.count(shards, blocks)
                entries = sum(block.most_entries(rows) for block in blocks)
                jobs = list(zip(blocks, tables, strict=True))
                scored = parallel_map(
                    partial(self._score, nodes, bar), jobs, worthwhile=entries > _WORTH_THREADS
                )
                found += [located for candidates, _ in scored for located in candidates]
                if bucketed := [buckets for _, buckets in scored if buckets is not None]:
                    for block, inner in refine(self.data, shards, bucketed, pl.concat(found, how="diagonal")):
                        found += [_located(block, candidates) for candidates in inner]
            yield pl.concat(found, how="diagonal")

    def _score(
        self, nodes: pl.DataFrame, bar: Bar | None, job: tuple[Block, Callable[[], pl.DataFrame]]
    ) -> tuple[list[pl.DataFrame], Buckets | None]:
        block, table = job[0], job[1]()
        settings, search = self.settings, self.data.codings[block.features[0]].search
        scope = Scope(
            block,
            nodes,
            impurity_of(settings.criterion),
            settings.missing,
            self.limits,
            is_weighted=WEIGHT in table,
            is_regression=self.data.classes is None,
            bar=bar,
        )
        entries, buckets = scope.entries(table), None
        if search is Search.NOMINAL:
            found = (subset_candidates if settings.nominal_split == "subset" else multiway_candidates)(
                scope, entries
            )
        elif search is Search.BUCKETED:
            entries = with_edge_cuts(self.data, block, entries)
            thresholds = ThresholdSearch(scope, entries)
            found, buckets = thresholds.candidates(), Buckets.of(thresholds, entries)
        else:
            found = ThresholdSearch(scope, entries).candidates()
        return [_located(block, candidates) for candidates in found], buckets


def _located(block: Block, candidates: pl.DataFrame) -> pl.DataFrame:
    """Name each candidate's node and feature in place of its segment."""
    segment, *details = candidates.get_columns()
    position, node = divide(segment, block.nodes)
    feature = pl.Series(block.features, dtype=pl.UInt32)[position]
    return named(node=node + block.first_node if block.first_node else node, feature=feature).hstack(details)


def _first_best(found: pl.DataFrame, contest: str, score: str = "gain") -> pl.DataFrame:
    """Among the scores within a tie of each contest's best: the first feature, then the lowest cut."""
    ranked = named(contest=found[contest], score=found[score], at=positions(len(found)))
    contests, scores, at = ranked.sort("contest", "score", multithreaded=False)
    ends = run_ends(contests)
    near = at.filter(scores >= run_lasts(scores, ends) - TIE)
    if len(near) > ends.sum():
        precedence = (contest, "feature", "cut", "null_with")
        tied = named(at=near, **{name: found[name][near] for name in precedence})
        near, contests, *_ = tied.sort(precedence, multithreaded=False)
        near = near.filter(previous(run_ends(contests), True))
    return gather(found, near)
