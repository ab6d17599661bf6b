"""The quality method for the trainer: fine-tune a network, then fit an SVM on what it sees."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from fundus_tf.errors import FundusError
from fundus_tf.models import quality
from fundus_tf.models.backbones import BACKBONE
from fundus_tf.outputs.base import Output, Samples
from fundus_tf.progress import notice
from fundus_tf.training.class_task import ClassTask
from fundus_tf.training.settings import QualitySettings
from fundus_tf.training.task import answers

_PENALTIES, _GAMMAS = (0.1, 1.0, 10.0, 100.0), (0.1, 0.5, 2.0)
# An SVM's time and size grow faster than its data. The paper's has 3,864 photographs.
_MAX_SVM_IMAGES = 4000


class QualityTask(ClassTask):
    settings: QualitySettings
    refits_head = True

    def __init__(self, s: QualitySettings) -> None:
        name = "tiny" if s.features == "saliency" else s.backbone  # Unused, so none is fetched.
        super().__init__(
            s,
            lambda classes: quality.fine_tuning_classifier(
                quality.feature_cnn(name, s.frame_size, s.frozen_stages, s.batch_statistics),
                classes,
                s.dropout,
            ),
        )

    def prepare(self, training: Samples, validation: Samples, outputs: Sequence[Output]) -> None:
        super().prepare(training, validation, outputs)
        if outputs[0].units != 2 or len(set(self.labels(training))) != 2:
            raise FundusError("The SVM needs training photographs of exactly two classes.")

    def labels(self, samples: Samples) -> np.ndarray:
        (output,) = self.outputs
        return np.array([output.encode(sample, None)[0].argmax() for sample in samples])

    def final_network(self) -> keras.Model:
        s = self.settings
        cnn = None if s.features == "saliency" else self.network.get_layer(BACKBONE)
        joined = quality.joined_features(
            cnn, s.frame_size, None if s.features == "cnn" else s.saliency
        )
        frames = keras.Input(joined.input_shape[1:])
        vector_model = keras.Model(frames, joined(self.enhance(frames))["vector"])
        chosen = np.random.default_rng(s.seed).permutation(len(self.training))[:_MAX_SVM_IMAGES]
        training = [self.training[index] for index in chosen]
        vectors, held_out = (answers(vector_model, x, s) for x in (training, self.validation))
        # Chosen on images that the network has not fitted: on its own, its features look perfect.
        svm, gamma = _best_svm(
            vectors, self.labels(training), held_out, self.labels(self.validation)
        )
        return quality.svm_network(joined, quality.svm_layer(svm, vectors, gamma))


def _best_svm(
    vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray, held_out_labels: np.ndarray
) -> tuple[SVC, float]:
    among, across = (
        euclidean_distances(x.astype(float), vectors.astype(float), squared=True)
        for x in (vectors, held_out)
    )
    both_classes = len(set(held_out_labels)) == 2
    tried = []
    for penalty, gamma in itertools.product(_PENALTIES, _GAMMAS) if both_classes else [(1.0, 0.5)]:
        svm = SVC(C=penalty, kernel="precomputed").fit(np.exp(-gamma * among), labels)
        decisions = svm.decision_function(np.exp(-gamma * across))
        tried.append((roc_auc_score(held_out_labels, decisions) if both_classes else 0, svm, gamma))
    area, svm, gamma = max(tried, key=lambda each: each[0])
    notice(f"SVM: C {svm.C:g}, gamma {gamma:g}" + f", validation ROC AUC {area:.4f}" * both_classes)
    return svm, gamma
