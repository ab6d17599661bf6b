"""The trainer knows nothing of vessels: here it fits a classifier."""

import keras
import numpy as np
import pytest

from fundus_tf.datasets.pipeline import batch_indices
from fundus_tf.training.loop.trainer import fit
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings


class CrossEntropy(keras.layers.Layer):
    def call(self, logits, labels):
        losses = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
        self.add_loss(keras.ops.mean(losses))
        return logits


class BrightestChannel:
    monitor = "accuracy"

    def __init__(self):
        self.colours = np.random.default_rng(0).normal(size=(300, 3)).astype("float32")
        self.labels = self.colours.argmax(axis=1).astype("int32")
        inputs = {
            "colours": keras.Input((3,), name="colours"),
            "labels": keras.Input((), dtype="int32", name="labels"),
        }
        self.head = keras.layers.Dense(3)
        logits = CrossEntropy()(self.head(inputs["colours"]), inputs["labels"])
        self.training_model = keras.Model(inputs, logits)

    def batch(self, step):
        chosen = batch_indices(0, step, 16, 200)
        return {"colours": self.colours[chosen], "labels": self.labels[chosen]}

    def validate(self):
        found = np.argmax(self.head(self.colours[200:]), axis=1)
        return {"accuracy": float(np.mean(found == self.labels[200:]))}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_a_classifier_learns(tmp_path, optimizer):
    keras.utils.set_random_seed(0)
    task = BrightestChannel()
    fit(task, Settings(steps=200, optimizer=optimizer, learning_rate=0.3), RunFolder(tmp_path))
    assert task.validate()["accuracy"] > 0.9


def test_the_best_validated_weights_are_kept_even_if_not_the_last(tmp_path):
    task, seen, scores = BrightestChannel(), [], iter([0.2, 0.9, 0.5])

    def validate():
        seen.append(task.head.kernel.numpy())
        return {"accuracy": next(scores)}

    task.validate = validate
    fit(task, Settings(steps=30, validations=3), RunFolder(tmp_path))
    assert [np.array_equal(task.head.kernel.numpy(), k) for k in seen] == [False, True, False]
