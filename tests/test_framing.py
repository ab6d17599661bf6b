from contextlib import suppress

import cv2
import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from drawings import dice, draw_fundus, sample_photograph, save
from PIL import Image

from fundus_tf.assets import SAMPLE
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.errors import ImageError
from fundus_tf.images import framing
from fundus_tf.images.photographs import photograph_from_array, read_photograph


def frame(pixels, size=128):
    with suppress(ImageError):
        return framing.frame_photograph(photograph_from_array(pixels), size)
    return None


def resized(pixels, inside, width, height):
    def shrink(array):
        return cv2.resize(array, (width, height), interpolation=cv2.INTER_AREA)

    return shrink(pixels), shrink(inside.astype("float32")) > 0.5


def scaled(pixels, factor):
    return (pixels * np.array(factor, float)).clip(0, 255).astype("uint8")


def captioned(pixels):
    pixels = pixels.copy()
    for corner in ((4, 24), (4, 50), (480, 460)):
        cv2.putText(pixels, "ID 0123 OD", corner, 0, 0.7, (255, 255, 255), 2)
    return pixels


def padded(pixels, inside, widths, colour):
    return np.pad(pixels, [*widths, (0, 0)], constant_values=colour), np.pad(inside, widths)


CHANGES = {
    "plain": lambda p, m: (p, m),
    "dark": lambda p, m: (scaled(p, 0.1), m),
    "over-exposed": lambda p, m: (scaled(p, 2.8), m),
    "very red": lambda p, m: (scaled(p, [1.3, 0.25, 0.05]), m),
    "greyscale": lambda p, m: (p[..., 1], m),
    "grey surround": lambda p, m: (np.where(m[..., None], p, np.uint8(120)), m),
    "white surround": lambda p, m: (np.where(m[..., None], p, np.uint8(255)), m),
    "white border": lambda p, m: padded(p, m, [(30, 30), (50, 50)], 255),
    "notch": lambda p, m: (cv2.circle(p.copy(), (478, 82), 14, (150, 70, 30), -1), m),
    "text": lambda p, m: (captioned(p), m),
    "cut off": lambda p, m: (p[80:-80], m[80:-80]),
    "cut off inside the picture": lambda p, m: padded(p[80:-80], m[80:-80], [(40, 60), (0, 0)], 0),
    "only corners left": lambda p, m: (p[60:-60, 140:-140], m[60:-60, 140:-140]),
    "filling the picture": lambda p, m: (p[100:-100, 180:-180], m[100:-100, 180:-180]),
    "squashed": lambda p, m: resized(p, m, 420, 480),
    "224 px": lambda p, m: resized(p, m, 224, 224),
}


@pytest.fixture(scope="module")
def photograph():
    pixels, _, inside = draw_fundus(shape=(480, 640), radius=220)
    return pixels, inside


@pytest.mark.parametrize("change", CHANGES)
def test_finds_the_field_of_view(photograph, change):
    pixels, inside = CHANGES[change](*photograph)
    assert dice(frame(pixels).field.mask(), inside) > 0.99


@pytest.mark.parametrize("seed", range(15))
def test_finds_any_field_and_maps_it_back(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(300, 520, 2).tolist())
    radius = min(shape) * random.uniform(0.35, 0.58)
    centre = tuple(np.array(shape) * random.uniform(0.46, 0.54, 2))
    pixels, vessels, inside = draw_fundus(seed, shape, radius, centre, random.choice([0, 90, 255]))
    framed = frame(pixels, 384)
    field = framed.field
    assert dice(field.mask(), inside) > 0.99
    assert dice(field.unframe(field.frame_mask(vessels, 384)) > 0.5, vessels) > 0.97
    core = cv2.erode(inside.astype("uint8"), np.ones((9, 9)), borderValue=0) > 0
    assert np.abs(field.unframe(framed.pixels).astype(int) - pixels)[core].mean() < 1.5


def test_any_picture_gets_a_sound_frame_or_none():
    random, found = np.random.default_rng(0), 0
    for _ in range(300):
        height, width = random.integers(64, 400, 2).tolist()
        pixels = np.full((height, width, 3), random.choice([0, 128, 255]), "uint8")
        for _ in range(random.integers(1, 4)):
            place, size = ((random.random(2) * [width, height]).astype(int) for _ in range(2))
            colour = random.integers(0, 256, 3).tolist()
            cv2.ellipse(pixels, place, size // 2, 0, 0, 360, colour, -1)
            if random.random() < 0.4:
                cv2.rectangle(pixels, place // 2, place + size, colour[::-1], -1)
        if framed := frame(pixels ^ random.integers(0, 2, pixels.shape, "uint8"), 64):
            found += 1
            assert framed.field.unframe(framed.pixels).shape == pixels.shape
            assert framed.field.mask().any()
            assert framed.field.resized((50, 70)).unframe(framed.pixels).shape == (50, 70, 3)
    assert 10 < found < 290


def test_a_squashed_copy_on_white_gives_the_same_frame(photograph):
    pixels, inside = photograph
    copy, _ = resized(np.where(inside[..., None], pixels, np.uint8(255)), inside, 400, 480)
    one, other = frame(pixels).pixels, frame(copy).pixels
    assert np.array_equal(one.any(axis=-1), one.all(axis=-1))
    assert not other[:10, :10].any()
    assert np.abs(one.astype(int) - other)[24:-24, 24:-24].mean() < 1.5


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((200, 300, 3), "uint8"),
        np.full((200, 300, 3), 255, "uint8"),
        np.full((200, 300, 3), (200, 90, 30), "uint8"),
        np.random.default_rng(0).integers(0, 256, (200, 300, 3), "uint8"),
        skimage.data.astronaut(),
        skimage.data.chelsea(),
        skimage.data.coffee(),
        skimage.data.page(),
        skimage.data.moon(),
    ],
    ids=["black", "white", "orange", "noise", "face", "cat", "cup", "page", "moon"],
)
def test_says_when_there_is_no_fundus(pixels):
    with pytest.raises(ImageError, match="no fundus"):
        framing.frame_photograph(photograph_from_array(pixels), 128)


