"""The figures in the rules of C4.5 release 8. Sizes are in cases, and gains in bits."""

MIN_LEAF = 2
SIDE_SHARE, MOST_SIDE = 0.1, 25
"""Each side of a cut needs this share of a class's even part of the node, up to this size."""
BELOW_AVERAGE = 1e-3
"""How far under the features' average gain the winner's may be."""
MANY_VALUES = 0.3
"""A nominal feature with this many values for each case stays out of that average."""
SLACK = 1e-6

CONFIDENCE = 0.25
COLLAPSE_SLACK = 1e-3
PREFER_SMALLER = 0.1 + SLACK
"""The estimated errors that pruning gives up for a smaller tree."""
