"""What screening says of one photograph: a row of `screening.csv`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self, get_args, get_type_hints

# From the least to the most urgent. A photograph that could not be read is `not_assessed`.
PRIORITIES = ("none_found", "mild", "not_assessed", "refer", "urgent")
STATUSES = ("ok", "ungradable", "unsupported", "not_fundus", "error")
MEASURES = ("vessel_density", "fractal_dimension", "mean_calibre", "tortuosity", "branch_points")


@dataclass(frozen=True)
class Findings:
    """Only an `ok` photograph has a grade, a disease and measures. docs/screening.md defines each.

    Attributes:
        image: The file, or empty for an array.
        fingerprint: By which a finished row is known again.
    """

    image: str
    status: str
    detail: str = ""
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
    fingerprint: str = ""

    @property
    def urgency(self) -> tuple[int, int, float]:
        """Sorts from the least to the most urgent."""
        return PRIORITIES.index(self.priority), self.dr_grade or 0, self.p_referable or 0.0

    def cells(self) -> dict[str, Any]:
        return {name: _cell(value) for name, value in asdict(self).items()}

    @classmethod
    def from_cells(cls, cells: Mapping[str, str]) -> Self:
        """Raises `ValueError` if they are not what `cells` gave."""
        if cells["status"] not in STATUSES or cells["priority"] not in PRIORITIES:
            raise ValueError(cells)
        values: dict[str, Any] = {
            name: _OPTIONAL[name](text) if name in _OPTIONAL else text
            for name, text in cells.items()
            if text or name not in _OPTIONAL
        }
        return cls(**values)


COLUMNS = [field.name for field in fields(Findings)]
_OPTIONAL = {
    name: get_args(kind)[0]
    for name, kind in get_type_hints(Findings).items()
    if type(None) in get_args(kind)
}


def _cell(value: object) -> object:
    return f"{value:.6f}" if isinstance(value, float) else value
