"""Data sets: their samples, splits, audit and cache, and the input pipeline."""
