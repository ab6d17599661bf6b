"""Makes a frame look as if a worse camera had taken it, of a less healthy eye.

These changes come before enhancement, and JPEG has no accelerator op, so they are made on the CPU,
on whole frames.
"""

import cv2
import numpy as np

# Copies are cut from a frame this much larger, so that magnified ones have real detail.
SOURCE_SCALE = 1.6


def degrade(
    frame: np.ndarray, vessels: np.ndarray, size: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A changed copy of a large `frame` and of its framed label, both of side `size`."""
    layers = np.dstack([frame.astype("float32") / 255, vessels])
    image, vessels = np.split(_rescale(layers, size, random), [3], axis=-1)
    return worsened(image, vessels[..., 0], random), vessels[..., 0]


def worsened(image: np.ndarray, vessels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From a square of floats from 0 to 1, to `uint8`. Nothing moves, and the vessels stay."""
    inside = (image[..., :1] + image[..., 1:2] + image[..., 2:]) > 0
    if random.random() < 0.4:
        image = _add_choroid(image, random)
    if random.random() < 0.6:
        image = _add_lesions(image, vessels, random)
    image = _relight(image, inside, random)
    if random.random() < 0.6:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 1.0))
    elif random.random() < 0.5:
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.5)) * random.uniform(0.3, 1.5)
    return _recorded(image, inside, random)


def through_another_camera(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another tint, tone curve, sharpness, grain and sensor shape, and no harder to read."""
    size, inside = len(frame), frame[..., :1] > 0
    if random.random() < 0.3:
        cut = int(size * random.uniform(0.02, 0.1))
        inside[:cut] = inside[size - cut :] = False
    curves = np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.uniform(-0.25, 0.25))
    tint = np.exp(random.uniform((-0.2, -0.1, -0.7), (0.2, 0.1, 0.4)))
    image = cv2.LUT(frame, (curves * tint).astype("float32"))
    image += (image - cv2.GaussianBlur(image, (0, 0), 1)) * random.uniform(-0.5, 1.0)
    return _recorded(image, inside, random, grain=0.006)


def saved_as_jpeg(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As if it had been framed from a file of another size and of any quality."""
    side = round(len(frame) * 2 ** random.uniform(-1.5, 0.7))
    file = cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)
    file = _compress(file, int(random.integers(35, 96)))
    return np.maximum(cv2.resize(file, frame.shape[:2], interpolation=cv2.INTER_CUBIC), 1) * (
        frame > 0
    )


def _recorded(
    image: np.ndarray, inside: np.ndarray, random: np.random.Generator, grain: float = 0.012
) -> np.ndarray:
    pixels = (_add_noise(image, grain, random) * 255 + 0.5).clip(0, 255).astype("uint8")
    if random.random() < 0.5:
        pixels = _compress(pixels, int(random.integers(50, 96)))
    return np.maximum(pixels, 1) * inside


def _rescale(layers: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """A random square, as a camera with another angle of view would have taken it."""
    side = round(len(layers) * 2 ** -random.random())
    shrunk = cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA)
    spare = max(size - side, 0)
    padded = np.pad(shrunk, [(spare, spare), (spare, spare), (0, 0)])
    top, left = random.integers(len(padded) - size + 1, size=2)
    return padded[top : top + size, left : left + size]


def smooth_noise(size: int, cells: float, random: np.random.Generator) -> np.ndarray:
    """(size, size, 1) of roughly unit variance, with about `cells` bumps along a side."""
    coarse = random.standard_normal((max(int(cells), 2),) * 2, "float32")
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]


def _add_choroid(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Pale winding streaks, as the choroid's vessels show through a lightly pigmented retina."""
    size = len(image)
    streaks = np.zeros((size, size, 1), "float32")
    for _ in range(random.integers(2, 5)):
        # The streaks are the level lines of a smooth random landscape.
        heights = cv2.GaussianBlur(smooth_noise(size, random.uniform(6, 25), random), (0, 0), 4)
        streaks += np.cos(heights * random.uniform(2, 6))[..., None] ** 6 * random.uniform(0.5, 1)
    showing = (0.6 + 0.5 * smooth_noise(size, 4, random)).clip(0, 1)
    colour = np.array([random.uniform(0.7, 1.6), 1, random.uniform(0.3, 1)], "float32")
    return image * (1 + (streaks.clip(0, 1) - 0.5) * showing * colour * random.uniform(0.04, 0.25))


def _add_lesions(image: np.ndarray, vessels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Clusters of bright spots, like exudates, and of dark ones, like haemorrhages."""
    size = len(image)
    # Vessels stay visible, so that the label stays true.
    background = 1 - cv2.GaussianBlur(vessels, (0, 0), 0.8)[..., None]
    for _ in range(random.integers(2, 7)):
        grain = np.exp(random.uniform(np.log(3), np.log(60)))
        spots = smooth_noise(size, size / grain, random)
        spots += 0.4 * smooth_noise(size, 2 * size / grain, random)
        spots += 0.6 * smooth_noise(size, 7, random)
        bright = random.random() < 0.5
        level = random.uniform(1.3, 2.4) if bright else random.uniform(2.1, 2.9)
        cover = ((spots - level) * random.uniform(0.8, 4)).clip(0, 1) * background
        if bright:
            change = np.array([0.4, 1.0, random.uniform(0.2, 1.2)]) * random.uniform(0.15, 0.7)
        else:
            change = -np.array([random.uniform(0.1, 0.7), 1.0, 0.6]) * random.uniform(0.1, 0.45)
        image = image * (1 + cover * change.astype("float32"))
        if bright and grain > 12:
            # Scars and atrophy are edged with broken lines of pigment.
            edge = np.exp(-(((spots - level + 0.1) * grain / random.uniform(2, 10)) ** 2))
            broken = (smooth_noise(size, size / 12, random) + 0.5).clip(0, 1)
            image = image * (1 - edge * broken * background * random.uniform(0, 0.4)).astype(
                "float32"
            )
    return image


def _relight(image: np.ndarray, inside: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another tint, exposure, tone curve and rim, uneven light, and perhaps haze."""
    image = image * np.exp(smooth_noise(len(image), 4, random) * random.uniform(0, 0.2))
    image = image.clip(0, None) ** float(np.exp(random.uniform(-0.4, 0.4)))
    depth = cv2.distanceTransform(inside.astype("uint8"), cv2.DIST_L2, 5)[..., None]
    rim = np.exp((1 - depth.clip(0, 1000)) / random.uniform(0.5, 3)).clip(0, 1)
    image = image * (1 + rim * (smooth_noise(len(image), 6, random) * 0.4).clip(-0.9, 1))
    mean = image[inside[..., 0]].mean(axis=0)
    haze = random.uniform(0, 0.5) * random.integers(2)
    image = image * float(1 - haze) + mean * float(haze)
    green = random.uniform(0.15, 0.48)
    wanted = green * np.array([random.uniform(1.1, 2.3), 1, random.uniform(0.1, 0.9)])
    image = image * (wanted / (mean + 0.02)).astype("float32")
    red_free = random.random() < 0.1
    return (image[..., [1, 1, 1]] if red_free else image).clip(0, 1)


def _add_noise(image: np.ndarray, most: float, random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal(image.shape, "float32")
    noise += random.standard_normal((*image.shape[:2], 1), "float32") * random.random()
    grain = cv2.GaussianBlur(noise, (0, 0), random.uniform(0.3, 0.8))
    return image + grain * (random.uniform(0, most) / float(grain.std()))


def _compress(pixels: np.ndarray, quality: int) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
