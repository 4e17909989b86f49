"""Five-fold accuracy on the public tables' own folds, beside the peers' recorded figures."""

import json
from statistics import mean

import polars as pl

import polars_id3 as id3
from tests.benchmarks.measuring import header, row

PEERS = {"j48": "J48", "sklearn_ccp": "scikit-learn, tuned", "ydf_cart": "YDF CART"}
OURS = ["auto", "c45"]


def run(folder, is_wanted, seed, data):
    reference = json.loads((data / "reference.json").read_text())["sets"]
    header("Table", *(f"`{name}`" for name in OURS), *PEERS.values())
    table = []
    for name in filter(is_wanted, reference):
        frame, figures = pl.read_parquet(data / "classification" / f"{name}.parquet"), []
        for algorithm in OURS:
            scores = id3.cross_validate(frame, "class", folds="fold", algorithm=algorithm, seed=seed)
            figures.append(
                (scores["accuracy"].dot(scores["n_samples"]) / len(frame), scores["n_leaves"].mean())
            )
        figures += [
            (reference[name][peer]["cv_accuracy"], reference[name][peer]["cv_mean_leaves"]) for peer in PEERS
        ]
        table.append(figures)
        row(name, *(f"{accuracy:.1%} ({leaves:,.0f})" for accuracy, leaves in figures))
    means = [map(mean, zip(*column, strict=True)) for column in zip(*table, strict=True)]
    row("**Mean**", *(f"**{accuracy:.2%}** ({leaves:,.0f})" for accuracy, leaves in means))
