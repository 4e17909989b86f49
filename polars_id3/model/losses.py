"""What each node and each split is worth on rows that the tree was not grown on."""

from __future__ import annotations

import polars as pl

from polars_id3.model.costs import cost_of, decide
from polars_id3.model.examples import labelled
from polars_id3.model.prediction import Predictor
from polars_id3.model.pruning import by_reduced_error
from polars_id3.model.recounting import count_endings, count_visits
from polars_id3.model.shape import sum_by, sum_children
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame
from polars_id3.vectors import named, recast

SMALLEST_PROBABILITY = 1e-15


def pruned_on(table: NodeTable, validation: Frame, weight: str | None) -> NodeTable:
    """Reduced-error pruning. The fit's class weights and costs count for the validation rows too.

    Within a fit, the nodes say for themselves whether their split `is_fixed`.
    """
    predictor = Predictor(table)
    visits = count_visits(table, count_endings(predictor, labelled(predictor, validation, weight)))
    losses = node_losses(table, with_class_weights(table, visits), table.estimates)
    return table.with_nodes(
        by_reduced_error(table.nodes if "is_fixed" in table.nodes else table.prunable, losses)
    )


def with_class_weights(table: NodeTable, visits: pl.DataFrame) -> pl.DataFrame:
    if table.class_factors is None:
        return visits
    factor = _at(table.class_factors, visits["node"], visits["label"]).fill_null(1.0)
    return visits.with_columns(pl.col("weight") * factor)


def node_losses(
    table: NodeTable, visits: pl.DataFrame, estimates: pl.Series, *, is_log_loss: bool = False
) -> pl.DataFrame:
    """Each node's loss `as_leaf`, and the `saving` of its split if its children are leaves.

    Loss is the cost of wrong classes, the log loss, or the squared error.
    """
    header, nodes, node = table.header, table.nodes, visits["node"]
    is_cost = not (header.is_regression or is_log_loss)
    decision = decide(header.costs, estimates) if is_cost else node

    def loss_under(believer: pl.Series) -> pl.Series:
        if header.is_regression:
            each = (estimates.arr.first()[believer] - visits["mean"]) ** 2
        elif is_cost:
            each = cost_of(header.costs, visits["label"], decision[believer])
        else:
            probability = _at(estimates, believer, visits["label"]).fill_null(0.0)
            each = -probability.clip(lower_bound=SMALLEST_PROBABILITY).log()
        return sum_by(node, each * visits["weight"], len(nodes))

    own, parent = loss_under(node), nodes["parent_id"].fill_null(nodes["node_id"])
    saving = sum_children(nodes, loss_under(parent[node]) - own)
    scatter = sum_by(node, visits["squares"], len(nodes)) if header.is_regression else 0.0
    return named(as_leaf=own + scatter, saving=saving)


def _at(by_class: pl.Series, node: pl.Series, label: pl.Series) -> pl.Series:
    flat = by_class.reshape((-1,))
    return flat[recast(node, pl.UInt32) * (len(flat) // len(by_class)) + label]
