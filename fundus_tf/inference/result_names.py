"""Names each photograph's result files, so that they replace only its own earlier results."""

import hashlib
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fundus_tf.errors import FundusError
from fundus_tf.files import NEVER, require_replaceable, write_json
from fundus_tf.images.finding import bare_stem

# What any folder may hold. Format 1 had no others, and kept no list.
ENDINGS = {
    "mask": "_vessels.png",
    "overlay": "_overlay.jpg",
    "probability": "_probability.png",
    "heatmap": "_heatmap.jpg",
    "saliency": "_saliency.jpg",
    "features": "_features.jpg",
}
_MAX_STEM_BYTES = 200


class ResultNames:
    """Which photograph owns which stem in a folder, kept there in a hidden file across calls."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.ledger, self._forms = folder / ".names.json", folder / ".columns.json"
        self.stems, forms = _read(self.ledger), _read(self._forms)
        self.columns = set(forms.get("columns", ()))
        self.endings = {*ENDINGS.values(), *forms.get("endings", ())}
        if any(Path(part).name != part for part in (*self.stems.values(), *self.endings)):
            raise FundusError(f"{self.ledger} names files elsewhere. Choose another --out.")

    def files(self) -> set[Path]:
        return {self.folder / (stem + end) for stem in self.stems.values() for end in self.endings}

    def adopt(self, columns: Iterable[str], endings: Iterable[str]) -> None:
        """Records that the table has these columns, and that pictures' names end so."""
        for ending in set(endings) - self.endings:
            for stem in self.stems.values():
                require_replaceable(self.folder / (stem + ending), NEVER)
            self.endings.add(ending)
        self.columns.update(columns)
        write_json(self._forms, {"columns": sorted(self.columns), "endings": sorted(self.endings)})

    def stem_of(self, image: Path) -> str | None:
        return self.stems.get(_key(image))

    def assign(self, images: Sequence[Path]) -> list[str]:
        """A stem for each image, recorded before any of its files is written."""
        # Letter case is ignored, as it is by the usual macOS and Windows file systems.
        names = {path.name.casefold() for path in (*self.folder.iterdir(), *self.files())}
        endings = {ending.casefold() for ending in self.endings}
        taken = {n.removesuffix(end) for n in names for end in endings if n.endswith(end)}
        tried: Counter[str] = Counter()
        keys = list(map(_key, images))
        for image, key in zip(images, keys, strict=True):
            if key in self.stems:
                continue
            base = os.fsencode(bare_stem(image))[:_MAX_STEM_BYTES].decode(errors="ignore")
            for number in itertools.count(tried[base] + 1):
                stem = base if number == 1 else f"{base}-{number}"
                if stem.casefold() not in taken:
                    break
            tried[base], self.stems[key] = number, stem
            taken.add(stem.casefold())
        write_json(self.ledger, self.stems)
        return [self.stems[key] for key in keys]


def _key(image: Path) -> str:
    """Hashed, so that a shared folder does not give away where the photographs are kept."""
    return hashlib.sha256(os.fsencode(os.path.realpath(image))).hexdigest()


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise FundusError(f"{path} is damaged. Choose another --out.") from None
