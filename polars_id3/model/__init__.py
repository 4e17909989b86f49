"""The node table, and everything that reads it to predict, evaluate and prune."""
