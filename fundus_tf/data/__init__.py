"""Photographs, framing, data sets, splits and the input pipeline."""
