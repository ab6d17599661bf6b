"""Vessel segmentation for the trainer: enhanced frames in, patches cut on the accelerator."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch, batch_indices
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.vessel_labels import framed_label, read_truth, widened
from fundus_tf.description import Description
from fundus_tf.evaluation import vessel_metrics
from fundus_tf.files import writing_to
from fundus_tf.images.degradation import SOURCE_SCALE, degrade
from fundus_tf.inference.vessels import unframed_probability
from fundus_tf.models.vessel_model import enhancement, vessel_model
from fundus_tf.progress import progress_bar
from fundus_tf.training.settings import VesselSettings


class VesselTask:
    """Trains any network that maps an enhanced image to logits of (background, vessel).

    Args:
        build_network: Takes the number of channels of the enhanced image.
    """

    monitor = "pr_auc"

    def __init__(
        self, settings: VesselSettings, build_network: Callable[[int], keras.Model]
    ) -> None:
        self.settings = settings
        self.enhance = enhancement(settings.enhancement, settings.frame_size)
        self.channels = self.enhance.output_shape[-1]
        self.network = build_network(self.channels)
        self.description = Description(
            "vessels", settings.frame_size, ("background", "vessel"), patch_size=settings.patch_size
        )
        # Checkpoints are compared on whole images, which is many times quicker than by patches.
        self.whole_image_model = vessel_model(self.enhance, self.network, self.description)
        self.final_model = self._final_model(self.description)
        self.training_model = self._training_model()

    def _final_model(self, description: Description) -> keras.Model:
        stride, flips = self.settings.stride, self.settings.test_flips
        return vessel_model(self.enhance, self.network, description, stride, flips)

    def _training_model(self) -> keras.Model:
        s = self.settings
        # The label is the last channel, so that one layer cuts and turns both alike.
        images = keras.Input(
            (s.frame_size, s.frame_size, self.channels + 1), dtype="float16", name="images"
        )
        patches = layers.RandomPatches(s.patch_size, s.patches_per_image, s.flip, s.warp, s.zoom)(
            images
        )
        logits = self.network(layers.RandomIntensity(s.intensity)(patches[..., :-1]))
        return keras.Model(
            {"images": images}, layers.VesselLoss(s.dice)([logits, patches[..., -1:]])
        )

    def prepare(self, training: Sequence[Sample], validation: Sequence[Sample]) -> None:
        size, copies = self.settings.frame_size, 1 + self.settings.degraded_copies
        # Enhancement has no weights, so it is done once. The file keeps memory use bounded.
        with (
            writing_to(Path(tempfile.gettempdir())),
            tempfile.TemporaryFile() as file,
            progress_bar("Preparing", len(training)) as advance,
        ):
            for index, sample in enumerate(training):
                for pixels, label in self._copies(sample, index):
                    enhanced = self.enhance.predict_on_batch(pixels[None].astype("float32"))[0]
                    stacked = np.dstack([enhanced, widened(label, self.settings.widen)])
                    file.write(stacked.astype("float16").tobytes())
                advance()
            file.flush()
            shape = (len(training) * copies, size, size, self.channels + 1)
            self.images = np.memmap(file, "float16", "r", shape=shape)
        frames = [cached_frame(sample.image, size) for sample in validation]
        self.validation = [
            (frame, read_truth(sample, frame.field))
            for sample, frame in zip(validation, frames, strict=True)
        ]

    def _copies(self, sample: Sample, index: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The frame and its label as they are, then each degraded copy of them."""
        s = self.settings
        frame = cached_frame(sample.image, s.frame_size)
        yield frame.pixels, framed_label(sample, frame)
        if s.degraded_copies:
            large = cached_frame(sample.image, round(s.frame_size * SOURCE_SCALE))
            label, random = framed_label(sample, large), np.random.default_rng([s.seed, index])
            for _ in range(s.degraded_copies):
                yield degrade(large.pixels, label, s.frame_size, random)

    def batch(self, step: int) -> Batch:
        count = self.settings.batch_size // self.settings.patches_per_image
        return {
            "images": self.images[batch_indices(self.settings.seed, step, count, len(self.images))]
        }

    def validate(self) -> dict[str, float]:
        histogram = self._validation_histogram(self.whole_image_model)
        areas = {name: float(value) for name, value in vessel_metrics.areas(histogram).items()}
        return {"f1": vessel_metrics.best_threshold(histogram)[1], **areas}

    def finish(self, split: SplitRule) -> keras.Model:
        threshold = self.settings.threshold
        if threshold is None:
            threshold, _ = vessel_metrics.best_threshold(
                self._validation_histogram(self.final_model)
            )
        return self._final_model(replace(self.description, threshold=threshold, split=split))

    def _validation_histogram(self, model: keras.Model) -> np.ndarray:
        histograms = []
        for frame, truth in self.validation:
            framed = model.predict_on_batch(frame.pixels[None].astype("float32"))[0, ..., 0]
            histograms.append(
                vessel_metrics.histogram(unframed_probability(framed, frame.field), truth)
            )
        return np.sum(histograms, axis=0)
