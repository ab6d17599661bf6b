"""Makes a frame unreadable, in the ways that photographs fail in a clinic."""

import cv2
import numpy as np

from fundus_tf.images.degradation import smooth_noise

Random = np.random.Generator


def with_defect(frame: np.ndarray, random: Random) -> np.ndarray:
    """A copy that is out of focus, too dark, washed out, or mostly under glare or shadow."""
    faults = (_defocus, _defocus, _shake, _darken, _darken, _overexpose, _glare, _glare, _shadow)
    inside = frame[..., :1] > 0
    image = faults[random.integers(len(faults))](frame.astype("float32"), inside, random)
    if random.random() < 0.5:  # Or grain alone would pass for detail.
        image += random.standard_normal(image.shape, "float32") * random.uniform(0, 3)
    return (image + 0.5).clip(1, 255).astype("uint8") * inside


def _defocus(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), len(image) * 0.007 * 4 ** random.random())


def _shake(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    reach, angle = len(image) * random.uniform(0.02, 0.045), random.uniform(0, np.pi)
    step = np.rint(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    middle = int(reach) + 1
    trail = np.zeros((2 * middle + 1,) * 2, "float32")
    cv2.line(trail, (middle - step).tolist(), (middle + step).tolist(), 1.0)
    return cv2.filter2D(image, -1, trail / trail.sum())


def _darken(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    return image * float(random.uniform(3, 13) * inside.mean() / image.mean())


def _overexpose(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    green = image[..., 1].mean() / inside.mean()
    lift = random.uniform(0, 200)
    return image * float((random.uniform(260, 380) - lift) / green) + lift


def _glare(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    light = (random.uniform(170, 290) * random.uniform((1, 0.85, 0.7), 1)).astype("float32")
    return image + (light - image) * _cover(len(image), random)


def _shadow(image: np.ndarray, inside: np.ndarray, random: Random) -> np.ndarray:
    return image * (1 - _cover(len(image), random))


def _cover(size: int, random: Random) -> np.ndarray:
    """From 0 to nearly 1: a soft patch that hides the middle of the frame."""
    y, x = (np.linspace(-1, 1, size, dtype="float32") - random.uniform(-0.3, 0.3) for _ in "yx")
    distance = np.hypot(y[:, None], x)[..., None] + 0.05 * smooth_noise(size, 4, random)
    patch = np.exp(-((np.abs(distance) / random.uniform(0.65, 1.6)) ** random.uniform(2, 6)))
    return patch * random.uniform(0.85, 1)
