"""Makes a frame look as if a worse camera had taken it, of a less healthy eye.

These changes come before enhancement, and JPEG has no accelerator op, so they are made once, on
whole frames, rather than on each batch.
"""

import cv2
import numpy as np


def degrade(frame: np.ndarray, vessels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A changed copy of `frame`, with the same field of view. `vessels` is its framed label."""
    inside = frame.any(axis=-1, keepdims=True)
    image = frame.astype("float32") / 255
    if random.random() < 0.6:
        image = _add_lesions(image, vessels, random)
    image = _relight(image, random)
    if random.random() < 0.6:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 1.3))
    elif random.random() < 0.5:
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.5)) * random.uniform(0.3, 1.5)
    pixels = (_add_noise(image, random) * 255 + 0.5).clip(0, 255).astype("uint8")
    if random.random() < 0.5:
        pixels = _compress(pixels, int(random.integers(50, 96)))
    return np.maximum(pixels, 1) * inside


def _smooth_noise(size: int, cells: float, random: np.random.Generator) -> np.ndarray:
    """(size, size, 1) of roughly unit variance, with about `cells` bumps along a side."""
    coarse = random.standard_normal((max(int(cells), 2),) * 2, "float32")
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]


def _add_lesions(image: np.ndarray, vessels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Clusters of bright spots, like exudates, and of dark ones, like haemorrhages."""
    size = len(image)
    # Vessels stay visible, so that the label stays true.
    background = 1 - cv2.GaussianBlur(vessels, (0, 0), 0.8)[..., None]
    for _ in range(random.integers(2, 7)):
        grain = np.exp(random.uniform(np.log(3), np.log(30)))
        spots = _smooth_noise(size, size / grain, random)
        spots += 0.4 * _smooth_noise(size, 2 * size / grain, random)
        spots += 0.6 * _smooth_noise(size, 7, random)
        bright = random.random() < 0.5
        level = random.uniform(1.3, 2.4) if bright else random.uniform(2.1, 2.9)
        cover = ((spots - level) * random.uniform(0.8, 4)).clip(0, 1) * background
        if bright:
            change = np.array([0.4, 1.0, random.uniform(0.2, 1.2)]) * random.uniform(0.15, 0.7)
        else:
            change = -np.array([random.uniform(0.1, 0.7), 1.0, 0.6]) * random.uniform(0.1, 0.45)
        image = image * (1 + cover * change.astype("float32"))
    return image


def _relight(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another tint, exposure, tone curve and unevenness of light, and perhaps haze."""
    image = image * np.exp(_smooth_noise(len(image), 4, random) * random.uniform(0, 0.2))
    image = image.clip(0, None) ** float(np.exp(random.uniform(-0.4, 0.4)))
    mean = image.mean(axis=(0, 1))
    haze = random.uniform(0, 0.5) * random.integers(2)
    image = image * float(1 - haze) + mean * float(haze)
    green = random.uniform(0.15, 0.5)
    wanted = green * np.array([random.uniform(1.1, 2.3), 1, random.uniform(0.1, 0.9)])
    image = image * (wanted / (mean + 0.02)).astype("float32")
    red_free = random.random() < 0.1
    return (image[..., [1, 1, 1]] if red_free else image).clip(0, 1)


def _add_noise(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal(image.shape, "float32")
    noise += random.standard_normal((*image.shape[:2], 1), "float32") * random.random()
    noise = cv2.GaussianBlur(noise, (0, 0), random.uniform(0.3, 0.8))
    return image + noise * (random.uniform(0, 0.012) / float(noise.std()))


def _compress(pixels: np.ndarray, quality: int) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
