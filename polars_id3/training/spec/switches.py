"""The sizes at which a fit changes its way of working. None of them changes a tree."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Switches:
    """Tests pass in lower ones, so that small tables take the paths of large ones."""

    smallest_shard_bytes: int = 1 << 16
    fewest_entries: int = 1 << 14
    """However low the memory limit, count tables may have this many rows."""
    batch_rows: int = 1 << 17
    """The most rows that are read at a time."""
    rows_to_look_up_words: int = 1 << 15

    most_ranks: int = 2048
    """In a large table, a feature with more distinct values than this is bucketed."""
    buckets: int = 255
    lone_shard_buckets: int = 767
    """Finer buckets are ruled out more often, and cost little in one histogram. Benchmark: shapes, "weak"."""
    fine_buckets: int = 4096
    """In place of `buckets`, where every feature's best cut is wanted."""
    rows_a_node_to_rank: int = 1000
    """Ranking costs a sort for each feature. It pays once nodes get about this small."""

    rows_for_dense_tables: int = 500
    entries_a_block: int = 1 << 19
    cells_worth_a_block: int = 1 << 16
    rows_to_bundle: int = 1 << 15
    cells_for_value_lists: int = 1 << 17
    rows_to_presort: int = 8000
    values_to_presort: int = 256
    rows_a_node_to_presort: int = 256
    rows_to_subtract: int = 1 << 16
    rows_a_subtracted_key: int = 4

    entries_for_running_sums: int = 1 << 12
    """Multiway splits of a smaller count table are scored by the lazy aggregations."""
    candidates_to_thin: int = 1000
    classes_to_set_aside: int = 64
    """From so many classes, a growing tree holds only the class counts that are not 0."""
    cases_to_deal_exactly: int = 1 << 20
    """A larger class is dealt into folds by its hashes alone. This one switch changes the folds."""
    cells_at_once: int = 1 << 23
    """Folds and other copies of the rows grow together while they have fewer cells than this."""
