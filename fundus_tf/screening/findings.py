"""What screening says of one photograph: a row of `screening.csv`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from fundus_tf.inference.resumable import TableRow

TABLE = "screening.csv"
# From the least to the most urgent. A photograph that could not be read is `not_assessed`.
PRIORITIES = ("none_found", "mild", "not_assessed", "refer", "urgent")
# Each column's name in `measures.csv`.
MEASURES = {
    "vessel_density": "vessel_density",
    "fractal_dimension": "vessel_fractal_dimension",
    "mean_calibre": "vessel_calibre",
    "tortuosity": "vessel_tortuosity",
    "branch_points": "vessel_branch_points",
    **{name: name for name in ("crae", "crve", "avr", "disc_diameter", "cup_to_disc")},
}


@dataclass(frozen=True)
class Findings(TableRow):
    """Only an `ok` photograph has a grade, a disease and measures. See docs/screening.md."""

    p_good: float | None = None
    dr_grade: int | None = None
    p_referable: float | None = None
    disease: str | None = None
    p_any_disease: float | None = None
    priority: str = "not_assessed"
    vessel_density: float | None = None
    fractal_dimension: float | None = None
    mean_calibre: float | None = None
    tortuosity: float | None = None
    branch_points: int | None = None
    crae: float | None = None
    crve: float | None = None
    avr: float | None = None
    disc_diameter: float | None = None
    cup_to_disc: float | None = None

    LATER_COLUMNS = ("crae", "crve", "avr", "disc_diameter", "cup_to_disc")

    @property
    def urgency(self) -> tuple[int, int, float]:
        """Sorts from the least to the most urgent."""
        return PRIORITIES.index(self.priority), self.dr_grade or 0, self.p_referable or 0.0

    def cells(self) -> dict[str, Any]:
        return {k: f"{x:.6f}" if isinstance(x, float) else x for k, x in super().cells().items()}

    @classmethod
    def from_cells(cls, cells: Mapping[str, str]) -> Self:
        if cells["priority"] not in PRIORITIES:
            raise ValueError(cells)
        return super().from_cells(cells)
