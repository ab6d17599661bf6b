"""One script for each paper. Each lists its recipes in `RECIPES`."""
