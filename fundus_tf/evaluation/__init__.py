"""Metrics, intervals, plots and comparisons."""
