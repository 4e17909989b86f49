"""Small roots' rows, gathered in this process, and the random samples that distillation draws from them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.sampling import row_hashes
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.selection.content import Content
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.options import Options
from polars_id3.training.storage.holders import hold
from polars_id3.vectors import (
    chain,
    frame_of,
    index_dtype,
    named,
    positions,
    previous,
    recast,
    run_ends,
    run_lengths,
)


@dataclass(frozen=True)
class Cases:
    """A row for each case of some roots, in an order that depends only on their content."""

    data: Dataset
    """Its one shard holds the cases, with each one's root in place of any group columns."""
    rows: pl.DataFrame
    """`root`, from 0; `target`; and `weight`, whose mean is 1 in each root."""
    seed: int

    @cached_property
    def sizes(self) -> pl.Series:
        """By root."""
        return run_lengths(run_ends(self.rows["root"]))

    @cached_property
    def starts(self) -> pl.Series:
        return previous(self.sizes.cum_sum())

    @property
    def features(self) -> range:
        return range(1, len(self.data.codings))

    def draw(self, purpose: int, *numbers: pl.Series) -> pl.Series:
        """A uniform number below 1 for each row of these whole numbers."""
        hashes = row_hashes(numbers, len(numbers[0]), self.seed * (1 << 20) + purpose)
        return (hashes // (1 << 11)).cast(pl.Float64) / float(1 << 53)

    def places(self, counts: pl.Series) -> tuple[pl.Series, pl.Series]:
        """So many new rows for each root: each one's root, and its place among that root's."""
        root = (
            named(root=positions(len(counts)), count=counts)
            .select(pl.col("root").repeat_by("count").explode())
            .to_series()
        )
        return root, positions(len(root)) - previous(recast(counts, pl.UInt32).cum_sum())[root]

    def sample(
        self, copy: pl.Series, copies: int, rows: dict[int, pl.Series], examples: pl.DataFrame
    ) -> Dataset:
        """A dataset with a root for each `copy`, whose features each come from their own rows."""
        group = recast(copy + 1, index_dtype(copies + 1))
        census = replace(self.data.census, whole_weights=False)
        shards = self.data.shards.map(lambda shard: shard.copies(group, rows, examples))
        return replace(
            self.data.numbered(copies, 1),
            shards=shards,
            rows=len(copy),
            census=census,
            amounts=tuple(examples.columns[1:]),
            is_importance=False,
        )


@contextmanager
def gathered(roots: Frontier, options: Options) -> Iterator[Cases]:
    data = roots.forest.data
    groups, weight = len(data.header.by), pl.col(WEIGHT)
    features = range(groups, len(data.codings))
    content = Content.of(data, data.searched, options.seed)
    rows = roots.shards.reduce(partial(_wide, content, features), pl.concat).sort(
        "root", TARGET, "hash", WEIGHT
    )
    if data.is_importance:
        rows = rows.with_columns((weight / weight.mean().over("root")).round_sig_figs(10))
    else:
        rows = rows[
            rows.select(pl.int_range(pl.len()).repeat_by(weight.cast(pl.Int64)).explode()).to_series()
        ].with_columns(weight=1.0)
    dtype = index_dtype(max(len(roots.nodes) + 1, *(data.codings[feature].width for feature in features)))
    codes = chain(
        recast(each, dtype) for each in (rows["root"] + 1, *(rows[f"code {feature}"] for feature in features))
    )
    raw = frame_of(
        [rows[str(old)].alias(str(new)) for new, old in enumerate(features, 1) if str(old) in rows]
    )
    examples = rows[:, [TARGET]].rechunk()
    here = replace(options, client=None, memory_limit=data.budget.limit)
    with hold(
        [rows], lambda _, store: [Shard.kept(codes, raw.rechunk(), examples, 0, store.for_shard())], here
    ) as (read, _):
        local = replace(data.numbered(len(roots.nodes), groups), shards=read(), rows=len(rows))
        yield Cases(local, rows[:, ["root", TARGET, WEIGHT]].rechunk(), options.seed)


def _wide(content: Content, features: range, shard: Shard) -> pl.DataFrame:
    row = shard.parts["row"]
    own = named(
        root=shard.parts["node"],
        target=shard.examples[TARGET][row],
        hash=content.hashes(shard, row),
        weight=shard.weights()[row],
    )
    codes = [shard.feature_codes(feature)[row].alias(f"code {feature}") for feature in features]
    return own.hstack([*codes, *(each[row] for each in shard.raw)])
