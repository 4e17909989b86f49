"""Why a split's feature won or lost, where the gains alone don't show it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.table import NodeTable
from polars_id3.training.growth.descent import Roots
from polars_id3.training.ranking.figures import GAIN_SHARE
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.gain_ratio import c45_verdicts
from polars_id3.training.splitting.search import SplitSearch

_CHOSEN, _FEATURE = pl.col("chosen"), pl.col("feature")
_LIMITS = ("min_samples_leaf", "min_weight_fraction_leaf", "max_leaves")


@dataclass(frozen=True)
class C45Judge:
    """C4.5 rules out some cuts and charges for the others, so its verdicts need a search of their own."""

    search: SplitSearch

    @classmethod
    def of(cls, roots: Roots, table: NodeTable) -> C45Judge | None:
        header, recorded, forest = table.header, table.notes.settings, roots.level.forest
        if header.criterion != "gain_ratio" or header.class_weight or header.costs or header.monotone:
            return None
        limits = {name: recorded[name] for name in _LIMITS if name in recorded}
        split = recorded.get("nominal_split", "multiway")
        settings = Settings("gain_ratio", split, forest.settings.missing, None, **limits)
        return cls(SplitSearch.of(replace(roots.level, forest=replace(forest, settings=settings))))

    def verdicts(self, frontier: Frontier) -> Iterator[pl.DataFrame]:
        """A row for each feature that has a valid split of a node."""
        nodes, is_averaged = frontier.nodes, self.search.is_averaged
        assert is_averaged is not None
        first = nodes["root"] * len(frontier.forest.data.codings)
        for best in self.search.best_by_feature(frontier, frontier.count()):
            judged = c45_verdicts(best, nodes, is_averaged[first[best["node"]] + best["feature"]])
            yield judged.select("node", "feature", "trials", "pays", "is_above_average", "ratio").collect()


def with_reasons(scores: pl.LazyFrame, verdicts: list[pl.DataFrame], table: NodeTable) -> pl.LazyFrame:
    """The scores with a `reason`, which is null where the highest gain simply won."""
    reason, is_explained = _by_rank(GAIN_SHARE, "gain", pl.lit(None))
    if verdicts:
        found = pl.concat(verdicts).lazy().cast({"node": pl.Int64})
        scores = scores.join(found, on=["node", "feature"], how="left")
        reason, is_explained = _by_c45()
    others = pl.when(_CHOSEN).then(pl.lit(_other_grounds(table)))
    return scores.with_columns(
        reason=pl.when(pl.col("entropy") > 0).then(pl.when(is_explained).then(reason).otherwise(others))
    )


def _by_rank(score: pl.Expr, name: str, alone: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The reasons of the features with the best score, and whether the first of them was chosen."""
    is_best = (score >= score.max().over("node") - TIE).fill_null(False)
    is_first = is_best & (pl.when(is_best).then(_FEATURE).min().over("node") == _FEATURE)
    reason = (
        pl.when(is_best & ~_CHOSEN)
        .then(pl.lit(f"tie in {name}: an earlier column wins"))
        .when(is_best & (is_best.sum().over("node") > 1))
        .then(pl.lit(f"tie in {name}: the first column wins"))
        .when(is_best)
        .then(alone)
    )
    return reason, (is_first & _CHOSEN).any().over("node")


def _by_c45() -> tuple[pl.Expr, pl.Expr]:
    winner = pl.lit("the highest gain ratio among the features of at least average gain")
    ranked, is_explained = _by_rank(pl.col("ratio"), "gain ratio", winner)
    reason = (
        pl.when(pl.col("pays").is_null() & (pl.col("gain") > 0))
        .then(pl.lit("no split has two branches that are large enough"))
        .when(~pl.col("pays"))
        .then(pl.format("its gain does not pay for the choice among {} cuts", "trials"))
        .when(~pl.col("is_above_average"))
        .then(pl.lit("its gain is below the average"))
        .otherwise(ranked)
    )
    return reason, is_explained


def _other_grounds(table: NodeTable) -> str:
    """What else went into the choice of a tree's splits."""
    header, recorded = table.header, table.notes.settings
    grounds = {
        f"{header.criterion.title()} impurity": header.criterion not in ("gain", "gain_ratio", "variance"),
        "gain ratio": header.criterion == "gain_ratio"
        and (header.class_weight or header.costs or header.monotone),
        "two-way splits": recorded.get("nominal_split") == "subset" and header.criterion != "gain_ratio",
        "class_weight": header.class_weight,
        "costs": header.costs,
        "monotone": header.monotone,
        **{name: recorded.get(name) for name in (*_LIMITS, "lookahead")},
    }
    if found := [name for name, applies in grounds.items() if applies]:
        return f"chosen under {', '.join(found)}"
    return "not the best here: it was chosen on other rows or on bins, given by start, or raised by pruning"
