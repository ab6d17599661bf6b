"""Finds and reads the masks that a user gives for each photograph."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath

import cv2
import numpy as np

from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import Table, as_number
from fundus_tf.datasets.targets import CUP, DISC, FOVEA
from fundus_tf.digests import file_digest
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.images.field import FieldOfView
from fundus_tf.images.finding import bare_stem, looks_like_picture, walk
from fundus_tf.images.masks import read_mask
from fundus_tf.inference.output_folder import TABLE
from fundus_tf.inference.result_names import ENDINGS, ResultNames
from fundus_tf.inference.resumable import short_hash
from fundus_tf.measures.eye import KINDS, MAPS, SIZE
from fundus_tf.outputs.masks import singular

# The folders that a photograph is taken to lie in, and its stem.
Place = tuple[str, ...]
_EXPECTED = "STEM_artery.png, STEM_vein.png, STEM_disc.png, STEM_cup.png or STEM_vessels.png"


@dataclass
class MaskSet:
    """One photograph's files by the names of `MAPS`, and its fovea in the photograph's pixels."""

    files: dict[str, Path] = field(default_factory=dict)
    fovea: tuple[float, float] | None = None
    problem: str = ""
    is_predicted: bool = False

    @property
    def digest(self) -> str:
        contents = [(name, file_digest(path)) for name, path in sorted(self.files.items())]
        return "own-" + short_hash(
            repr((contents, self.fovea, self.problem, self.is_predicted)), 12
        )

    def framed(self, view: FieldOfView) -> tuple[np.ndarray, np.ndarray]:
        """The maps and the fovea, as an `Eye` takes them."""
        if self.problem:
            raise ImageError(self.problem)
        maps = dict.fromkeys(MAPS, np.zeros((SIZE, SIZE), "float32"))
        maps |= {name: _framed(path, name, view) for name, path in self.files.items()}
        if DISC in self.files:  # Some sets' disc is only the rim round the cup.
            maps[DISC] = _largest_part(np.minimum(maps[DISC] + maps[CUP], 1))
        maps[CUP] = _largest_part(maps[CUP])
        fovea = view.in_frame(np.array(self.fovea or (np.nan, np.nan)))
        return np.stack(list(maps.values())), fovea.astype("float32")


def _framed(path: Path, name: str, view: FieldOfView) -> np.ndarray:
    try:
        mask = read_mask(path)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from None
    if mask.shape != view.shape:
        (height, width), (rows, columns) = view.shape, mask.shape
        raise ImageError(f"it is {width} x {height}, but {path} is {columns} x {rows}")
    if mask.mean() > (0.4 if name in KINDS else 0.7):
        raise ImageError(f"{path} marks most of the picture. A mask must be light on a dark ground")
    return view.frame_mask(mask & view.mask(), SIZE)


def _largest_part(shares: np.ndarray) -> np.ndarray:
    """A stray speck would add to a height."""
    count, parts, sizes, _ = cv2.connectedComponentsWithStats((shares > 0.05).astype("uint8"))
    return shares * (parts == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()) if count > 2 else shares


class OwnMasks:
    """A folder of masks that are named after their photographs, or one that `predict` wrote."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise FundusError(f"--masks {folder} is no folder.")
        self.folder, self._results = folder, ResultNames(folder)
        self._predictions = self._results.files()
        self._files = set(self._predictions)
        self._sets: dict[Place, MaskSet] = defaultdict(MaskSet)
        for path in walk(folder):
            stem, _, name = folded(bare_stem(path)).rpartition("_")
            if stem and singular(name) in MAPS and looks_like_picture(path):
                self._add(path, stem, singular(name))
        if not self._sets:
            raise FundusError(f"{folder} holds no masks. They are named {_EXPECTED}.")
        predicted = dict(self._predicted()) if (folder / TABLE).is_file() else {}
        renamed = set(map(id, predicted.values()))
        self._placed = {k: x for k, x in self._sets.items() if id(x) not in renamed} | predicted
        self._by_ending = defaultdict(list)
        for place, own in self._placed.items():
            for start in range(len(place)):
                self._by_ending[place[start:]].append(own)

    def _add(self, path: Path, stem: str, name: str) -> None:
        # A folder for each kind of mask says nothing about the photograph.
        above = (folded(x) for x in path.relative_to(self.folder).parent.parts)
        own = self._sets[*(x for x in above if singular(x) not in MAPS), stem]
        if file_digest(earlier := own.files.setdefault(name, path)) != file_digest(path):
            own.problem = f"its {name} mask may be {earlier} or {path}"
        own.is_predicted |= path.resolve() in self._predictions
        self._files.add(path.resolve())

    def _predicted(self) -> Iterator[tuple[Place, MaskSet]]:
        """`predict` numbers the files of photographs that share a name. Its table tells whose."""
        for row in Table(self.folder / TABLE).rows("image", "overlay"):
            stem = folded(Path(row["overlay"]).name.removesuffix(ENDINGS["overlay"]))
            if own := self._sets.get((stem,)):
                x, y = (as_number(row[f"{FOVEA}_{axis}"]) for axis in "xy")
                own.fovea = None if x is None or y is None else (x, y)
                yield _place_of(PureWindowsPath(row["image"])), own

    def holds(self, path: Path) -> bool:
        """Masks may lie among the photographs."""
        return path.resolve() in self._files

    def of(self, images: Sequence[Path]) -> dict[Path, MaskSet]:
        """Where names repeat, the nearest folders decide."""
        found = {image: self._best(image) for image in images}
        closest: dict[int, int] = defaultdict(int)
        for fit, own in found.values():
            closest[id(own)] = max(closest[id(own)], fit)
        claims = Counter((fit, id(own)) for fit, own in found.values())
        shared = MaskSet(
            problem="another photograph has its name. Sort the masks into like folders"
        )
        return {
            image: own if fit == closest[id(own)] and claims[fit, id(own)] == 1 else shared
            for image, (fit, own) in found.items()
        }

    def _best(self, image: Path) -> tuple[int, MaskSet]:
        """With how many parts of the photograph's path it agrees."""
        place = _place_of(Path(os.path.abspath(image)))
        if (stem := self._results.stem_of(image)) and (own := self._sets.get((folded(stem),))):
            return len(place), own
        for ending in (place[start:] for start in range(len(place))):
            if fitting := self._by_ending.get(ending):
                if own := fitting[0] if len(fitting) == 1 else self._placed.get(ending):
                    return len(ending), own
                return 0, MaskSet(problem=f"{self.folder} has masks of its name in several folders")
        example = f"{bare_stem(image)}_artery.png"
        return 0, MaskSet(problem=f"{self.folder} has no mask for it, such as {example}")


def _place_of(image: PurePath) -> Place:
    return (*map(folded, image.parent.parts), folded(bare_stem(Path(image.name))))
