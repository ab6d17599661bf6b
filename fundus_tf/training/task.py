"""What the trainer trains: a network, its outputs, a way to draw batches and perhaps a teacher."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch, balanced_order, batch_indices, on_disk
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.description import Description
from fundus_tf.errors import FundusError
from fundus_tf.images.field import Frame
from fundus_tf.layers.base import Tensor
from fundus_tf.models import classifier
from fundus_tf.models.classifier import Classifier, logits_of
from fundus_tf.outputs.base import Output, Samples
from fundus_tf.progress import notice
from fundus_tf.threads import map_ahead
from fundus_tf.training.earlier_weights import start_from
from fundus_tf.training.settings import FrameSettings
from fundus_tf.training.teacher import Teacher

# By output: its target, and which of its units are known.
Labels = dict[str, tuple[Tensor, Tensor]]
_SUM_OF_MONITORS = "score"


class Task:
    """Trains on whole frames, which stream from the cache and are augmented in the model.

    Args:
        build: Takes the outputs, and returns a network as `fundus_tf.models.classifier` describes.

    Attributes:
        training_model: Takes a `batch`, and adds its own losses. It shares the network's layers.
    """

    # Whether `final_network` fits a head of its own on the backbone.
    refits_head = False

    def __init__(
        self,
        settings: FrameSettings,
        build: Callable[[Sequence[Output]], Classifier],
        teacher: Teacher | None = None,
    ) -> None:
        self.settings: Any = settings
        self.build, self.teacher = build, teacher
        self.enhance = classifier.enhancement(settings.enhancement)

    def prepare(self, training: Samples, validation: Samples, outputs: Sequence[Output]) -> None:
        s = self.settings
        self.training, self.validation = training, validation
        self.outputs = [each.suited_to(with_label(each, training)) for each in outputs]
        sets = [sample.dataset for sample in training]
        self.order = balanced_order(sets, self.strata(), s.balance, s.balance_sets)
        self._labels = {each.name: self._encoded(each) for each in self.outputs}

        built = self.build(self.outputs)
        self.network = built.network
        whole = s.init and start_from(s.init, self.network, self.outputs, s)
        if (s.head_only or not s.steps) and not whole and not self.refits_head:
            raise FundusError(
                "With head_only or steps=0, some layers would stay random. Add --set init=RUN, "
                "where RUN has this network and preset, and for steps=0 these classes too."
            )
        if s.head_only:
            for layer in self.network.layers:
                layer.trainable = classifier.is_class_layer(layer)
        self.training_model = self._training_model(built)
        self.checkpoint_model = self.raw_model(self.network, is_final=False)

    def strata(self) -> list[Hashable]:
        """Of each training sample: its rarest class in each output."""
        by_output = []
        for output in self.outputs:
            groups = [output.groups(sample) for sample in self.training]
            names, counts = np.unique([name for own in groups for name in own], return_counts=True)
            sizes = dict(zip(names.tolist(), counts.tolist(), strict=True))
            if sizes:
                listed = ", ".join(f"{name}: {count}" for name, count in sizes.items())
                notice(f"Training photographs by class: {listed}.")
            by_output.append([min(own, key=sizes.__getitem__, default="") for own in groups])
        return list(zip(*by_output, strict=True))

    def _shape(self, output: Output) -> tuple[int, ...]:
        sides = (self.settings.frame_size,) * 2 if output.is_dense else ()
        return (*sides, output.units)

    def _frame_for(self, output: Output, sample: Sample) -> Frame | None:
        return cached_frame(sample.image, self.settings.frame_size) if output.is_dense else None

    def _encoded(self, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """Once, since a large photograph's masks take longer to read than a step does."""
        known = np.zeros((len(self.training), output.units), "float32")

        def target(index: int) -> np.ndarray:
            if not (sample := self.training[index]).has_label(output.target):
                return np.zeros(self._shape(output))
            values, known[index] = output.encode(sample, self._frame_for(output, sample))
            return values

        return on_disk(map_ahead(target, range(len(self.training)))), known

    def taught_outputs(self) -> Sequence[Output]:
        """A mix may teach the network more than the model is to answer."""
        return self.outputs

    def _training_model(self, built: Classifier) -> keras.Model:
        s, outputs = self.settings, self.taught_outputs()
        frames = keras.Input((s.frame_size, s.frame_size, 3), dtype="uint8", name="frames")
        inputs = {"frames": frames}
        for output in outputs:
            for part, shape in (("target", self._shape(output)), ("known", (output.units,))):
                name = f"{part}_{output.key}"
                inputs[name] = keras.Input(shape, name=name)
        moving = [f"target_{output.key}" for output in outputs if output.is_dense]
        images = self.enhance(layers.RandomColour(s.colour)(keras.ops.cast(frames, "float32")))
        view = layers.RandomView(s.flip, s.rotation, s.zoom, getattr(self.enhance, "surround", 0.0))
        images, *maps = view([images, *(inputs[name] for name in moving)])
        moved = inputs | dict(zip(moving, maps, strict=True))
        labels = {x.name: (moved[f"target_{x.key}"], moved[f"known_{x.key}"]) for x in outputs}
        return keras.Model(inputs, self.losses(built, images, labels))

    def losses(self, built: Classifier, images: Tensor, labels: Labels) -> list[Tensor]:
        """Runs the network on augmented images, and applies the loss layers."""
        taught = self.teacher and self.teacher.answers(images, self.outputs, self.enhance)
        found = built.network(images)
        hints = []
        if self.teacher and taught:
            labels = {
                x.name: self.teacher.blended(x, taught, *labels[x.name]) for x in self.outputs
            }
            hints = self.teacher.hint_losses(found, taught)
        fitting = self.settings.fitting
        own = [x.loss(logits_of(x.key, found), *labels[x.name], fitting) for x in self.outputs]
        return [*own, *built.other_losses(found, labels[self.outputs[0].name][0]), *hints]

    def chosen(self, step: int) -> np.ndarray:
        """The places of this step's samples among the training ones."""
        s = self.settings
        return self.order[batch_indices(s.seed, step, s.batch_size, len(self.order))]

    def batch(self, step: int) -> Batch:
        """The inputs of `training_model`, as a function of the seed and the step."""
        chosen = self.chosen(step)
        batch = {"frames": frames_of([self.training[i] for i in chosen], self.settings.frame_size)}
        for output in self.outputs:
            targets, known = self._labels[output.name]
            batch[f"target_{output.key}"] = targets[chosen].astype("float32")
            batch[f"known_{output.key}"] = known[chosen]
        return batch

    def raw_model(self, network: keras.Model, is_final: bool) -> keras.Model:
        """From frames to each output's `raw` answer, by its key."""
        flips = is_final and self.settings.test_flips
        frames = keras.Input(network.input_shape[1:], name="frames")
        images = self.enhance(frames)
        found = network(layers.MirrorImages()(images) if flips else images)
        raw = {}
        for output in self.outputs:
            logits = logits_of(output.key, found)
            raw[output.key] = output.raw(
                layers.MeanOverMirrors()(logits) if flips else logits, frames
            )
        return keras.Model(frames, raw)

    def summaries(self, model: keras.Model) -> Iterator[tuple[Output, np.ndarray, Samples]]:
        """Each output, what it keeps of a `raw_model`'s answers, and its validation samples."""
        kept, size = defaultdict(list), self.settings.frame_size
        for samples, raw in answers_by_batch(model, self.validation, size, self.images_at_once):
            for place, sample in enumerate(samples):
                for output in (x for x in self.outputs if sample.has_label(x.target)):
                    frame = self._frame_for(output, sample)
                    kept[output.name].append(output.summary(raw[output.key][place], sample, frame))
        for output in self.outputs:
            yield output, np.array(kept[output.name]), with_label(output, self.validation)

    @property
    def images_at_once(self) -> int:
        return self.settings.batch_size

    @property
    def monitor(self) -> str:
        """The validation figure by which the best weights are kept. Higher is better."""
        return self.outputs[0].monitor if len(self.outputs) == 1 else _SUM_OF_MONITORS

    def validate(self) -> dict[str, float]:
        """The current weights' figures on the validation data."""
        each = {
            output: output.validation_figures(summaries, samples)
            for output, summaries, samples in self.summaries(self.checkpoint_model)
        }
        if len(each) == 1:
            return each[self.outputs[0]]
        total = {_SUM_OF_MONITORS: sum(own[output.monitor] for output, own in each.items())}
        return total | {f"{x.key}_{name}": own[name] for x, own in each.items() for name in own}

    def final_network(self) -> keras.Model:
        """What is fitted after the training replaces a head in here."""
        return self.network

    def describe(self, split: SplitRule) -> Description:
        """What does not depend on the outputs."""
        size = self.settings.frame_size
        grey = np.mean([cached_frame(sample.image, size).is_grey for sample in self.validation])
        return Description({}, size, split=split, needs_colour=bool(grey < 0.1))

    def finish(self, split: SplitRule) -> keras.Model:
        """Runs the stages that follow the fit, and returns the self-describing model."""
        model, blank = self.raw_model(self.final_network(), is_final=True), self.describe(split)
        answers = {}
        for each, summaries, samples in self.summaries(model):
            output, to_answer = each.fitted(summaries, samples, self.settings.fitting)
            answers[each.key] = described(to_answer(model.output[each.key]), blank.of(output))
        return keras.Model(model.input, answers if len(answers) > 1 else answers.popitem()[1])


def described(answer: Tensor, description: Description) -> Tensor:
    return layers.Described(description.to_dict(), dtype="float32")(answer)


def with_label(output: Output, samples: Samples) -> list[Sample]:
    return [sample for sample in samples if sample.has_label(output.target)]


def frames_of(samples: Samples, size: int) -> np.ndarray:
    return np.stack([cached_frame(sample.image, size).pixels for sample in samples])


def answers_by_batch(
    model: keras.Model, samples: Samples, size: int, count: int
) -> Iterator[tuple[Samples, Any]]:
    for start in range(0, len(samples), count):
        chosen = samples[start : start + count]
        yield chosen, model.predict_on_batch(frames_of(chosen, size).astype("float32"))


def answers(model: keras.Model, samples: Samples, s: FrameSettings) -> np.ndarray:
    """Of a model with one output: a row for each sample."""
    batches = answers_by_batch(model, samples, s.frame_size, s.batch_size)
    return np.concatenate([rows for _, rows in batches])
