"""The classifiers' layers, against answers worked by hand or by other libraries."""

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from drawings import draw_fundus
from PIL import Image
from scipy import ndimage
from scipy.special import softmax
from skimage.color import rgb2lab
from sklearn.svm import SVC

from fundus_tf import layers
from fundus_tf.datasets.pipeline import balanced_order
from fundus_tf.models.quality import svm_layer

RANDOM = np.random.default_rng(0)
FRAME = draw_fundus(0, (128, 128), 62)[0].astype("float32")


def loss_of(layer, *inputs, **options):
    layer([np.array(x, "float32") for x in inputs], **options)
    return float(layer.losses[0])


def test_gaussian_difference_is_opencvs():
    frame = cv2.resize(FRAME, (512, 512))
    blurred = cv2.GaussianBlur(frame, (0, 0), 10, borderType=cv2.BORDER_REFLECT)
    expected = np.clip(4 * frame - 4 * blurred + 128, 0, 255)
    np.testing.assert_allclose(layers.GaussianDifference()(frame[None])[0], expected, atol=0.1)


def test_masked_gaussian_difference_leaves_no_ring():
    disc = (FRAME > 0).any(axis=-1, keepdims=True) * np.float32([180, 90, 40])
    np.testing.assert_allclose(layers.GaussianDifference(masked=True)(disc[None]), 128, atol=0.1)


def test_random_views_mirror_turn_and_magnify_about_the_centre():
    images = np.zeros((64, 33, 33, 1), "float32")
    images[:, 16, 24] = 1

    def places(**arguments):
        views = layers.RandomView(seed=0, **arguments)(images, training=True).numpy()
        return np.array([ndimage.center_of_mass(view[..., 0]) for view in views]) - 16

    assert set(map(tuple, places(rotation=0).round())) == {(0, 8), (0, -8)}
    turned = places(flip=False)
    np.testing.assert_allclose(np.hypot(*turned.T), 8, atol=0.3)
    assert len(set(map(tuple, np.sign(turned.round())))) >= 4
    zoomed = places(flip=False, rotation=0, zoom=1.5)[:, 1]
    assert 7.8 < zoomed.min() < 9 and 11 < zoomed.max() < 12.2
    np.testing.assert_array_equal(layers.RandomView()(images), images)


def test_random_colour_keeps_the_surround_black_and_the_field_not():
    frames = np.maximum(FRAME, (FRAME > 0).any(axis=-1, keepdims=True))[None].repeat(8, axis=0)
    changed = layers.RandomColour(0.5, seed=0)(frames, training=True).numpy()
    np.testing.assert_array_equal(changed > 0, frames > 0)
    assert changed.mean(axis=(1, 2, 3)).std() > 5


def test_top_pooling_by_hand():
    maps = np.arange(18, dtype="float32").reshape(1, 3, 3, 2)
    np.testing.assert_allclose(layers.TopPooling(2)(maps), [[15, 16]])


def test_class_losses_by_hand():
    logits, target = np.log([[0.5, 0.3, 0.2]]), [[0, 0, 1]]
    assert loss_of(layers.ClassLoss(), logits, target) == pytest.approx(-np.log(0.2))
    assert loss_of(layers.ClassLoss(focal=2), logits, target) == pytest.approx(-0.64 * np.log(0.2))
    far = loss_of(layers.ClassLoss(ordinal=1), logits, target)
    assert far == pytest.approx(0.5**2 + 0.8**2 - np.log(0.2))
    twice = np.stack([logits, logits], axis=1)
    assert loss_of(layers.ClassLoss(), twice, target) == pytest.approx(-2 * np.log(0.2))


def test_centres_follow_their_class_only_in_training():
    layer, batch = layers.CentreLoss(weight=1.0), ([[2, 0], [4, 0]], [[1, 0], [1, 0]])
    assert loss_of(layer, *batch) == pytest.approx((4 + 16) / 4)
    np.testing.assert_array_equal(layer.centres, 0)
    loss_of(layer, *batch, training=True)
    np.testing.assert_allclose(layer.centres, [[0.5 * 6 / 3, 0], [0, 0]])


def test_ranking_loss_is_linear_in_the_best_and_worst_scores():
    logits = np.log([[[0.2, 0.8], [0.9, 0.1], [0.5, 0.5]]])
    found = loss_of(layers.RankingLoss(), [[0.9, 0.6, 0.2]], logits, [[0, 1]])
    assert found == pytest.approx(3 - 2 * (0.9 - 0.6))


def test_top_channels_are_in_order_and_dropout_only_reorders():
    maps = np.arange(4, dtype="float32") * np.ones((200, 2, 2, 1), "float32")
    scores = np.float32([[0.1, 0.9, 0.3, 0.5]] * 200)
    layer = layers.TopChannels(2, 0.25, seed=0)
    chosen, kept = layer([maps, scores])
    np.testing.assert_allclose([chosen[0, 0, 0], kept[0]], [[1, 3], [0.9, 0.5]])
    chosen, kept = (x.numpy() for x in layer([maps, scores], training=True))
    np.testing.assert_allclose(kept, scores[0][chosen[:, 0, 0].astype(int)])
    assert 0.65 < np.mean(chosen[:, 0, 0, 0] == 1) < 0.85


