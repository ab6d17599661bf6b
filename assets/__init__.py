"""The sample photograph, and the bundled weights with their model cards."""
