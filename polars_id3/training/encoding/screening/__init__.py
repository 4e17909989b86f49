"""Columns that would mislead a tree: identifiers are left out, and mistyped text is refused."""
