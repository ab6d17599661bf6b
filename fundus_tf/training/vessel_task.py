"""Vessel segmentation for the trainer: enhanced frames in, patches cut on the accelerator."""

from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch, batch_indices, on_disk
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.description import Description
from fundus_tf.images.degradation import SOURCE_SCALE, degrade
from fundus_tf.layers.segmentation import vessel_logit
from fundus_tf.models.vessel_model import enhancement, vessel_probabilities
from fundus_tf.outputs.base import Output, Samples
from fundus_tf.outputs.mask_labels import widened
from fundus_tf.progress import progress_bar
from fundus_tf.training.settings import VesselSettings
from fundus_tf.training.task import Task


class VesselTask(Task):
    """Trains any network that maps an enhanced image to logits of (background, vessel).

    Args:
        build_network: Takes the number of channels of the enhanced image.
    """

    images_at_once = 1

    def __init__(
        self, settings: VesselSettings, build_network: Callable[[int], keras.Model]
    ) -> None:
        self.settings = settings
        self.enhance = enhancement(settings.enhancement, settings.frame_size)
        self.channels = self.enhance.output_shape[-1]
        self.network = build_network(self.channels)
        self.training_model = self._patch_model()
        self._probabilities(is_final=True)  # A wrong stride fails now, not after the training.

    def _probabilities(self, is_final: bool) -> keras.Model:
        s = self.settings
        # Checkpoints are compared on whole images, which is many times quicker than by patches.
        way = (s.stride, s.test_flips) if is_final else (None, False)
        return vessel_probabilities(self.enhance, self.network, s.patch_size, *way)

    def raw_model(self, network: keras.Model, is_final: bool) -> keras.Model:
        model = self._probabilities(is_final)
        return keras.Model(model.input, {self.outputs[0].key: model.output})

    def describe(self, split: SplitRule) -> Description:
        return Description({}, self.settings.frame_size, self.settings.patch_size, split)

    def _patch_model(self) -> keras.Model:
        s = self.settings
        # The label is the last channel, so that one layer cuts and turns both alike.
        images = keras.Input(
            (s.frame_size, s.frame_size, self.channels + 1), dtype="float16", name="images"
        )
        patches = layers.RandomPatches(s.patch_size, s.patches_per_image, s.flip, s.warp, s.zoom)(
            images
        )
        logits = self.network(layers.RandomIntensity(s.intensity)(patches[..., :-1]))
        loss = layers.BinaryLoss(dice=s.dice)([vessel_logit(logits), patches[..., -1:]])
        return keras.Model({"images": images}, loss)

    def prepare(self, training: Samples, validation: Samples, outputs: Sequence[Output]) -> None:
        self.training, self.validation, self.outputs = training, validation, list(outputs)
        self.images = on_disk(self._enhanced())
        self.checkpoint_model = self.raw_model(self.network, is_final=False)

    def _enhanced(self) -> Iterator[np.ndarray]:
        """Enhancement has no weights, so it is done once."""
        with progress_bar("Preparing", len(self.training)) as advance:
            for index, sample in enumerate(self.training):
                for pixels, label in self._copies(sample, index):
                    enhanced = self.enhance.predict_on_batch(pixels[None].astype("float32"))[0]
                    yield np.dstack([enhanced, widened(label, self.settings.widen)])
                advance()

    def _copies(self, sample: Sample, index: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The frame and its label as they are, then each degraded copy of them."""
        s = self.settings

        def framed(size: int) -> tuple[np.ndarray, np.ndarray]:
            frame = cached_frame(sample.image, size)
            return frame.pixels, self.outputs[0].encode(sample, frame)[0][..., 0]

        yield framed(s.frame_size)
        if s.degraded_copies:
            large = framed(round(s.frame_size * SOURCE_SCALE))
            random = np.random.default_rng([s.seed, index])
            for _ in range(s.degraded_copies):
                yield degrade(*large, s.frame_size, random)

    def batch(self, step: int) -> Batch:
        count = self.settings.batch_size // self.settings.patches_per_image
        return {
            "images": self.images[batch_indices(self.settings.seed, step, count, len(self.images))]
        }
