import cv2
import keras
import numpy as np
import pytest
from drawings import draw_fundus
from scipy.special import expit

from fundus_tf import layers
from fundus_tf.training.loop.muon import ConvolutionMuon, orthogonalise

RANDOM = np.random.default_rng(0)


def noise(*shape, high=1.0):
    return RANDOM.uniform(0, high, shape).astype("float32")


def pointwise_network():
    """Logits of (0, x), so the answer is sigmoid(x) however the image is cut up."""
    network = keras.Sequential([keras.Input((None, None, 1)), keras.layers.Conv2D(2, 1)])
    network.set_weights([np.array([[[[0.0, 1.0]]]]), np.zeros(2)])
    return network


IMAGE, GREY, MAPS = noise(2, 16, 16, 3, high=255), noise(2, 16, 16, 1, high=255), noise(2, 8, 8, 4)
LOGITS, TARGETS = noise(2, 3), np.eye(3, dtype="float32")[:2]
BOXES = np.float32([[[0, 0, 0.5, 1], [0.25, 0.5, 1, 1]]] * 2)
CASES = {
    "BoxesAbove": ({"threshold": 0.85, "resolution": 16, "smallest": 0.2}, [MAPS]),
    "ByImage": ({"count": 2}, [LOGITS]),
    "Calibrated": ({"scale": 2.0, "offsets": (0, 1, 2)}, [LOGITS]),
    "CentreLoss": ({"weight": 0.1, "rate": 0.2}, [noise(2, 4), TARGETS]),
    "ClassLoss": ({"focal": 2.0, "ordinal": 1.0}, [LOGITS, TARGETS]),
    "Crops": ({"size": 6}, [IMAGE, BOXES]),
    "FoldedConvolution": (
        {"kernel_shape": (3, 3, 4, 1), "strides": (2, 2), "padding": "valid", "depthwise": True},
        [MAPS],
    ),
    "GaussianDifference": ({"sigma": 0.1, "masked": True, "keep": 0.5}, [IMAGE]),
    "GraphReasoning": ({"grid": 2}, [MAPS] * 3),
    "HintLoss": ({"weight": 2.0}, [MAPS, IMAGE]),
    "MeanOverMirrors": ({}, [noise(8, 3)]),
    "MirrorImages": ({}, [IMAGE]),
    "NumberLoss": ({"weight": 0.5}, [noise(2, 1)] + [noise(2, 1)] * 2),
    "SpotCentre": ({}, [GREY]),
    "RandomBoxes": ({"count": 2, "side": 0.3, "seed": 1}, [IMAGE]),
    "RandomColour": ({"strength": 0.5, "seed": 1}, [IMAGE]),
    "RandomView": ({"rotation": 30, "zoom": 1.2, "fill": 128, "seed": 1}, [IMAGE]),
    "RankingLoss": ({"margin": 0.5}, [noise(2, 2), noise(2, 2, 3), TARGETS]),
    "Saliency": ({"inside": True}, [IMAGE]),
    "SharedDilations": ({"filters": 2, "rates": (1, 3)}, [MAPS]),
    "SupportVectors": ({"count": 5, "gamma": 0.5}, [LOGITS]),
    "TopChannels": ({"count": 2, "dropout": 0.5, "seed": 1}, [MAPS, noise(2, 4)]),
    "TopPooling": ({"count": 3}, [MAPS]),
    "UnitRange": ({}, [MAPS]),
    "Clahe": ({"clip_limit": 3.0, "tiles": 2}, [GREY]),
    "Described": ({"description": {"classes": ["a", "b"]}}, [GREY]),
    "GammaCorrection": ({"gamma": 2.0}, [GREY]),
    "GreenChannel": ({}, [IMAGE]),
    "InsideField": ({}, [GREY, IMAGE]),
    "LocalContrast": ({"cell": 2}, [IMAGE]),
    "MaxUnpooling": ({}, [noise(2, 4, 4, 4), MAPS]),
    "MinMaxStretch": ({}, [GREY]),
    "RandomIntensity": ({"strength": 0.5, "seed": 1}, [IMAGE]),
    "RandomPatches": ({"size": 4, "count": 3, "warp": 0.7, "zoom": 1.2, "seed": 1}, [IMAGE]),
    "RoughChannelAttention": ({"ratio": 2, "window": 4, "ordered": False}, [MAPS, MAPS]),
    "RoughNeuron": ({"ratio": 2, "ordered": False}, [noise(2, 4), noise(2, 4)]),
    "Segmenter": ({"network": pointwise_network(), "patch_size": 8, "stride": 3}, [GREY / 255]),
    "SqueezeExcitation": ({"ratio": 2, "window": 4}, [MAPS, MAPS]),
    "Standardised": ({}, [IMAGE]),
    "HighestPeak": ({"reach": 0.3}, [GREY]),
    "WindowRound": ({"diameters": 2.0, "smallest": 0.2}, [GREY / 255, noise(2, 3)]),
    "CutWindow": ({"size": 6}, [IMAGE, noise(2, 3) + 0.1]),
    "PasteWindow": ({"size": 20}, [MAPS, noise(2, 3) + 0.1]),
    "BinaryLoss": ({"dice": 0.5}, [noise(2, 8, 8, 2), noise(2, 8, 8, 2), noise(2, 2)]),
}


