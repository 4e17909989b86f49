"""From frames to a node table: read, encode, then count, score, choose and route a level at a time."""
