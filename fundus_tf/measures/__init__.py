"""Numbers that are taken from masks."""
