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
from fundus_tf.errors import FundusError, ImageError, UnusableFile
from fundus_tf.images.masks import read_mask

# The name of a user's own data, and the split of its photographs where none is given.
OWN, UNSPLIT = "own", "unsplit"
# Among a sample's notes: what the name or folder of its one mask calls that.
MASK_NAME = "mask"
# In place of a cell that two rows give differently. It matters only if that column is used.
CONFLICT = "\0"


@dataclass(frozen=True)
class MaskFile:
    """One class's pixels in a file: those of these `images.masks.mask_values`, or all marked.

    Attributes:
        unknown: The values of pixels that may or may not belong to it. They are not scored.
    """

    path: Path
    values: tuple[str, ...] | None = None
    unknown: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    """One photograph with what is known of it.

    Attributes:
        split: `train`, `validation` or `test`; or why it is in none: `leaked` or `unreadable`.
        masks: Its one mask file, by observer, counted from 1.
        class_masks: In place of that, the mask of each class that is known.
        field_mask: The data set's own field-of-view mask, if it has them.
        fold: In a cross-validated set, the fold in which this photograph is tested, from 1.
        labels: The text of each label that is known, such as `dr` or `age`.
        source: The clinic or camera, where a table gives one.
        notes: What else its graders recorded. It may help training, and is never scored.
        relabelled: The labels for which the user said what they stand for.
        strata: The classes that a split should spread evenly.
        origin: The table and row that it comes from.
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
    class_masks: dict[str, MaskFile] = field(default_factory=dict)
    relabelled: frozenset[str] = field(default=frozenset(), compare=False)
    strata: tuple[str, ...] = field(default=(), compare=False)
    origin: str = field(default="", compare=False)

    def has_label(self, target: str, observer: int = 1) -> bool:
        if target == VESSELS:
            return observer in self.masks or (observer == 1 and bool(self.class_masks))
        return observer == 1 and target in self.labels

    @property
    def group(self) -> str:
        """The unit that splits and bootstrap samples keep together."""
        patient = patient_key(self.patient) if self.dataset == OWN else self.patient
        return f"{self.dataset}/{patient}"

    @property
    def mask_paths(self) -> list[Path]:
        return [*self.masks.values(), *(mask.path for mask in self.class_masks.values())]

    def error(self, cause: str) -> FundusError:
        return FundusError(f"{self.origin or self.image}: {cause}.")

    def read_mask(self, mask: MaskFile, shape: tuple[int, int]) -> np.ndarray:
        with naming(mask.path):
            return self.of_its_size(read_mask(mask.path, mask.values), mask.path, shape)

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
    # Labels that are left out unless they are asked for, so that they change no other run.
    optional: tuple[str, ...] = ()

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
        contents += [
            repr((name, file_digest(mask.path), mask.values))
            for name, mask in sorted(sample.class_masks.items())
        ]
        contents += map(repr, sorted(sample.labels.items()))
        contents += [sample.patient] * (sample.dataset == OWN)
        digest.update(repr((sample.dataset, sample.name, sample.split, contents)).encode())
    return digest.hexdigest()


def unused_pictures(listing: Listing, samples: Iterable[Sample]) -> list[Path]:
    used = {path for s in samples for path in (s.image, s.field_mask, *s.mask_paths)}
    return [path for path in listing.pictures if path not in used]
