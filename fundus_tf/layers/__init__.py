"""The package's Keras layers. Importing this lets `keras.saving.load_model` open our models."""

from fundus_tf.layers.attention import RoughChannelAttention, RoughNeuron, SqueezeExcitation
from fundus_tf.layers.augmentation import RandomIntensity, RandomPatches
from fundus_tf.layers.description import Described
from fundus_tf.layers.enhancement import (
    Clahe,
    GammaCorrection,
    GreenChannel,
    LocalContrast,
    MinMaxStretch,
)
from fundus_tf.layers.segmentation import InsideField, Segmenter, VesselLoss
from fundus_tf.layers.unpooling import MaxUnpooling

__all__ = [
    "Clahe",
    "Described",
    "GammaCorrection",
    "GreenChannel",
    "InsideField",
    "LocalContrast",
    "MaxUnpooling",
    "MinMaxStretch",
    "RandomIntensity",
    "RandomPatches",
    "RoughChannelAttention",
    "RoughNeuron",
    "Segmenter",
    "SqueezeExcitation",
    "VesselLoss",
]
