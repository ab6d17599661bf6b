"""Times a fine-tuning step on our rewritten backbone, against KerasHub's own in the same run.

Both keep the statistics of pretraining. Ours also trains each normalisation's scale and offset.
"""

import argparse

import numpy as np
from timing import median_seconds, show_times

from fundus_tf import runtime

SIDE, BATCH = 448, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="timm/efficientnet_b0.ra_in1k")
    name = parser.parse_args().backbone
    runtime.start()
    import keras

    from fundus_tf.models.backbones import backbone, from_hub

    stock = from_hub("Backbone", name)
    for layer in stock.layers:
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    images, targets = np.ones((BATCH, SIDE, SIDE, 3), "float32"), np.zeros((BATCH, 5), "float32")
    ways = {}
    for way, body in (("KerasHub (baseline)", stock), ("Folded", backbone(name))):
        image = keras.Input(images.shape[1:])
        pooled = keras.layers.GlobalAveragePooling2D()(keras.tree.flatten(body(image))[-1])
        model = keras.Model(image, keras.layers.Dense(5)(pooled))
        model.compile(keras.optimizers.AdamW(1e-5), "mse")
        ways[way] = lambda model=model: model.train_on_batch(images, targets)
    times = {way: 1000 * value / BATCH for way, value in median_seconds(ways).items()}
    show_times("A fine-tuning step", "ms an image", times)


if __name__ == "__main__":
    main()
