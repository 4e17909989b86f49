"""The loop that grows trees."""