@pytest.mark.parametrize("name", layers.__all__)
def test_every_layer_knows_its_shape_and_survives_saving(name, tmp_path):
    arguments, arrays = CASES[name]
    inputs = [keras.Input(array.shape[1:]) for array in arrays]
    outputs = getattr(layers, name)(**arguments)(inputs if len(inputs) > 1 else inputs[0])
    model = keras.Model(inputs, outputs)
    # Some weights start at zero, and zeros would survive anything.
    model.set_weights([noise(*w.shape) - 0.4 * (w.name != "variance") for w in model.weights])
    model.save(tmp_path / "layer.keras")
    loaded = keras.saving.load_model(tmp_path / "layer.keras")
    before, after = (keras.tree.flatten(m(arrays, training=True)) for m in (model, loaded))
    for promised, one, other in zip(model.outputs, before, after, strict=True):
        assert promised.shape[1:] == one.shape[1:]
        assert np.ptp(one) > 0
        np.testing.assert_array_equal(one, other)
    np.testing.assert_array_equal(model.losses, loaded.losses)
    assert all(loss > 0 for loss in model.losses)
    assert bool(model.losses) == name.endswith("Loss")


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("Clahe", "tiles", 0),
        ("GammaCorrection", "gamma", 0),
        ("RandomPatches", "zoom", 0.5),
        ("RoughChannelAttention", "ratio", 0),
        ("Segmenter", "stride", 9),
    ],
)
def test_wrong_arguments_are_named(name, argument, value):
    with pytest.raises(ValueError, match=f"Received: {argument}={value}"):
        getattr(layers, name)(**{**CASES[name][0], argument: value})


@pytest.mark.parametrize(("clip_limit", "tiles"), [(2.0, 8), (4.0, 4), (40.0, 2)])
def test_clahe_is_opencvs(clip_limit, tiles):
    images = np.stack([draw_fundus(seed, (320, 384), 150)[0][..., 1] for seed in range(2)])
    found = layers.Clahe(clip_limit, tiles)(images[..., None].astype("float32")).numpy()[..., 0]
    expected = [cv2.createCLAHE(clip_limit, (tiles, tiles)).apply(image) for image in images]
    assert np.abs(found - expected).max() <= 1
    assert np.mean(found == expected) > 0.99


def test_green_stretch_and_gamma_by_hand():
    pixels = np.array([[[[9, 10, 9], [0, 20, 0], [255, 50, 255]]]], "float32")
    stretched = layers.MinMaxStretch()(layers.GreenChannel()(pixels))
    np.testing.assert_allclose(np.ravel(layers.GammaCorrection(2.0)(stretched)), [0, 0.5, 1], 1e-6)


def test_local_contrast_leaves_no_ring_at_the_rim():
    inside = draw_fundus()[2]
    plain = (inside[None, ..., None] * [200, 100, 40]).astype("float32")
    enhanced = layers.LocalContrast(8)(plain).numpy()
    assert np.abs(enhanced).max() < 1e-3


