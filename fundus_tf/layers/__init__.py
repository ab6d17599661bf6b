"""The package's Keras layers. Importing this lets `keras.saving.load_model` open our models."""

from fundus_tf.layers.attention import RoughChannelAttention, RoughNeuron, SqueezeExcitation
from fundus_tf.layers.augmentation import RandomIntensity, RandomPatches
from fundus_tf.layers.classification import Calibrated, TopPooling
from fundus_tf.layers.description import Described
from fundus_tf.layers.enhancement import (
    Clahe,
    GammaCorrection,
    GaussianDifference,
    GreenChannel,
    LocalContrast,
    MinMaxStretch,
    Standardised,
)
from fundus_tf.layers.folded import FoldedConvolution
from fundus_tf.layers.fusion import GraphReasoning, SharedDilations
from fundus_tf.layers.losses import BinaryLoss, CentreLoss, ClassLoss, HintLoss, NumberLoss
from fundus_tf.layers.quality import Saliency, SupportVectors
from fundus_tf.layers.regions import (
    BoxesAbove,
    ByImage,
    Crops,
    RandomBoxes,
    RankingLoss,
    TopChannels,
    UnitRange,
)
from fundus_tf.layers.segmentation import InsideField, Segmenter, SpotCentre
from fundus_tf.layers.unpooling import MaxUnpooling
from fundus_tf.layers.views import MeanOverMirrors, MirrorImages, RandomColour, RandomView
from fundus_tf.layers.windows import CutWindow, HighestPeak, PasteWindow, WindowRound

__all__ = [
    "BinaryLoss",
    "BoxesAbove",
    "ByImage",
    "Calibrated",
    "CentreLoss",
    "Clahe",
    "ClassLoss",
    "Crops",
    "CutWindow",
    "Described",
    "FoldedConvolution",
    "GammaCorrection",
    "GaussianDifference",
    "GraphReasoning",
    "GreenChannel",
    "HighestPeak",
    "HintLoss",
    "InsideField",
    "LocalContrast",
    "MaxUnpooling",
    "MeanOverMirrors",
    "MinMaxStretch",
    "MirrorImages",
    "NumberLoss",
    "PasteWindow",
    "RandomBoxes",
    "RandomColour",
    "RandomIntensity",
    "RandomPatches",
    "RandomView",
    "RankingLoss",
    "RoughChannelAttention",
    "RoughNeuron",
    "Saliency",
    "Segmenter",
    "SharedDilations",
    "SpotCentre",
    "SqueezeExcitation",
    "Standardised",
    "SupportVectors",
    "TopChannels",
    "TopPooling",
    "UnitRange",
    "WindowRound",
]