PAIRS = {
    "side by side": lambda one, other: np.hstack([one, other]),
    "one above the other": lambda one, other: np.vstack([one, other]),
    "one dark": lambda one, other: np.hstack([one, other // 4]),
    "touching": lambda one, other: np.hstack([one[:, 100:-100], other[:, 100:-100]]),
    "grey": lambda one, other: np.hstack([one, other])[..., 1],
    "on white": lambda one, other: np.hstack([np.where(x > 0, x, 255) for x in (one, other)]),
    "four": lambda one, other: np.tile(one, (2, 2, 1)),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_several_eyes_in_one_picture_are_not_cropped_to_one(photograph, pair):
    pixels = PAIRS[pair](photograph[0], photograph[0][:, ::-1]).astype("uint8")
    with pytest.raises(ImageError, match="several fields") as refusal:
        framing.frame_photograph(photograph_from_array(pixels), 128)
    assert refusal.value.status == "unsupported"


def test_a_shadow_or_a_label_is_no_second_eye(photograph):
    shadow = 1 - np.exp(-(np.linspace(-6, 6, 640) ** 4))[:, None]
    labelled = np.hstack([photograph[0], np.zeros((480, 400, 3), "uint8")])
    labelled[80:400, 680:1000] = 255
    assert frame(np.uint8(photograph[0] * shadow)) and frame(labelled)


def test_a_caption_in_colour_leaves_a_picture_grey(photograph):
    grey = np.dstack([photograph[0][..., 1]] * 3)
    cv2.putText(grey, "OD red-free", (150, 140), 0, 1.5, (255, 255, 0), 4)
    for pixels, expected in ((grey, True), (photograph[0], False)):
        framed = frame(pixels)
        assert framed.is_grey == bool(framing.is_grey(framed.pixels)) == expected


@pytest.mark.parametrize("contrast", [1, 2, 4])
def test_grey_retina_with_no_rim_is_framed_at_any_contrast(contrast):
    green = sample_photograph()[140:560, 110:530, 1].astype("float32")
    stretched = (green - green.mean()) * contrast + 128
    assert frame(stretched.clip(0, 255).astype("uint8")).field.mask().all()


@pytest.mark.parametrize("name", ["brick", "camera", "grass", "gravel", "coins"])
def test_other_grey_textures_are_no_retina(name):
    assert frame(getattr(skimage.data, name)()) is None


@pytest.mark.parametrize(("size", "side"), [(1000, 1411), (705, 706), (352, 353), (128, 177)])
def test_files_and_graphs_decode_jpeg_alike(size, side):
    path = SAMPLE
    photograph = read_photograph(path, size)
    pixels, shape = framing.decode_jpeg(tf.constant(path.read_bytes()), size)
    assert photograph.pixels.shape == (side, side, 3)
    assert photograph.shape == tuple(shape.numpy()) == (1411, 1411)
    assert np.abs(pixels.numpy().astype(int) - photograph.pixels).max() <= 1


def test_reduced_decoding_gives_the_frame_of_full_decoding():
    full, reduced = (
        framing.frame_photograph(read_photograph(SAMPLE, size), 320) for size in (None, 320)
    )
    assert np.abs(np.subtract(full.field.box, reduced.field.box)).max() <= 2
    assert np.abs(full.pixels.astype(int) - reduced.pixels).mean() < 1.5


def test_the_resampling_is_pillows_lanczos(photograph):
    framed = frame(photograph[0])
    top, left, bottom, right = framed.field.box
    box = (left, top, right, bottom)
    expected = Image.fromarray(photograph[0]).resize((128, 128), Image.Resampling.LANCZOS, box)
    assert np.abs(framed.pixels.astype(int) - expected)[24:-24, 24:-24].max() <= 1


def test_the_cache_follows_content_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("FUNDUS_TF_CACHE", str(tmp_path / "cache"))
    path = save(tmp_path / "eye.png", draw_fundus(1)[0])
    first = cached_frame(path, 64)
    assert cached_frame(path, 64).field == first.field
    (entry,) = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:100])
    assert np.array_equal(cached_frame(path, 64).pixels, first.pixels)
    save(path, draw_fundus(2)[0])
    assert not np.array_equal(cached_frame(path, 64).pixels, first.pixels)
