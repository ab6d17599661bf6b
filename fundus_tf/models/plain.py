"""Ordinary classifiers: the papers' comparison networks, and a head on a pretrained backbone."""

import keras
from keras import applications

from fundus_tf import layers
from fundus_tf.models.blocks import batch_norm
from fundus_tf.models.classifier import NETWORK, Classifier, class_layer

# Each takes 0-255 pixels: all but ResNet-50 rescale for themselves.
STOCK_NETWORKS = {
    "resnet50": applications.ResNet50,
    "mobilenet-v3": applications.MobileNetV3Large,
    "efficientnet-b0": applications.EfficientNetB0,
    "efficientnet-v2": applications.EfficientNetV2S,
}


def stock_classifier(name: str, size: int, classes: int, dropout: float) -> Classifier:
    """One of Keras's own networks, with random weights."""
    body = STOCK_NETWORKS[name](include_top=False, weights=None, input_shape=(size, size, 3))
    for layer in body.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = batch_norm().momentum
    image = keras.Input((size, size, 3))
    maps = body(keras.layers.Rescaling(1 / 127.5, -1)(image) if name == "resnet50" else image)
    pooled = keras.layers.Dropout(dropout)(keras.layers.GlobalAveragePooling2D()(maps))
    outputs = {"logits": class_layer(classes, "head")(pooled), "maps": maps}
    return Classifier(keras.Model(image, outputs, name=NETWORK))


def pretrained_classifier(
    backbone: keras.Model, size: int, classes: int, dropout: float
) -> Classifier:
    """Pools by the mean, for diffuse signs, and by the peaks, for small ones."""
    image = keras.Input((size, size, 3))
    *_, finer, maps = backbone(image)
    pooled = [keras.layers.GlobalAveragePooling2D()(maps), layers.TopPooling()(maps)]
    features = keras.layers.Dropout(dropout)(batch_norm()(keras.layers.Concatenate()(pooled)))
    outputs = {"logits": class_layer(classes, "head")(features), "maps": maps, "finer_maps": finer}
    return Classifier(keras.Model(image, outputs, name=NETWORK))
