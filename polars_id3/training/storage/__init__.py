"""Where shards live: in memory, on disk or on Dask workers."""
