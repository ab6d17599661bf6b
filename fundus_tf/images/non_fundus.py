"""Draws round things that are no fundus, for a network to learn the difference."""

from functools import cache

import cv2
import numpy as np
from skimage import data

from fundus_tf.images.degradation import smooth_noise

Random = np.random.Generator
# Public-domain and CC0 pictures that scikit-image's wheel holds.
_PICTURES = (
    *("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "moon", "rocket", "text"),
)


def non_fundus(frame: np.ndarray, random: Random) -> np.ndarray:
    """A ball, a fruit or an everyday picture in `frame`'s outline, so that shape is no clue."""
    image = (_ball if random.random() < 0.6 else _scene)(len(frame), random)
    return (image + 0.5).clip(1, 255).astype("uint8") * (frame[..., :1] > 0)


def _colour(random: Random) -> np.ndarray:
    """Mostly an orange's, since that is a retina's too."""
    if random.random() < 0.75:
        return random.uniform((205, 90, 0), (260, 175, 55)).astype("float32")
    return random.uniform(30, 255, 3).astype("float32")


def _ball(size: int, random: Random) -> np.ndarray:
    x = np.linspace(-1, 1, size, dtype="float32")[None, :, None]
    y = x.transpose(1, 0, 2)
    across, down = random.uniform(-0.55, 0.55, 2).tolist()
    facing = x * across + y * down + np.sqrt((1 - x**2 - y**2).clip(0)) * 0.85
    light = 1 + random.uniform(0, 0.8) * (facing.clip(0, 1) - 1)
    light += smooth_noise(size, random.uniform(3, 12), random) * random.uniform(0, 0.03)
    peel = smooth_noise(size, size / 10 ** random.random(), random) * 0.1 * random.random() ** 2
    image = _colour(random) * light * (1 + peel)
    from_light = np.hypot(x - across, y - down) / random.uniform(0.06, 0.45)
    shine = np.exp(-(from_light**2)) * (1 + 5 * peel) * max(random.uniform(-0.3, 0.8), 0)
    image += (255 - image) * shine
    for _ in range(random.integers(-500, 500)):  # Pores.
        x0, y0 = random.integers(size, size=2).tolist()
        cv2.circle(image, (x0, y0), int(random.integers(1, 3)), (image[y0, x0] * 0.87).tolist(), -1)
    if random.random() < 0.4:  # A stalk.
        centre, radius = (
            random.integers(size // 8, size * 7 // 8, 2),
            size // random.integers(15, 50),
        )
        green = random.uniform((30, 50, 0), (120, 130, 50))
        cv2.circle(image, centre.tolist(), int(radius), green.tolist(), -1)
    return image


def _scene(size: int, random: Random) -> np.ndarray:
    picture = _picture(_PICTURES[random.integers(len(_PICTURES))])
    side = int(min(picture.shape[:2]) * random.uniform(0.2, 1))
    top, left = (random.integers(length - side + 1) for length in picture.shape[:2])
    part = picture[top : top + side, left : left + side]
    image = cv2.resize(part, (size, size), interpolation=cv2.INTER_CUBIC).astype("float32")
    if random.random() < 0.4:
        image = _colour(random) * (1 + (image / (image.mean() + 1) - 1) * random.uniform(0.2, 1))
    return image


@cache
def _picture(name: str) -> np.ndarray:
    pixels = getattr(data, name)()
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
