"""RCAR-UNet (Sun et al. 2023), with the baselines and ablations of its paper."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import layers

from fundus_tf.layers.attention import RoughChannelAttention, SqueezeExcitation
from fundus_tf.layers.base import Tensor, require
from fundus_tf.layers.unpooling import MaxUnpooling

# name: (residual blocks, how the decoder meets the encoder)
VARIANTS = {
    "rcar-unet": (True, "rough"),
    "se-resunet": (True, "squeeze"),
    "rca-unet": (False, "rough"),
    "attention-unet": (False, "gate"),
    "unet": (False, "copy"),
    "segnet": (False, "unpool"),
    "fcn": (False, "scores"),
}


@dataclass(frozen=True)
class _Block:
    """Two 3 x 3 convolutions, with a 1 x 1 shortcut around them if residual."""

    residual: bool
    batch_norm: bool
    dropout: float

    def __call__(self, x: Tensor, width: int, name: str) -> Tensor:
        h = layers.ReLU()(self._convolve(x, width, f"{name}_1"))
        if self.dropout:
            h = layers.Dropout(self.dropout)(h)
        h = self._convolve(h, width, f"{name}_2")
        if self.residual:
            h = layers.Add()([h, layers.Conv2D(width, 1, name=f"{name}_shortcut")(x)])
        return layers.ReLU(name=name)(h)

    def _convolve(self, x: Tensor, width: int, name: str) -> Tensor:
        x = layers.Conv2D(width, 3, padding="same", use_bias=not self.batch_norm, name=name)(x)
        if self.batch_norm:
            x = layers.BatchNormalization(momentum=0.97, epsilon=1e-5, name=f"{name}_norm")(x)
        return x


def _attention_gate(skip: Tensor, up: Tensor) -> Tensor:
    """Oktay et al.'s gate, at one resolution."""
    inner = max(skip.shape[-1] // 2, 1)
    joined = layers.Add()([layers.Conv2D(inner, 1)(skip), layers.Conv2D(inner, 1)(up)])
    return layers.Multiply()(
        [skip, layers.Conv2D(1, 1, activation="sigmoid")(layers.ReLU()(joined))]
    )


def rcar_unet(
    channels: int = 1,
    widths: Sequence[int] = (32, 64, 128),
    *,
    variant: str = "rcar-unet",
    batch_norm: bool = False,
    dropout: float = 0.2,
    ratio: int = 16,
    ordered: bool = True,
    window: int | None = None,
) -> keras.Model:
    """Maps (height, width, channels) to logits of (background, vessel). Defaults are the paper's.

    Args:
        channels: Channels of the enhanced image.
        widths: Filters at each level, finest first. Each further level halves the size.
        variant: A key of `VARIANTS`.
        batch_norm: Normalise after each 3 x 3 convolution.
        dropout: Rate between a block's two convolutions.
        ratio: Channels for each hidden unit of the channel attention.
        ordered: Sort the rough neurons' outputs into an upper and a lower bound.
        window: Input pixels that channel attention pools over; None for the whole input.
    """
    require(variant in VARIANTS, "variant", f"one of {', '.join(VARIANTS)}", variant)
    residual, link = VARIANTS[variant]
    block = _Block(residual, batch_norm, dropout)

    image = x = keras.Input((None, None, channels), name="enhanced")
    skips = []
    for level, width in enumerate(widths[:-1]):
        skips.append(block(x, width, f"encoder_{level}"))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, widths[-1], "bottom")
    if link == "scores":
        return keras.Model(image, _sum_of_scores(x, skips), name="network")

    for level in reversed(range(len(skips))):
        skip, width, span = skips[level], widths[level], window and window >> level
        if link == "unpool":
            x = MaxUnpooling()([layers.Conv2D(width, 1)(x), skip])
        else:
            up = layers.Conv2DTranspose(width, 2, strides=2, name=f"up_{level}")(x)
            if link == "rough":
                skip = RoughChannelAttention(ratio, span, ordered)([skip, up])
            elif link == "squeeze":
                skip = SqueezeExcitation(ratio, span)([skip, up])
            elif link == "gate":
                skip = _attention_gate(skip, up)
            x = layers.Concatenate()([skip, up])
        x = block(x, width, f"decoder_{level}")
    return keras.Model(image, layers.Conv2D(2, 1, name="logits")(x), name="network")


def _sum_of_scores(bottom: Tensor, skips: list[Tensor]) -> Tensor:
    """FCN's head: class scores are upsampled, and those of each finer level added."""
    scores = layers.Conv2D(2, 1)(bottom)
    for skip in reversed(skips):
        up = layers.Conv2DTranspose(2, 4, strides=2, padding="same")(scores)
        scores = layers.Add()([up, layers.Conv2D(2, 1)(skip)])
    return scores
