"""A node table as text, rules, SQL and pictures."""
