"""From splits to rows in their children."""
