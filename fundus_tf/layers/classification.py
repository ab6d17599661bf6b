"""The end of any classifier: pooling, its losses, and calibrated probabilities."""

from typing import Any

from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class TopPooling(Configured):
    """The mean of each channel's `count` largest values, so that one small lesion can count."""

    def __init__(self, count: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(count >= 1, "count", "at least 1", count)
        self.count = count

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[-1])

    def call(self, maps: Tensor) -> Tensor:
        _, height, width, channels = maps.shape
        values = ops.transpose(ops.reshape(maps, (-1, height * width, channels)), (0, 2, 1))
        return ops.mean(ops.top_k(values, min(self.count, height * width))[0], axis=-1)


@serializable
class ClassLoss(Configured):
    """Adds the loss of `[logits, targets]`, and passes the logits on.

    Targets are probabilities, (batch, classes). Logits of (batch, views, classes) add the sum of
    their views' losses.

    Args:
        weight: Multiplies the loss.
        focal: The focal loss's gamma (Lin et al. 2017). At 0 it is cross-entropy.
        ordinal: Weight of the squared distance between the two cumulative distributions, which
            makes a far miss on ordered grades cost more than a near one.
    """

    def __init__(
        self, weight: float = 1.0, focal: float = 0.0, ordinal: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        for name, value in (("weight", weight), ("focal", focal), ("ordinal", ordinal)):
            require(value >= 0, name, "at least 0", value)
        self.weight, self.focal, self.ordinal = weight, focal, ordinal

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, targets = inputs
        views = logits if len(logits.shape) == 3 else logits[:, None]
        log_p, targets = ops.log_softmax(views), targets[:, None]
        losses = -targets * log_p
        if self.focal:
            losses = losses * ops.power(ops.maximum(1 - ops.exp(log_p), 1e-7), self.focal)
        if self.ordinal:
            losses += self.ordinal * ops.square(ops.cumsum(ops.exp(log_p) - targets, axis=-1))
        self.add_loss(self.weight * ops.mean(ops.sum(losses, axis=(1, 2))))
        return logits


@serializable
class PartialLoss(Configured):
    """Adds the loss of `[logits, possible]`, where a label may only narrow the classes down.

    `possible` holds the label's weight for each class that may be the true one, and 0 for the
    rest. With one such class this is `ClassLoss`, and with all of them it is 0.

    Args:
        weight: Multiplies the loss.
        ordinal: Weight of the squared distance from the cumulative distribution to the nearest
            one that the label allows.
    """

    def __init__(self, weight: float = 1.0, ordinal: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        for name, value in (("weight", weight), ("ordinal", ordinal)):
            require(value >= 0, name, "at least 0", value)
        self.weight, self.ordinal = weight, ordinal

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, possible, weights = inputs[0], ops.sign(inputs[1]), ops.max(inputs[1], axis=-1)
        log_p = ops.log_softmax(logits)
        losses = -ops.logsumexp(log_p - 1e4 * (1 - possible), axis=-1)
        below, passed = ops.cumsum(ops.exp(log_p), axis=-1), ops.cumsum(possible, axis=-1)
        least, most = ops.cast(passed == passed[:, -1:], "float32"), ops.sign(passed)
        excess = ops.relu(least - below) + ops.relu(below - most)
        losses += self.ordinal * ops.sum(ops.square(excess), axis=-1)
        self.add_loss(self.weight * ops.mean(weights * losses))
        return logits


@serializable
class CentreLoss(Configured):
    """Draws `[features, targets]` towards their class's centre (Wen et al. 2016).

    The centres follow the features by a running mean, not by gradient.

    Args:
        weight: Multiplies the loss.
        rate: How far a centre moves in one step.
    """

    def __init__(self, weight: float = 0.001, rate: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(weight >= 0, "weight", "at least 0", weight)
        require(0 < rate <= 1, "rate", "above 0 and at most 1", rate)
        self.weight, self.rate = weight, rate

    def build(self, shapes: list[Shape]) -> None:
        shape = (shapes[1][-1], shapes[0][-1])
        self.centres = self.add_weight(
            shape, "zeros", trainable=False, aggregation="mean", name="centres"
        )

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        features, targets = inputs
        offsets = features - ops.matmul(targets, self.centres)
        self.add_loss(self.weight * 0.5 * ops.mean(ops.sum(ops.square(offsets), axis=-1)))
        if training:
            pull = ops.matmul(ops.transpose(targets), ops.stop_gradient(offsets))
            self.centres.assign_add(self.rate * pull / (1 + ops.sum(targets, axis=0))[:, None])
        return features


@serializable
class Calibrated(Configured):
    """Probabilities from logits: `softmax(scale * logits + offsets)`."""

    def __init__(self, scale: float, offsets: tuple[float, ...], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(scale > 0, "scale", "positive", scale)
        self.scale, self.offsets = scale, tuple(offsets)

    def call(self, logits: Tensor) -> Tensor:
        return ops.softmax(logits * self.scale + ops.convert_to_tensor(self.offsets, "float32"))


@serializable
class HintLoss(Configured):
    """Draws `[student_maps, teacher_maps]` together (Romero et al. 2015).

    The student predicts the teacher's maps, each channel standardised over the batch, through a
    linear layer that is dropped after training.
    """

    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(weight >= 0, "weight", "at least 0", weight)
        self.weight = weight

    def build(self, shapes: list[Shape]) -> None:
        self.kernel = self.add_weight((shapes[0][-1], shapes[1][-1]), "zeros", name="kernel")
        self.bias = self.add_weight((shapes[1][-1],), "zeros", name="bias")

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        student, teacher = inputs[0], ops.stop_gradient(inputs[1])
        if teacher.shape[1:3] != student.shape[1:3]:
            teacher = ops.image.resize(teacher, student.shape[1:3], antialias=True)
        mean, variance = ops.moments(teacher, (0, 1, 2))
        wanted = (teacher - mean) * ops.rsqrt(variance + 0.1 * ops.mean(variance) + 1e-6)
        guessed = ops.matmul(student, self.kernel) + self.bias
        self.add_loss(self.weight * ops.mean(ops.square(guessed - wanted)))
        return student
