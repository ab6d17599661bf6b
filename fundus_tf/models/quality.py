"""Image quality from a fine-tuned network's features, a saliency map and an SVM."""

import keras
import numpy as np
from sklearn.svm import SVC

from fundus_tf import layers
from fundus_tf.models import backbones
from fundus_tf.models.backbones import BACKBONE
from fundus_tf.models.blocks import batch_norm
from fundus_tf.models.classifier import NETWORK, Classifier, class_layer

SALIENCY_SIDE = 32


def feature_cnn(name: str, size: int, frozen_stages: int, batch_statistics: bool) -> keras.Model:
    """From an image to its `features`, last `maps`, and two `early_*` maps to look at."""
    if backbones.family_of(name) == "vgg":
        return _vgg(name, size, frozen_stages)
    image = keras.Input((size, size, 3))
    early, middle, maps = backbones.backbone(name, frozen_stages, batch_statistics)(image)
    features = batch_norm()(keras.layers.GlobalAveragePooling2D()(maps))
    outputs = {"features": features, "maps": maps, "early_1": early, "early_2": middle}
    return keras.Model(image, outputs, name=BACKBONE)


def _vgg(name: str, size: int, frozen_stages: int) -> keras.Model:
    """The features are the second 4,096-wide layer's, which only KerasHub's classifier has."""
    whole = backbones.from_hub("ImageClassifier", name, preprocessor=None, dropout=0.5)
    image = keras.Input((size, size, 3))
    x, outputs = keras.layers.Rescaling(*backbones.input_scaling(name))(image), {}
    for layer in whole.backbone.layers[1:]:  # Named block1_conv1 to block5_pool.
        block = int(layer.name[5])
        layer.trainable = block > frozen_stages
        x = layer(x)
        if layer.name in ("block1_conv1", "block2_conv1"):
            outputs[f"early_{block}"] = x
    outputs["maps"] = x
    # With any stage frozen, so is this layer, which holds three quarters of all weights.
    whole.head.get_layer("fc1").trainable = not frozen_stages
    for layer in whole.head.layers[:-1]:
        x = layer(x)
    return keras.Model(image, outputs | {"features": x}, name=BACKBONE)


def fine_tuning_classifier(cnn: keras.Model, classes: int, dropout: float) -> Classifier:
    image = keras.Input(cnn.input_shape[1:])
    outputs = cnn(image)
    logits = class_layer(classes, "head")(keras.layers.Dropout(dropout)(outputs["features"]))
    return Classifier(keras.Model(image, {"logits": logits, "maps": outputs["maps"]}, name=NETWORK))


def joined_features(cnn: keras.Model | None, size: int, saliency: str | None) -> keras.Model:
    """The SVM's `vector`: the parts, each of unit length, side by side.

    Args:
        saliency: `whole` or `inside` the field of view; or None to go without.
    """
    image = keras.Input((size, size, 3))
    outputs = dict(cnn(image)) if cnn else {}
    parts = [outputs.pop("features")] if cnn else []
    if saliency:
        outputs["saliency"] = layers.Saliency(saliency == "inside")(image)
        small = keras.layers.AveragePooling2D(size // SALIENCY_SIDE)(outputs["saliency"])
        outputs.setdefault("maps", small)
        parts.append(keras.layers.Flatten()(small))
    unit = [keras.layers.UnitNormalization(dtype="float32")(part) for part in parts]
    return keras.Model(image, outputs | {"vector": keras.layers.Concatenate(dtype="float32")(unit)})


def svm_layer(fitted: SVC, vectors: np.ndarray, gamma: float) -> layers.SupportVectors:
    """`fitted` is scikit-learn's SVM on `vectors`, with an RBF kernel of this `gamma`."""
    layer = layers.SupportVectors(len(fitted.support_), gamma, name="svm_classes")
    layer.build(vectors.shape)
    layer.set_weights([vectors[fitted.support_].T, fitted.dual_coef_.T, fitted.intercept_])
    return layer


def svm_network(features: keras.Model, svm: layers.SupportVectors) -> keras.Model:
    outputs = dict(features.output)
    outputs["logits"] = svm(outputs.pop("vector"))
    return keras.Model(features.input, outputs, name=NETWORK)
