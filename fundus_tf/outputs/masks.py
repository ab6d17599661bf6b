"""Masks, such as that of the vessels. Each is decided on its own, so they may overlap."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.catalogue import instructions
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.sample import OWN, MaskFile, Sample
from fundus_tf.datasets.targets import VESSELS, LabelOptions
from fundus_tf.errors import FundusError, UnusableFile
from fundus_tf.images.field import FieldOfView, Frame
from fundus_tf.images.masks import mask_values
from fundus_tf.outputs import base, mask_scores
from fundus_tf.outputs.base import Column, Fitting, Place, Samples, Tensor, plain_name
from fundus_tf.outputs.mask_answers import (
    FramedMasks,
    ServedMasks,
    column_of,
    mask_files,
    unframed_probability,
)
from fundus_tf.outputs.mask_labels import (
    ANY_VALUE,
    BACKGROUND,
    VESSEL,
    Truth,
    classes_by_value,
    write_errors,
)
from fundus_tf.outputs.mask_scores import MaskScores


def singular(name: str) -> str:
    return re.sub("ies$", "y", folded(name)).removesuffix("s")


@dataclass(frozen=True)
class Masks(base.Output):
    """Its first class is the background, which has no mask.

    Attributes:
        thresholds: A pixel whose probability is above its mask's threshold belongs to that mask.
        values: For each mask, its grey levels or colours in a file that holds all. A mask with
            none is not known in such a file.
        ignored: The values that are background, besides 0.
    """

    name: str = VESSELS
    classes: tuple[str, ...] = (BACKGROUND, VESSEL)
    thresholds: tuple[float, ...] = (0.5,)
    values: tuple[tuple[str, ...], ...] = ()
    ignored: tuple[str, ...] = ()

    kind = "masks"
    scores_type = MaskScores
    monitor = "pr_auc"
    is_dense = True

    @property
    def names(self) -> tuple[str, ...]:
        return self.classes[1:]

    @property
    def units(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        values = [f" = {' or '.join(each)}" for each in self.values] or [""] * self.units
        return f"{self.name} ({', '.join(map(str.__add__, self.names, values))})"

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"threshold": self.thresholds[0]} if self.units == 1 else {})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return super().from_dict({"thresholds": [stored.get("threshold")], **stored})

    @classmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        if columns:
            raise FundusError(f"To name masks in {columns[0].name}, call it mask or mask_CLASS.")
        names = {folded(name): name for sample in samples for name in sample.class_masks}
        values = classes_by_value(samples, options.relabel)
        ignored = values.pop(BACKGROUND, ())
        if values and any(sample.dataset != OWN for sample in samples if sample.masks):
            names = {}  # A vessel set may have arteries and veins too.
        if names and values:
            raise FundusError("Give all photographs one mask file, or all a file for each class.")
        if not (masks := tuple(values or sorted(names.values()))):
            return []
        by_value = () if list(values.values()) == [ANY_VALUE] else tuple(values.values())
        return [cls("masks", (BACKGROUND, *masks), (0.5,) * len(masks), by_value, ignored)]

    @property
    def target(self) -> str:
        return VESSELS

    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        samples = self._with_one_form(samples)
        takes_any = self.units == 1 and not (self.values or options.relabel)
        has_one_file = any(sample.masks for sample in samples)
        output = self._reading(samples, options.relabel) if has_one_file and not takes_any else self
        for sample in samples:
            if sample.class_masks and not any(output._files(sample)):
                raise sample.error(
                    f"its masks are {', '.join(sample.class_masks)}, and the model's "
                    f"{', '.join(self.names)}. The recipe `segmenter` learns any masks"
                )
        return output, list(samples)

    def _with_one_form(self, samples: Samples) -> list[Sample]:
        """Of a published set with vessels and their kinds, the labels that these masks are."""
        with_vessels = {sample.dataset for sample in samples if sample.masks} - {OWN}
        offered = {name for s in samples if s.dataset in with_vessels for name in s.class_masks}
        if with_vessels and not offered and self.units > 1:
            raise FundusError(
                f"{' and '.join(sorted(with_vessels))}: there are labels for vessels, but none for "
                f"{', '.join(self.names)}.\n{instructions(sorted(with_vessels))}"
            )
        unused: Any = {"masks" if offered & set(map(singular, self.names)) else "class_masks": {}}
        return [replace(s, **unused) if s.dataset in with_vessels else s for s in samples]

    def _reading(self, samples: Samples, relabel: Mapping[str, str]) -> Self:
        """With the values that its masks have in these files: as relabelled, or as in training."""
        trained = dict.fromkeys(self.ignored, BACKGROUND)
        for value in {value for each in self.values for value in each}:
            owners = (
                name for name, own in zip(self.names, self.values, strict=True) if value in own
            )
            trained[value] = "+".join(owners)
        found = classes_by_value(samples, relabel or trained)
        ignored = found.pop(BACKGROUND, ())
        if self.units == len(found) == 1 and (relabel or ANY_VALUE in found.values()):
            return replace(self, values=tuple(found.values()), ignored=ignored)
        values = {singular(name): own for name, own in found.items()}
        if not values.keys() <= set(map(singular, self.names)):
            raise FundusError(
                f"The masks hold {', '.join(found)}. Say which values are {', '.join(self.names)} "
                f"and {BACKGROUND}, as in --relabel 1={self.names[0]}."
            )
        own = tuple(values.get(singular(name), ()) for name in self.names)
        return replace(self, values=own, ignored=ignored)

    def _files(self, sample: Sample, observer: int = 1) -> list[MaskFile | None]:
        if path := sample.masks.get(observer):
            return [
                MaskFile(path, None if values == ANY_VALUE else values) if values else None
                for values in self.values or [ANY_VALUE]
            ]
        files = {singular(name): file for name, file in sample.class_masks.items()}
        return [files.get(singular(name)) for name in self.names]

    def truths(self, sample: Sample, field: FieldOfView, observer: int = 1) -> list[Truth | None]:
        """The data set's own field-of-view mask counts where it has one, and `field` otherwise."""
        own = sample.field_mask
        inside = sample.read_mask(MaskFile(own), field.shape) if own else field.mask()

        def truth(file: MaskFile) -> Truth:
            mask = sample.read_mask(file, field.shape) & inside
            if self.names == (VESSEL,) and mask.sum() > inside.sum() / 2:
                raise UnusableFile(
                    f"{file.path} marks over half of the field of view. Vessels must be light on "
                    "a dark ground."
                )
            if file.unknown:
                unknown = sample.read_mask(MaskFile(file.path, file.unknown), field.shape)
                return Truth(mask, inside & ~unknown, inside & unknown)
            return Truth(mask, inside)

        return [truth(file) if file else None for file in self._files(sample, observer)]

    def counted(self, sample: Sample) -> list[str]:
        return [name for name, file in zip(self.names, self._files(sample), strict=True) if file]

    def check_label(self, sample: Sample, field: FieldOfView) -> None:
        if any(truth and truth.mask.any() for truth in self.truths(sample, field)):
            return
        # nnU-Net's description may not fit its files.
        for file in (file for file in sample.class_masks.values() if file.values):
            named = {"0", *(x for each in sample.class_masks.values() for x in each.values or ())}
            if others := set(mask_values(file.path, by_index=True)) - named:
                raise UnusableFile(
                    f"{file.path} holds {min(others)}, which is none of its classes."
                )

    def encode(self, sample: Sample, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The share of each frame pixel that each mask covers."""
        size, truths = len(frame.pixels), self.truths(sample, frame.field)
        unknown = np.zeros((size, size), "float32")
        maps = [frame.field.frame_mask(each.mask, size) if each else unknown for each in truths]
        return np.dstack(maps), np.array(list(map(bool, truths)))

    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        from fundus_tf import layers

        return layers.BinaryLoss(dice=fitting.dice)([logits, target, known])

    def raw(self, logits: Tensor, frames: Tensor) -> Tensor:
        import keras

        from fundus_tf import layers

        return layers.InsideField()([keras.ops.sigmoid(logits), frames])

    def summary(self, raw: np.ndarray, sample: Sample, frame: Frame) -> np.ndarray:
        truths = self.truths(sample, frame.field)
        pairs = zip(np.moveaxis(raw, -1, 0), truths, strict=True)
        maps = (unframed_probability(x, frame.field) if truth else x for x, truth in pairs)
        return np.array([*map(mask_scores.histogram, maps, truths)])

    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]:
        seen = [each for each in summaries.sum(axis=0) if each[1].any()]
        if not seen:
            raise FundusError("The masks of all validation photographs are empty.")
        areas = {name: float(x.mean()) for name, x in mask_scores.areas(np.array(seen)).items()}
        return {"f1": float(np.mean([mask_scores.best_threshold(x)[1] for x in seen])), **areas}

    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        thresholds = tuple(
            fitting.threshold or (mask_scores.best_threshold(each)[0] if each[1].any() else 0.5)
            for each in summaries.sum(axis=0)
        )
        return replace(self, thresholds=thresholds), lambda raw: raw

    def answer(self, values: np.ndarray, field: FieldOfView) -> FramedMasks:
        return FramedMasks(self.names, self.thresholds, values, field)

    def columns(self, with_probability: bool) -> list[str]:
        sorts = ("mask", "probability") if with_probability else ("mask",)
        return [column_of(sort, name, self.names) for sort in sorts for name in self.names]

    def endings(self) -> dict[str, str]:
        endings = {}
        for name in self.names:
            # Not `_mask`, which is what DRIVE and HRF call their field-of-view masks.
            word = {VESSEL: VESSELS, "probability": "probability_mask"}.get(name, plain_name(name))
            own = f"_{word}" if self.units > 1 else ""
            endings[column_of("mask", name, self.names)] = f"_{word}.png"
            endings[column_of("probability", name, self.names)] = f"{own}_probability.png"
        return endings

    def score(
        self, answer: Any, sample: Sample, field: FieldOfView, observer: int, errors: Path | None
    ) -> MaskScores:
        truths, masks = self.truths(sample, field, observer), list(answer.masks.values())
        if errors:
            write_errors(errors, sample.image, masks, truths)
        maps = map(answer.probability_of, self.names)
        return MaskScores.of(
            sample,
            counts=[*map(mask_scores.counts, masks, truths)],
            histograms=[*map(mask_scores.histogram, maps, truths)],
            masks=np.array(self.names),
            heights=[*map(mask_scores.heights, masks, truths)],
        )

    def protocol(self) -> dict[str, Any]:
        if self.units == 1:
            return {"threshold": self.thresholds[0]}
        return {"thresholds": dict(zip(self.names, self.thresholds, strict=True))}

    def _tensor(self, sort: str, name: str) -> str:
        return f"{column_of(sort, plain_name(name), self.names)}_png_bytes"

    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        row: dict[str, Tensor] = {}
        for index, (name, threshold) in enumerate(zip(self.names, self.thresholds, strict=True)):
            files = mask_files(values[..., index], threshold, place, with_probability)
            row |= {self._tensor(sort, name): file for sort, file in files.items()}
        return row

    def blank(self, with_probability: bool) -> dict[str, Any]:
        sorts = ("mask", "probability") if with_probability else ("mask",)
        return {self._tensor(sort, name): "" for sort in sorts for name in self.names}

    def from_served(self, row: Mapping[str, Any]) -> ServedMasks:
        masks, maps = (
            {name: row.get(self._tensor(sort, name), b"") for name in self.names}
            for sort in ("mask", "probability")
        )
        return ServedMasks(self.names, self.thresholds, masks, maps)
