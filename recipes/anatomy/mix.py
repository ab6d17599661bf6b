"""Trains both networks side by side, on sets that each label only some of the outputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch
from fundus_tf.datasets.published.disc_sets import DISC_CROPS
from fundus_tf.errors import FundusError
from fundus_tf.inference.weights import load
from fundus_tf.models import anatomy
from fundus_tf.models.backbones import backbone
from fundus_tf.outputs.base import Samples
from fundus_tf.progress import progress_bar
from fundus_tf.recipes.anatomy import views
from fundus_tf.recipes.anatomy.labels import Labels, graders_labels
from fundus_tf.recipes.anatomy.teaching import teachers_labels
from fundus_tf.threads import map_ahead
from fundus_tf.training.task import Task


class Lesson(NamedTuple):
    """One kind of example. `suits` says how much each photograph lends itself to it."""

    draw: Callable[[Labels, np.ndarray, int, np.random.Generator], views.Example]
    size: int
    per_step: int
    suits: Callable[[Labels], float]


def _suits_vessel_patch(labels: Labels) -> float:
    return (labels.vessels is not None) / (3 if labels.is_taught else 1)


def _suits_whole_field(labels: Labels) -> float:
    if labels.sample.dataset == DISC_CROPS:
        return 0.25
    return 3.0 if labels.fovea is not None else float(labels.disc is not None)


def _suits_close_up(labels: Labels) -> float:
    return (2.0 if labels.has_cup else 1.0) * (labels.disc_diameter > 0)


def _chances(known: Sequence[Labels], suits: Callable[[Labels], float]) -> np.ndarray:
    """Each set's share is its photographs' mean weight, however many it has."""
    weights = [suits(labels) for labels in known]
    kinds = [
        (x.sample.dataset, x.is_taught, weight) for x, weight in zip(known, weights, strict=True)
    ]
    sizes = Counter(kinds)
    chances = np.array([weight / sizes[kind] for kind, weight in zip(kinds, weights, strict=True)])
    if not chances.any():
        raise FundusError(
            "This recipe needs training photographs with arteries and veins, and some with a disc."
        )
    return chances / chances.sum()


class AnatomyMix(Task):
    images_at_once = 1

    def __init__(self, s: Any) -> None:
        self.settings = s
        self.is_taught = bool(s.init and s.taught_per_set)
        patches = s.batch_size + (s.batch_size // 2 if self.is_taught else 0)
        self.lessons = {
            "vessels": Lesson(views.vessel_patch, s.patch_size, patches, _suits_vessel_patch),
            "field": Lesson(views.whole_field, s.look_size, s.looks, _suits_whole_field),
            "disc": Lesson(views.disc_close_up, s.disc_size, s.looks, _suits_close_up),
        }
        encoder = partial(
            backbone, s.backbone, batch_statistics=s.batch_statistics, returned=slice(-1)
        )
        # Local contrast is unlike what it was pretrained on, so none of this one is frozen.
        self.network = anatomy.vessel_network(encoder(), s.widths)
        self.landmarks = anatomy.landmark_network(encoder(s.frozen_stages), s.landmark_width)
        self.training_model = self._lessons_model()

    def _lessons_model(self) -> keras.Model:
        inputs: dict[str, Any] = {}
        losses = []
        for name, (_, size, _, _) in self.lessons.items():
            image = keras.Input((size, size, 3), dtype="uint8", name=f"image_{name}")
            pixels = keras.ops.cast(image, "float32")
            if name == "vessels":
                logits = anatomy.vessel_logits(self.network, pixels, self.settings.frame_size)
                shapes: list[tuple[int, ...]] = [(size, size, 3)] * 2
            else:
                logits = anatomy.landmark_logits(self.landmarks, pixels)
                shapes = [(size // 2, size // 2, 4), (4,)]
            target = keras.Input(shapes[0], name=f"target_{name}")
            known = keras.Input(shapes[1], name=f"known_{name}")
            inputs |= {each.name: each for each in (image, target, known)}
            if name == "vessels":  # Overlap is no measure of the kinds, which are weighted.
                losses.append(layers.BinaryLoss(3.0)([logits, target, known]))
                losses.append(layers.BinaryLoss(0.5, dice=2.0)([logits[..., :1], target[..., :1]]))
            else:
                losses.append(layers.BinaryLoss(4.0, dice=0.5)([logits, target, known]))
        return keras.Model(inputs, losses)

    def prepare(self, training: Samples, validation: Samples, outputs: Sequence[Any]) -> None:
        self.training, self.validation, self.outputs = training, validation, list(outputs)
        s, self.known = self.settings, []
        with progress_bar("Preparing", len(training)) as advance:
            for labels in map_ahead(
                lambda x: graders_labels(x, outputs[0], outputs[1], s.frame_size), training
            ):
                self.known.append(labels)
                advance()
        if s.init:
            self._start_from(s.init)
        if self.is_taught:
            self.known += list(teachers_labels(self.known, self.network, self.landmarks, s))
        self.checkpoint_model = self.raw_model(self.network, is_final=False)
        self.chances = {name: _chances(self.known, x.suits) for name, x in self.lessons.items()}

    def _start_from(self, weights: str) -> None:
        earlier = load(weights).model
        for network in (self.network, self.landmarks):
            source = [
                layer for layer in (earlier.layers if earlier else ()) if layer.name == network.name
            ]
            if not source or [x.shape for x in source[0].weights] != [
                x.shape for x in network.weights
            ]:
                raise FundusError(
                    f"init={weights} must be a run or .keras file of this recipe and preset."
                )
            network.set_weights(source[0].get_weights())

    def batch(self, step: int) -> Batch:
        s, batch = self.settings, {}
        random = np.random.default_rng([s.seed, step])
        for name, lesson in self.lessons.items():
            examples = []
            for index in random.choice(len(self.known), lesson.per_step, p=self.chances[name]):
                frame = cached_frame(self.known[index].sample.image, s.frame_size).pixels
                examples.append(lesson.draw(self.known[index], frame, lesson.size, random))
            for part, values in zip(
                views.Example._fields, zip(*examples, strict=True), strict=True
            ):
                batch[f"{part}_{name}"] = np.stack(values)
        return batch

    def raw_model(self, network: keras.Model, is_final: bool) -> keras.Model:
        s = self.settings
        frames = keras.Input((s.frame_size, s.frame_size, 3), name="frames")
        disc, fovea = anatomy.disc_and_fovea(self.landmarks, frames, s.look_size, s.disc_size)
        maps = keras.ops.concatenate([anatomy.arteries_and_veins(network, frames), disc], axis=-1)
        keys = (output.key for output in self.outputs)
        return keras.Model(
            frames, dict(zip(keys, (layers.InsideField()([maps, frames]), fovea), strict=True))
        )
