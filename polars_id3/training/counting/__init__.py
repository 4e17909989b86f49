"""From rows to count tables."""
