"""Layers that add a loss, and pass their first input on. They serve only in training."""

from typing import Any

from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


class Loss(Configured):
    def __init__(self, weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(weight >= 0, "weight", "at least 0", weight)
        self.weight = weight

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]


@serializable
class ClassLoss(Loss):
    """Adds the loss of `[logits, targets]` or `[logits, targets, known]`.

    Targets are (batch, classes). A row holds probabilities, or else a 1 for each of several classes
    that may be the true one. `known` has their shape, and weighs each row by its largest entry.
    Logits of (batch, views, classes) add the sum of their views' losses.

    Args:
        weight: Multiplies the loss.
        focal: The focal loss's gamma (Lin et al. 2017). At 0 it is cross-entropy.
        ordinal: Weight of the squared distance from the cumulative distribution to the nearest one
            that the target allows. A far miss on ordered grades then costs more than a near one.
    """

    def __init__(
        self, weight: float = 1.0, focal: float = 0.0, ordinal: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(weight, **kwargs)
        for name, value in (("focal", focal), ("ordinal", ordinal)):
            require(value >= 0, name, "at least 0", value)
        self.focal, self.ordinal = focal, ordinal

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, targets, *known = inputs
        views = logits if len(logits.shape) == 3 else logits[:, None]
        log_p, targets = ops.log_softmax(views), targets[:, None]
        terms = -targets * log_p
        if self.focal:
            terms = terms * ops.power(ops.maximum(1 - ops.exp(log_p), 1e-7), self.focal)
        of_any = -ops.logsumexp(log_p - 1e4 * (1 - ops.sign(targets)), axis=-1)
        losses = ops.where(ops.sum(targets, axis=-1) > 1.5, of_any, ops.sum(terms, axis=-1))
        if self.ordinal:
            below, passed = ops.cumsum(ops.exp(log_p), axis=-1), ops.cumsum(targets, axis=-1)
            least, most = ops.relu(1 - passed[..., -1:] + passed), ops.minimum(passed, 1)
            excess = ops.relu(least - below) + ops.relu(below - most)
            losses += self.ordinal * ops.sum(ops.square(excess), axis=-1)
        weights = ops.max(known[0], axis=-1) if known else 1.0
        self.add_loss(self.weight * ops.mean(weights * ops.sum(losses, axis=1)))
        return logits


@serializable
class BinaryLoss(Loss):
    """Adds the loss of `[logits, targets]` or `[logits, targets, known]`, for findings and maps.

    Logits and targets are (batch, units) or (batch, height, width, units). `known` is (batch,
    units) or of their shape, and 0 where a target does not count.

    Args:
        weight: Multiplies the loss.
        dice: Weight of each unit's soft Dice loss over the batch, beside cross-entropy.
    """

    def __init__(self, weight: float = 1.0, dice: float = 0.0, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        require(dice >= 0, "dice", "at least 0", dice)
        self.dice = dice

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, targets, *given = inputs
        axes = tuple(range(len(logits.shape) - 1))
        known: Any = given[0] if given else 1.0
        if given and len(known.shape) < len(logits.shape):
            known = ops.reshape(known, (-1, *[1] * (len(axes) - 1), logits.shape[-1]))
        loss = ops.mean(known * ops.binary_crossentropy(targets, logits, from_logits=True))
        if self.dice:
            found, targets = known * ops.sigmoid(logits), known * targets
            both, total = (ops.sum(x, axes) for x in (found * targets, found**2 + targets**2))
            loss += self.dice * ops.mean(1 - 2 * both / (total + 1))
        self.add_loss(self.weight * loss)
        return logits


@serializable
class NumberLoss(Loss):
    """Adds Huber's loss of `[values, targets, known]`, which are all (batch, 1)."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        values, targets, known = inputs
        errors = ops.abs(values - targets)
        near = ops.minimum(errors, 1)
        self.add_loss(self.weight * ops.mean(known * (0.5 * near**2 + errors - near)))
        return values


@serializable
class CentreLoss(Loss):
    """Draws `[features, targets]` towards their class's centre (Wen et al. 2016).

    The centres follow the features by a running mean, not by gradient.

    Args:
        weight: Multiplies the loss.
        rate: How far a centre moves in one step.
    """

    def __init__(self, weight: float = 0.001, rate: float = 0.5, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        require(0 < rate <= 1, "rate", "above 0 and at most 1", rate)
        self.rate = rate

    def build(self, shapes: list[Shape]) -> None:
        shape = (shapes[1][-1], shapes[0][-1])
        self.centres = self.add_weight(
            shape, "zeros", trainable=False, aggregation="mean", name="centres"
        )

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        features, targets = inputs
        offsets = features - ops.matmul(targets, self.centres)
        self.add_loss(self.weight * 0.5 * ops.mean(ops.sum(ops.square(offsets), axis=-1)))
        if training:
            pull = ops.matmul(ops.transpose(targets), ops.stop_gradient(offsets))
            self.centres.assign_add(self.rate * pull / (1 + ops.sum(targets, axis=0))[:, None])
        return features


@serializable
class HintLoss(Loss):
    """Draws `[student_maps, teacher_maps]` together (Romero et al. 2015).

    The student predicts the teacher's maps, each channel standardised over the batch, through a
    linear layer that is dropped after training.
    """

    def build(self, shapes: list[Shape]) -> None:
        self.kernel = self.add_weight((shapes[0][-1], shapes[1][-1]), "zeros", name="kernel")
        self.bias = self.add_weight((shapes[1][-1],), "zeros", name="bias")

    def call(self, inputs: list[Tensor]) -> Tensor:
        student, teacher = inputs[0], ops.stop_gradient(inputs[1])
        if teacher.shape[1:3] != student.shape[1:3]:
            teacher = ops.image.resize(teacher, student.shape[1:3], antialias=True)
        mean, variance = ops.moments(teacher, (0, 1, 2))
        wanted = (teacher - mean) * ops.rsqrt(variance + 0.1 * ops.mean(variance) + 1e-6)
        guessed = ops.matmul(student, self.kernel) + self.bias
        self.add_loss(self.weight * ops.mean(ops.square(guessed - wanted)))
        return student
