"""Rewrites a pretrained network so that it fine-tunes with fixed statistics."""

from collections import Counter
from typing import Any

import keras
from keras.layers import BatchNormalization, Conv2D, DepthwiseConv2D, ZeroPadding2D

from fundus_tf.layers import FoldedConvolution
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import all_layers


def fold_batch_norm(model: keras.Model) -> keras.Model:
    """The same function, with each convolution and the normalisation after it as one layer.

    Other batch normalisations are frozen.
    """
    steps = [step for step in model.operations if not isinstance(step, keras.layers.InputLayer)]
    uses = Counter(id(x) for step in steps for x in keras.tree.flatten(step.input))
    uses.update(id(x) for x in model.outputs)
    # The step before each one, where nothing else needs the tensor between them.
    makers = {id(step.output): step for step in steps if uses[id(step.output)] == 1}
    replaced: dict[int, Any] = {}
    for norm in steps:
        convolution: Any = makers.get(id(norm.input))
        if isinstance(norm, BatchNormalization) and _foldable(convolution, norm):
            padding = makers.get(id(convolution.input))
            same = isinstance(padding, ZeroPadding2D) and _pads_as_same(padding, convolution)
            replaced |= {id(norm): None, id(convolution): _folded(convolution, norm, same)}
            replaced |= {id(padding): None} if same else {}

    def call(step: Any, *inputs: Tensor, **options: Any) -> Tensor:
        if id(step) not in replaced:
            return step(*inputs, **options)
        return inputs[0] if replaced[id(step)] is None else replaced[id(step)](*inputs)

    folded = keras.models.clone_model(model, clone_function=lambda step: step, call_function=call)
    for layer in all_layers(folded):
        if isinstance(layer, BatchNormalization):
            layer.trainable = False
    return folded


def _foldable(convolution: Any, norm: BatchNormalization) -> bool:
    return (
        type(convolution) in (Conv2D, DepthwiseConv2D)
        and getattr(convolution, "groups", 1) == getattr(convolution, "depth_multiplier", 1) == 1
        and convolution.dilation_rate == (1, 1)
        and convolution.activation is keras.activations.linear
        and not convolution.use_bias
        and norm.scale
        and norm.center
    )


def _pads_as_same(padding: ZeroPadding2D, convolution: Any) -> bool:
    return (
        convolution.padding == "valid"
        and convolution.strides == (1, 1)
        and padding.padding
        == tuple(((side - 1) // 2, side // 2) for side in convolution.kernel_size)
    )


def _folded(convolution: Any, norm: BatchNormalization, same: bool) -> FoldedConvolution:
    layer = FoldedConvolution(
        tuple(convolution.kernel.shape),
        convolution.strides,
        "same" if same else convolution.padding,
        isinstance(convolution, DepthwiseConv2D),
        norm.epsilon,
        name=convolution.name,
    )
    layer.build(convolution.input.shape)
    layer.set_weights(convolution.get_weights() + norm.get_weights())
    return layer