@pytest.mark.parametrize("ordered", [True, False])
def test_rough_attention_follows_its_equations(ordered):
    encoder, decoder = noise(3, 6, 6, 8), noise(3, 6, 6, 8)
    layer = layers.RoughChannelAttention(ratio=2, ordered=ordered)
    layer.build([encoder.shape, decoder.shape])
    layer.alpha.assign(0.9)
    layer.beta.assign(0.2)

    def neuron(chain, pooled):
        (w1, b1), (w2, b2) = (dense.get_weights() for dense in chain)
        return expit(np.maximum(pooled @ w1 + b1, 0) @ w2 + b2)

    upper = neuron(layer.neuron.upper, (encoder + decoder).max(axis=(1, 2)))
    lower = neuron(layer.neuron.lower, (encoder + decoder).mean(axis=(1, 2)))
    if ordered:
        upper, lower = np.maximum(upper, lower), np.minimum(upper, lower)
    expected = encoder * (0.9 * upper + 0.2 * lower)[:, None, None]
    np.testing.assert_allclose(layer([encoder, decoder]), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", [layers.RoughChannelAttention, layers.SqueezeExcitation])
def test_a_window_gates_a_large_image_as_it_would_its_patches(kind):
    layer, image = kind(ratio=2, window=5), noise(1, 10, 15, 4)
    patch = image[:, 5:, 5:10]
    whole, alone = layer([image, image]), layer([patch, patch])
    np.testing.assert_allclose(whole[0, 7, 7], alone[0, 2, 2], rtol=1e-5)


def test_unpooling_by_hand():
    before = np.array([[1, 4, 0, 0], [2, 3, 0, 0]], "float32")[None, ..., None]
    values = np.array([[7, 9]], "float32")[None, ..., None]
    assert layers.MaxUnpooling()([values, before]).numpy()[0, ..., 0].tolist() == [
        [0, 7, 9, 0],
        [0, 0, 0, 0],
    ]


def coordinates(batch):
    """Each pixel holds its own image number, row and column."""
    return np.moveaxis(np.mgrid[:batch, :60, :70], 0, -1).astype("float32")


def test_plain_patches_are_exact_crops_in_all_eight_orientations():
    patches = layers.RandomPatches(6, count=100, seed=0)(coordinates(2)).numpy()
    assert (patches[:100, ..., 0] == 0).all()
    assert (patches[100:, ..., 0] == 1).all()
    assert (patches == patches.round()).all()
    assert all(len(np.unique(patch.reshape(-1, 3), axis=0)) == 36 for patch in patches)
    steps = np.hstack([patches[:, 1, 0] - patches[:, 0, 0], patches[:, 0, 1] - patches[:, 0, 0]])
    assert len(np.unique(steps, axis=0)) == 8


def test_warped_patches_are_turned_and_zoomed_within_bounds():
    patches = layers.RandomPatches(4, 300, warp=1.0, zoom=1.5, seed=0)(coordinates(1)).numpy()
    down, across = patches[:, 2, 1] - patches[:, 1, 1], patches[:, 1, 2] - patches[:, 1, 1]
    scale = np.linalg.norm(down, axis=1)
    np.testing.assert_allclose(np.sum(down * across, axis=1), 0, atol=1e-3)
    np.testing.assert_allclose([scale.min(), scale.max()], [1 / 1.5, 1.5], rtol=0.03)
    assert np.histogram(np.arctan2(down[:, 1], down[:, 2]), 12)[0].min() > 5


def test_intensity_changes_only_in_training():
    layer = layers.RandomIntensity(0.3, seed=0)
    np.testing.assert_array_equal(layer(MAPS), MAPS)
    assert not np.allclose(layer(MAPS, training=True), layer(MAPS, training=True))


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize("stride", [None, 3, 8])
def test_any_way_of_covering_gives_a_pointwise_networks_answer(stride, flips):
    images = noise(2, 21, 18, 1)
    found = layers.Segmenter(pointwise_network(), 8, stride, flips)(images)
    np.testing.assert_allclose(found, expit(images), rtol=1e-5)


def test_overlapping_patches_are_averaged():
    network = keras.Sequential(
        [keras.Input((None, None, 1)), keras.layers.Conv2D(2, 3, padding="same")]
    )
    image, total, count = noise(1, 11, 9, 1), np.zeros((11, 9)), np.zeros((11, 9))
    for top in (0, 4, 5):
        for left in (0, 3):
            window = np.s_[top : top + 6, left : left + 6]
            total[window] += keras.ops.softmax(network(image[:, *window])).numpy()[0, ..., 1]
            count[window] += 1
    found = layers.Segmenter(network, 6, 4)(image).numpy()[0, ..., 0]
    np.testing.assert_allclose(found, total / count, rtol=1e-5)


def test_binary_loss_by_hand():
    layer = layers.BinaryLoss(dice=2.0)
    layer([np.zeros((1, 1, 2, 1), "float32"), np.array([[[[1.0], [0.0]]]], "float32")])
    # Both probabilities are 1/2: overlap 2 * 0.5 / (0.25 + 0.25 + 1 + 1).
    assert float(layer.losses[0]) == pytest.approx(np.log(2) + 2 * (1 - 0.4))


@pytest.mark.parametrize("shape", [(72, 16), (8, 24)])
def test_orthogonalising_keeps_directions_and_evens_their_lengths(shape):
    matrix = RANDOM.normal(size=shape).astype("float32")
    u, _, vt = np.linalg.svd(matrix, full_matrices=False)
    in_own_basis = u.T @ orthogonalise(keras.ops.convert_to_tensor(matrix)).numpy() @ vt.T
    np.testing.assert_allclose(in_own_basis, np.diag(np.diag(in_own_basis)), atol=1e-3)
    np.testing.assert_allclose(np.diag(in_own_basis), 1, atol=0.35)


def test_muon_steps_a_kernel_downhill_by_a_fifth_of_the_rate():
    kernel, gradient = keras.Variable(np.zeros((3, 3, 8, 8), "float32")), noise(3, 3, 8, 8) - 0.5
    ConvolutionMuon(1.0, weight_decay=0.0).apply([keras.ops.convert_to_tensor(gradient)], [kernel])
    assert np.sqrt(np.mean(kernel.numpy() ** 2)) == pytest.approx(0.2, rel=0.3)
    assert np.corrcoef(kernel.numpy().ravel(), gradient.ravel())[0, 1] < -0.9
