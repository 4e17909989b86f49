"""Every feature's gain: at the top of a table, or at each split of a tree."""
