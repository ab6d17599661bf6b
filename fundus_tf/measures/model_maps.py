"""Which of a model's answers can be measured, and those as an `Eye` takes them."""

import math
from typing import NamedTuple

import tensorflow as tf

from fundus_tf.datasets.targets import FOVEA
from fundus_tf.description import Description
from fundus_tf.inference.predictor import Predictor
from fundus_tf.measures.eye import MAPS, only_if
from fundus_tf.outputs.masks import Masks, singular
from fundus_tf.outputs.point import Point


class Map(NamedTuple):
    """A mask's probabilities in a frame."""

    probabilities: tf.Tensor
    threshold: float

    @property
    def shares(self) -> tf.Tensor:
        """A steep ramp through the threshold keeps edges finer than a pixel, and drops the haze."""
        slope = 0.75 / min(self.threshold, 1 - self.threshold)
        return tf.clip_by_value(self.probabilities * slope + (0.5 - self.threshold * slope), 0, 1)


def measurable_masks(description: Description) -> list[str]:
    masks = [output for output in description.outputs.values() if isinstance(output, Masks)]
    return [singular(name) for each in masks for name in each.names if singular(name) in MAPS]


def model_maps(predictor: Predictor, frame: tf.Tensor) -> tuple[dict[str, Map], tf.Tensor]:
    """In a graph: a model's masks by name, and its fovea."""
    maps: dict[str, Map] = {}
    fovea = tf.constant([math.nan] * 2)
    for name, values in predictor.description.by_name(predictor.forward(frame[None])).items():
        output = predictor.description.outputs[name]
        if isinstance(output, Masks):
            planes = tf.unstack(tf.transpose(values[0], [2, 0, 1]), output.units)
            maps |= dict(
                zip(map(singular, output.names), map(Map, planes, output.thresholds), strict=True)
            )
        elif isinstance(output, Point) and singular(name) == FOVEA:
            fovea = only_if(values[0, 2] >= output.threshold, values[0, :2])
    return maps, fovea
