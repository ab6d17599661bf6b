"""The optimiser and schedule that a run's settings name."""

from functools import partial
from typing import Any

import keras

from fundus_tf.models.backbones import BACKBONE
from fundus_tf.models.blocks import all_layers
from fundus_tf.training.loop.muon import ConvolutionMuon
from fundus_tf.training.settings import FrameSettings, PretrainedSettings, Settings


def optimizer(settings: Settings, model: keras.Model) -> keras.Optimizer:
    """One optimiser, or two where a pretrained backbone learns more slowly than the rest."""
    new = _at_rate(settings, settings.learning_rate)
    backbones = [layer for layer in all_layers(model) if layer.name == BACKBONE]
    pretrained = {id(weight) for layer in backbones for weight in layer.trainable_weights}
    if (
        not pretrained
        or not isinstance(settings, PretrainedSettings)
        or settings.backbone_rate == 1
    ):
        return new
    slow = _at_rate(settings, settings.learning_rate * settings.backbone_rate)
    return keras.optimizers.MultiOptimizer(lambda w: slow if id(w) in pretrained else new)


def _at_rate(settings: Settings, peak: float) -> keras.Optimizer:
    rate: Any = peak
    if settings.schedule == "cosine":
        warmup = min(settings.steps // 20, 200)
        rate = keras.optimizers.schedules.CosineDecay(
            peak / (warmup + 1), settings.steps - warmup, warmup_target=peak, warmup_steps=warmup
        )
    kinds: dict[str, Any] = {
        "sgd": keras.optimizers.SGD,
        "momentum": partial(keras.optimizers.SGD, momentum=0.9),
        "adamw": keras.optimizers.AdamW,
        "muon": partial(ConvolutionMuon, pointwise=isinstance(settings, FrameSettings)),
    }
    made = kinds[settings.optimizer](rate, weight_decay=settings.weight_decay)
    made.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "alpha"])
    return made
