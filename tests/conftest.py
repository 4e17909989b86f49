import polars_id3  # noqa: F401  (registers .id3)
