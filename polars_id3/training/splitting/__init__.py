"""From count tables to the best splits."""
