"""Pretrained networks by name, all in one form: 0-255 pixels in, the stages' maps out."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

import keras

from fundus_tf.errors import FundusError, first_line
from fundus_tf.models.blocks import conv_norm
from fundus_tf.models.folding import fold_batch_norm
from fundus_tf.models.resnest import load_timm_weights, resnest50

BACKBONE = "backbone"
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_IMAGENET_SCALING = (
    [1 / (255 * spread) for spread in _IMAGENET[1]],
    [-mean / spread for mean, spread in zip(*_IMAGENET, strict=True)],
)
# What a backbone's name has to hold. Any other is one of KerasHub's, with a pyramid of maps.
_FAMILIES = {"tiny": r"^tiny$", "resnest": r"resnest|\.safetensors$", "vgg": "vgg"}


def family_of(name: str) -> str:
    found = (family for family, pattern in _FAMILIES.items() if re.search(pattern, name, re.I))
    return next(found, "pyramid")


def backbone(
    name: str,
    frozen_stages: int = 0,
    batch_statistics: bool = False,
    returned: slice = slice(-3, None),
) -> keras.Model:
    """Returns the maps at 1/8, 1/16 and 1/32 of the image's size, as a list.

    Args:
        name: A timm model on the Hugging Face Hub, a KerasHub preset or its folder, a
            `.safetensors` file of timm's `resnest50d`, or `tiny` for a small random network.
        frozen_stages: The layers down to 1 / 2**frozen_stages of the size are not trained.
        batch_statistics: Normalise by each batch, not by the statistics of pretraining.
        returned: Other stages to return, of all that the network has.
    """
    stages, scaling = _stages(name)
    if not batch_statistics:
        stages = fold_batch_norm(stages)
    # The last output is stage 5. Networks differ in how many of the first they have.
    frozen = stages.outputs[: max(len(stages.outputs) - 5 + frozen_stages, 0)]
    for layer in keras.Model(stages.input, frozen[-1]).layers if frozen else ():
        layer.trainable = False
    image = keras.Input((None, None, 3))
    kept = keras.Model(stages.input, stages.outputs[returned], name="stages")
    return keras.Model(image, kept(keras.layers.Rescaling(*scaling)(image)), name=BACKBONE)


def _stages(name: str) -> tuple[keras.Model, tuple[Any, Any]]:
    if family_of(name) == "tiny":
        return _tiny(), _IMAGENET_SCALING
    if family_of(name) == "resnest":
        return _resnest(name), _IMAGENET_SCALING
    network = from_hub("Backbone", name)
    levels = getattr(network, "pyramid_outputs", {})
    if not {"P3", "P4", "P5"} <= set(levels):
        raise FundusError(f"{name} has no maps at 1/8, 1/16 and 1/32, so it cannot be a backbone.")
    stages = [levels[level] for level in ("P1", "P2", "P3", "P4") if level in levels]
    # A DenseNet's P5 comes before its last normalisation.
    return keras.Model(network.input, [*stages, network.output]), input_scaling(name)


def _tiny() -> keras.Model:
    stages = [keras.Input((None, None, 3))]
    for filters in (8, 8, 16, 16, 32):
        stages.append(conv_norm(stages[-1], filters, 3, 2))
    return keras.Model(stages[0], stages[1:])


def _resnest(name: str) -> keras.Model:
    import huggingface_hub
    from safetensors.numpy import load_file

    model = resnest50()
    try:
        path = Path(name).expanduser()
        if path.suffix != ".safetensors":
            path = Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
        load_timm_weights(model, load_file(path))
    except Exception as error:  # As in `from_hub`.
        raise _unavailable(name, error) from None
    return model


def input_scaling(name: str) -> tuple[Any, Any]:
    """The factors and offsets that take 0-255 pixels to what a preset was trained on."""
    converter = from_hub("ImageConverter", name)
    return converter.scale or 1.0, converter.offset or 0.0


def from_hub(kind: str, name: str, **options: Any) -> Any:
    """KerasHub's `kind.from_preset`. A failure is an error, and never random weights."""
    import keras_hub  # Slow to import, and trained models do not need it.

    folder = Path(name).expanduser()
    on_hub = name.count("/") == 1 and not folder.exists()
    maker = getattr(keras_hub.models, kind, None) or getattr(keras_hub.layers, kind)
    try:
        # Some converters print a line for each weight.
        with contextlib.redirect_stdout(io.StringIO()):
            return maker.from_preset(f"hf://{name}" if on_hub else str(folder), **options)
    except Exception as error:  # The network, the hub and a cut-off file each have their own.
        raise _unavailable(name, error) from None


def _unavailable(name: str, error: Exception) -> FundusError:
    return FundusError(
        f"The backbone {name} cannot be loaded ({first_line(error)})\nCheck its name and the "
        "network, or name another or a downloaded copy with --set backbone=..."
    )
