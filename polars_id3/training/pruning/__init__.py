"""The prunings that need the rows."""
