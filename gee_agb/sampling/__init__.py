"""From plots to pixels to a table."""
