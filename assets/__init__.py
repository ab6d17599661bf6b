"""The sample photograph, and the bundled weights with their model cards."""

from pathlib import Path

FOLDER = Path(__file__).parent
SAMPLE = FOLDER / "sample.jpg"
