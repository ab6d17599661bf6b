"""The models of a screening. Heads of one file share one pass through it."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from fundus_tf.datasets.targets import ARTERY, CUP, DISC, IS_FUNDUS, VEIN, VESSELS
from fundus_tf.description import Description
from fundus_tf.errors import FundusError
from fundus_tf.inference.frozen import constant_weights, freeze
from fundus_tf.inference.grad_cam import grad_cam, heat_of
from fundus_tf.inference.keras_file import open_model, predictor_of
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.resumable import short_hash
from fundus_tf.inference.weights import Weights, bundled_head, digests_of, load, locate
from fundus_tf.measures.model_maps import measurable_masks
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.classes import Classes
from fundus_tf.outputs.masks import Masks

ANATOMY, ANATOMY_MASKS = "anatomy", (ARTERY, VEIN, DISC, CUP)
_GOOD, _NORMAL = "good|grad(e?)able", r"normal|healthy|control|none|no[\W_]?(disease|finding)s?"


def _starts_with(output: Output, pattern: str) -> bool:
    """Only a plain name will do: `no` may stand for either answer."""
    return isinstance(output, Classes) and bool(re.fullmatch(pattern, output.classes[0], re.I))


_NEEDS: dict[str, tuple[str, Callable[[Output], bool]]] = {
    "quality": (
        "a quality model of two classes, the first named good or gradable",
        lambda x: x.units == 2 and _starts_with(x, _GOOD),
    ),
    "dr": ("a model of the grades 0 to 4", lambda x: isinstance(x, Classes) and x.is_grader),
    "disease": (
        "a disease model whose first class is named normal or healthy",
        lambda x: _starts_with(x, _NORMAL),
    ),
    VESSELS: ("a vessel model", lambda x: isinstance(x, Masks) and x.units == 1),
}


class ClassOutput(NamedTuple):
    """A classifier's answer in a graph, and any heat map for an `Answer.direction`."""

    probabilities: tf.Tensor
    heat: Callable[[tf.Tensor], tf.Tensor] | None


class ScreeningModels:
    """
    Args:
        weights: For `quality`, `dr`, `disease` and `anatomy`. `vessels` may stand in for the
            arteries and veins together.

    Attributes:
        fingerprint: Changes with any model.
        format_1_fingerprint: What rows of format 1 have, if they are by the same classifiers.
    """

    def __init__(self, weights: Mapping[str, Weights]) -> None:
        if keras.backend.backend() != "tensorflow":
            raise FundusError("Screening needs the TensorFlow backend: unset KERAS_BACKEND.")
        self.weights = dict(weights)
        self._paths = {role: locate(each).resolve() for role, each in weights.items()}
        self._open, self._frozen = cache(open_model), cache(freeze)
        self.predictors = {role: self._predictor(role) for role in weights}
        if not set(ANATOMY_MASKS) <= set(measurable_masks(self.description(ANATOMY))):
            raise FundusError(f"--{ANATOMY} needs a model of the masks {', '.join(ANATOMY_MASKS)}.")
        for role in (role for role in _NEEDS if role in weights):
            wanted, fits = _NEEDS[role]
            first, *others = found = self.description(role).outputs.values()
            if others or not fits(first):
                raise FundusError(
                    f"--{role} needs {wanted}, but {weights[role]} answers "
                    f"{'; '.join(map(str, found))}."
                )
        # The check for things that are no fundus is the bundled one, unless a file has its own.
        checkers = (self._paths[role] for role in weights if self._is_shared(role))
        self._paths[IS_FUNDUS] = path = next(checkers, locate("quality").resolve())
        self.predictors[IS_FUNDUS] = predictor_of(self._open(path), path, None, IS_FUNDUS)
        self.fingerprint = _fingerprint(self._paths)
        former = {role: path for role, path in self._paths.items() if role != ANATOMY}
        self.format_1_fingerprint = _fingerprint({VESSELS: locate(VESSELS), **former})

    def _predictor(self, role: str) -> Predictor:
        path, head = self._paths[role], bundled_head(self.weights[role])
        if path.is_dir():
            return load(path)
        return predictor_of(
            self._open(path), path, None, head or ("dr" if role in (VESSELS, ANATOMY) else role)
        )

    def _is_shared(self, role: str) -> bool:
        path = self._paths[role]
        return (
            path.is_file()
            and isinstance(heads := self._open(path).output, dict)
            and "maps" in heads
        )

    def description(self, role: str) -> Description:
        return self.predictors[role].description

    def output(self, role: str) -> Any:
        return self.description(role).output

    @property
    def frame_size(self) -> int:
        return max(self.description(role).frame_size for role in self.predictors)

    @property
    def keras_models(self) -> list[keras.Model]:
        return [self._open(path) for path in set(self._paths.values()) if path.is_file()]

    def classify(
        self, roles: Iterable[str], frame_of: Callable[[int], tf.Tensor], for_heat: bool
    ) -> dict[str, ClassOutput]:
        """In a graph. `frame_of` gives the photograph's frame of a size.

        `ClassOutput.heat` may be called only with `for_heat`.
        """

        @cache
        def shared_pass(path: Path) -> dict[str, tf.Tensor]:
            model = self._open(path)
            frame = frame_of(model.input_shape[1])
            if not for_heat:  # Signatures that call one function share its weights.
                return self._frozen(model)(frame[None])
            with constant_weights(model):
                return model(tf.cast(frame[None], tf.float32), training=False)

        def output(role: str) -> ClassOutput:
            if self._is_shared(role):
                outputs = shared_pass(self._paths[role])
                p = outputs[role][0]
                return ClassOutput(
                    p, partial(heat_of, tf.math.log(p + 1e-30), maps=outputs["maps"])
                )
            predictor = self.predictors[role]
            frame = frame_of(predictor.description.frame_size)
            explain = predictor.model and for_heat and grad_cam(predictor.model, self.output(role))
            heat = (lambda direction: explain(frame, direction)["heat"]) if explain else None
            return ClassOutput(predictor.forward(frame[None])[0], heat)

        return {role: output(role) for role in roles}


def _fingerprint(paths: Mapping[str, Path]) -> str:
    return short_hash(repr([(role, digests_of(paths[role])) for role in sorted(paths)]), 6)
