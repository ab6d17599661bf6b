"""What a data set is, whatever its task and its layout on disk."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.people import patient_key
from fundus_tf.datasets.targets import VESSELS
from fundus_tf.digests import file_digest
from fundus_tf.errors import ImageError, UnusableFile
from fundus_tf.images.masks import read_mask

# The name of a user's own data, and the split of its photographs where none is given.
OWN, UNSPLIT = "own", "unsplit"
# The note that holds a label as it was, where the user said what it stands for.
RELABELLED = "relabelled"


@dataclass(frozen=True)
class Sample:
    """One photograph with what is known of it.

    Attributes:
        split: `train`, `validation` or `test`; or why it is in none: `leaked` or `unreadable`.
        masks: Vessel labels by observer, counted from 1.
        field_mask: The data set's own field-of-view mask, if it has them.
        fold: In a cross-validated set, the fold in which this photograph is tested, from 1.
        labels: Its class for each target, such as `dr` or `quality`.
        source: The clinic or camera, where a table gives one.
        notes: What else its graders recorded. It may help training, and is never scored.
    """

    dataset: str
    name: str
    image: Path
    patient: str
    split: str
    masks: dict[int, Path] = field(default_factory=dict)
    field_mask: Path | None = None
    fold: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    source: str = ""
    notes: dict[str, str] = field(default_factory=dict, compare=False)

    def has_label(self, target: str, observer: int = 1) -> bool:
        if target == VESSELS:
            return observer in self.masks
        return observer == 1 and target in self.labels

    @property
    def group(self) -> str:
        """The unit that splits and bootstrap samples keep together."""
        patient = patient_key(self.patient) if self.dataset == OWN else self.patient
        return f"{self.dataset}/{patient}"

    def read_mask(self, path: Path, shape: tuple[int, int]) -> np.ndarray:
        with naming(path):
            return self.of_its_size(read_mask(path), path, shape)

    def of_its_size(self, mask: np.ndarray, path: Path, shape: tuple[int, int]) -> np.ndarray:
        if mask.shape != shape:
            raise UnusableFile(
                f"{path} is {mask.shape[1]} x {mask.shape[0]}, but its photograph {self.image} "
                f"is {shape[1]} x {shape[0]}."
            )
        return mask


@dataclass(frozen=True)
class Layout:
    """A published data set: how to recognise its files, where to get it, and whom to credit."""

    name: str
    read: Callable[[Listing], Iterable[Sample]]
    source: str
    tree: str
    credit: str
    terms: str

    def instructions(self) -> str:
        return f"Get {self.name} from {self.source} and unpack it so that it holds:\n{self.tree}"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the file's name to an error about its content."""
    try:
        yield
    except ImageError as error:
        raise UnusableFile(f"{path}: {error}") from None


def fingerprint(samples: Iterable[Sample]) -> str:
    """Changes with any photograph, first label or split, but not with where the files lie."""
    digest = hashlib.sha256()
    for sample in samples:
        files = (sample.image, sample.masks.get(1), sample.field_mask)
        contents = [file_digest(path) for path in files if path]
        contents += map(repr, sorted(sample.labels.items()))
        contents += [sample.patient] * (sample.dataset == OWN)
        digest.update(repr((sample.dataset, sample.name, sample.split, contents)).encode())
    return digest.hexdigest()


def unused_pictures(listing: Listing, samples: Iterable[Sample]) -> list[Path]:
    used = {path for s in samples for path in (s.image, s.field_mask, *s.masks.values())}
    return [path for path in listing.pictures if path not in used]