@pytest.mark.parametrize("seed", range(3))
def test_boxes_bound_the_enlarged_map(seed):
    maps = np.random.default_rng(seed).random((1, 7, 7, 6), "float32") ** 12
    maps /= maps.max(axis=(1, 2)) + 1e-6
    boxes = layers.BoxesAbove(resolution=224, smallest=0.01)(maps).numpy()[0] * 224
    for box, channel in zip(boxes, np.moveaxis(maps[0], -1, 0), strict=True):
        left, top, width, height = cv2.boundingRect(
            np.uint8(cv2.resize(channel, (224, 224)) >= 0.5)
        )
        np.testing.assert_allclose(box, [top, left, top + height, left + width], atol=1.01)


def test_an_empty_map_gives_the_whole_image_and_a_dot_the_smallest_box():
    maps = np.zeros((1, 32, 32, 2), "float32")
    maps[0, 0, 31, 1] = 1
    boxes = layers.BoxesAbove(resolution=32, smallest=0.25)(maps)
    np.testing.assert_allclose(boxes[0], [[0, 0, 1, 1], [0, 0.75, 0.25, 1]])


@pytest.mark.parametrize("size", [16, 96])
def test_crops_are_pillows(size):
    boxes = np.float32([[[0.25, 0.125, 0.75, 0.5], [0, 0, 1, 1]]])
    crops = layers.Crops(size)([FRAME[None], boxes]).numpy()
    for crop, (top, left, bottom, right) in zip(crops, boxes[0] * 128, strict=True):
        green = Image.fromarray(FRAME[..., 1])
        expected = green.resize((size, size), Image.Resampling.BILINEAR, (left, top, right, bottom))
        np.testing.assert_allclose(crop[..., 1], expected, atol=0.01)


def test_graph_reasoning_follows_its_formulas():
    keys, guide, values = RANDOM.normal(size=(3, 1, 8, 8, 3)).astype("float32")
    layer = layers.GraphReasoning()
    found = layer([keys, guide, values]).numpy().reshape(64, 3)
    bins = [slice(1, 3), slice(2, 4), slice(4, 6), slice(5, 7)]  # The middle four of six.
    anchors = np.array([(keys * guide)[0, y, x].mean((0, 1)) for y in bins for x in bins])
    projection = softmax(anchors @ keys.reshape(64, 3).T, axis=0)
    adjacency, kernel = layer.get_weights()
    vertices = (np.eye(16) - adjacency) @ projection @ values.reshape(64, 3) @ kernel
    np.testing.assert_allclose(found, projection.T @ np.maximum(vertices, 0), atol=1e-4)


def test_saliency_is_achantas():
    lab = rgb2lab(FRAME / 255)
    kernel = np.outer(*[[1, 4, 6, 4, 1]] * 2)[..., None] / 256
    distance = np.linalg.norm(
        ndimage.convolve(lab, kernel, mode="mirror") - lab.mean((0, 1)), axis=-1
    )
    found = layers.Saliency()(FRAME[None])[0, ..., 0]
    np.testing.assert_allclose(found, distance / distance.max(), atol=1e-4)


@pytest.mark.parametrize(("penalty", "gamma"), [(1, 0.1), (100, 0.1), (100, 2)])
def test_the_svm_layer_is_scikit_learns(penalty, gamma):
    vectors = np.abs(RANDOM.normal(size=(500, 5120))).astype("float32")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) / np.float32(2**0.5)
    fitted = SVC(C=penalty, gamma=gamma).fit(vectors[:400], vectors[:400, 0] > vectors[:400, 1])
    found = svm_layer(fitted, vectors[:400], gamma)(vectors[350:]).numpy()
    np.testing.assert_allclose(found[:, 1], fitted.decision_function(vectors[350:]), atol=1e-4)


def test_folding_changes_neither_answers_nor_gradients():
    from fundus_tf.models.folding import fold_batch_norm

    def normalised(x):
        norm = keras.layers.BatchNormalization()
        x = norm(x)
        norm.set_weights(RANDOM.uniform(0.5, 2, (4, x.shape[-1])))
        return x

    image = keras.Input((9, 9, 3))
    x = normalised(
        keras.layers.Conv2D(4, 3, 2, use_bias=False)(keras.layers.ZeroPadding2D(1)(image))
    )
    x = normalised(
        keras.layers.DepthwiseConv2D(3, use_bias=False)(keras.layers.ZeroPadding2D(1)(x))
    )
    shared = keras.layers.Conv2D(4, 1, use_bias=False)(x)
    model = keras.Model(image, normalised(shared) + shared)
    folded = fold_batch_norm(model)
    assert [type(layer).__name__ for layer in folded.layers[1:4]] == [
        *("ZeroPadding2D", "FoldedConvolution", "FoldedConvolution")
    ]
    images, results = RANDOM.normal(size=(2, 9, 9, 3)).astype("float32"), []
    for each in (model, folded):
        with tf.GradientTape() as tape:
            answer = each(images)
        results.append([answer, *tape.gradient(answer, each.trainable_weights[:6])])
    for one, other in zip(*results, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4)


def test_balanced_order_has_every_image_and_even_classes():
    labels = RANDOM.permutation(np.repeat([0, 1, 2], [600, 90, 35]))
    order = balanced_order(["set"] * len(labels), labels, 1, 0)
    assert len(set(order)) == len(labels)
    np.testing.assert_allclose(np.bincount(labels[order]), 600, rtol=0.03)
