"""Names each photograph's result files, so that they replace only its own earlier results."""

import hashlib
import itertools
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fundus_tf.errors import FundusError
from fundus_tf.files import write_json
from fundus_tf.images.finding import bare_stem

# Not `_mask`, which is what DRIVE and HRF call their field-of-view masks.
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
        self.ledger = folder / ".names.json"
        try:
            self.stems = json.loads(self.ledger.read_bytes()) if self.ledger.exists() else {}
        except ValueError:
            raise FundusError(f"{self.ledger} is damaged. Choose another --out.") from None
        if any(Path(stem).name != stem for stem in self.stems.values()):
            raise FundusError(f"{self.ledger} names files elsewhere. Choose another --out.")

    def files(self) -> set[Path]:
        return {
            self.folder / (stem + end) for stem in self.stems.values() for end in ENDINGS.values()
        }

    def assign(self, images: Sequence[Path]) -> list[str]:
        """A stem for each image, recorded before any of its files is written."""
        # Letter case is ignored, as it is by the usual macOS and Windows file systems.
        names = {path.name.casefold() for path in (*self.folder.iterdir(), *self.files())}
        taken = {n.removesuffix(end) for n in names for end in ENDINGS.values() if n.endswith(end)}
        tried: Counter[str] = Counter()
        # Hashed, so that a shared folder does not give away where the photographs are kept.
        keys = [
            hashlib.sha256(os.fsencode(os.path.realpath(image))).hexdigest() for image in images
        ]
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
