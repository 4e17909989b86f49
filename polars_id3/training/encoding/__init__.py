"""From frames to shards of codes."""
