"""Older node tables, restated in today's format. They predict as they did."""

from __future__ import annotations

import json

import polars as pl

from polars_id3.model.table import FORMAT_VERSION

FORMAT_1_COLUMNS: dict[str, pl.DataType] = {
    "parent_id": pl.Int64(),
    "n_samples": pl.Float64(),
    "class_counts": pl.List(pl.Float64),
}
"""What the migration reads."""


def from_format_1(frame: pl.DataFrame) -> pl.DataFrame:
    """Format 1 believed exactly what it counted. Its counts held any class weights, and keep them."""
    model = json.loads(frame["model"][0])
    classes, weight = model["classes"], pl.col("n_samples")
    of_parent = weight.gather(pl.col("parent_id").clip(0, pl.len() - 1))
    # Format 1 did not record its number of nodes, but all of a parent's weight was in its children.
    lost = (weight.sum().over("parent_id") - of_parent).abs() > 1e-6 * of_parent + 1e-9 * weight.first()
    if frame.select(lost.any()).item():
        raise ValueError("children's n_samples don't add up to their parent's; one may be lost")
    model |= {
        "features": [feature | {"order": None} for feature in model["features"]],
        "positive": classes[1] if classes is not None and len(classes) == 2 else None,
        "class_weight": None,
        "costs": None,
        "monotone": {},
        "by": [],
        "nodes": len(frame),
    }
    notes = json.loads(frame["notes"][0]) | {"case_weight": 1.0, "version": "0.1.0", "metadata": {}}
    nothing = pl.lit(None, pl.Float64)
    return frame.with_columns(
        probabilities=pl.col("class_counts") / pl.col("class_counts").list.sum(),
        mean=pl.col("prediction") if classes is None else nothing,
        n_missing=nothing,
        smoothing=0.0,
        share=weight / of_parent if model["missing"] == "fractional" else nothing,
        format_version=FORMAT_VERSION,
        model=pl.Series([json.dumps(model)]).extend_constant(None, len(frame) - 1),
        notes=pl.Series([json.dumps(notes)]).extend_constant(None, len(frame) - 1),
    )
