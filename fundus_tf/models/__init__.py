"""One functional builder for each network."""
