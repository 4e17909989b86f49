"""Impurity formulas, and the information measures built from them."""
