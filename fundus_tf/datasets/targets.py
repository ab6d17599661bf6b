"""The labels that published sets have, and what a user says of their own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import cell_text

# As a label, it stands for a photograph's masks, of whatever they are.
VESSELS = "vessels"
ARTERY, VEIN, DISC, CUP, FOVEA = "artery", "vein", "disc", "cup", "fovea"
# A list such as `dr;glaucoma`, or `none`. A `?` after one says that it is not known.
FINDINGS = "findings"
# The label that the name of a photograph's folder gives.
FOLDER_LABEL = "class"
CLASSES = {
    "dr": ("0", "1", "2", "3", "4"),
    "referral": ("not_referable", "referable"),
    "any_dr": ("normal", "dr"),
    "quality": ("good", "poor"),
    "disease": ("normal", "dr", "glaucoma", "cataract", "amd"),
    "cataract_set": ("normal", "cataract", "glaucoma", "retina_disease"),
}
REFERABLE_GRADE = 2
# The questions of yes or no that follow from a grade.
LOWEST_POSITIVE_GRADE = {"referral": REFERABLE_GRADE, "any_dr": 1}
# No data set labels this. The screening recipe learns it from drawn pictures.
IS_FUNDUS, FUNDUS_CLASSES = "fundus", ("fundus", "other")


def binary_labels(grade: int) -> dict[str, str]:
    return {name: CLASSES[name][grade >= low] for name, low in LOWEST_POSITIVE_GRADE.items()}


@dataclass(frozen=True)
class LabelOptions:
    """`--relabel` and `--label`.

    Attributes:
        relabel: What own labels stand for, by their folded text.
        columns: The columns to use, each with its kind of output, or with nothing.
    """

    relabel: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, relabel: Mapping[Any, Any] | None, labels: str | Iterable[str] = ()) -> Self:
        meanings = {folded(cell_text(k)): cell_text(v) for k, v in (relabel or {}).items()}
        parts = (x.partition(":") for x in ([labels] if isinstance(labels, str) else labels))
        return cls(meanings, {name.strip(): kind.strip().lower() for name, _, kind in parts})

    def as_typed(self) -> list[str]:
        labels = [f"{name}:{kind}" if kind else name for name, kind in self.columns.items()]
        words = [word for label in labels for word in ("--label", label)]
        return words + [w for pair in self.relabel.items() for w in ("--relabel", "=".join(pair))]


AS_THEY_ARE = LabelOptions()
