"""Drawn fundus photographs, whose field of view and vessels are known exactly."""

import cv2
import numpy as np
from PIL import Image

from fundus_tf.assets import SAMPLE


def draw_fundus(seed=0, shape=(160, 176), radius=72, centre=None, surround=0):
    """Returns RGB pixels, the vessel mask and the field-of-view mask."""
    random = np.random.default_rng(seed)
    height, width = shape
    centre_y, centre_x = centre or (height / 2, width / 2)
    y, x = np.mgrid[:height, :width] + 0.5
    distance = np.hypot(y - centre_y, x - centre_x) / radius
    inside = distance <= 1

    vessels = np.zeros(shape, "uint8")
    disc = np.array([centre_x + radius / 2, centre_y])
    for angle in np.linspace(0, 2 * np.pi, 7, endpoint=False) + random.random():
        turns = angle + np.cumsum(random.normal(0, 0.15, 20))
        path = disc + np.cumsum(np.c_[np.cos(turns), np.sin(turns)] * radius / 12, axis=0)
        cv2.polylines(vessels, [path.round().astype("int32")], False, 1, max(round(radius / 40), 2))

    light = 1 - 0.3 * distance**2 - 0.22 * cv2.GaussianBlur(vessels.astype("float32"), (0, 0), 0.6)
    light += 0.4 * np.exp(-((x - disc[0]) ** 2 + (y - disc[1]) ** 2) / (radius / 7) ** 2)
    pixels = light[..., None] * [200, 100, 45] + random.normal(0, 1, (*shape, 3))
    pixels = np.where(inside[..., None], pixels, surround).clip(0, 255).astype("uint8")
    return pixels, vessels.astype(bool) & inside, inside


def dice(one, other):
    return 2 * np.sum(one & other) / (one.sum() + other.sum())


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype("uint8") * 255 if pixels.dtype == bool else pixels).save(
        path, **options
    )
    return path


def draw_drive(folder, test_labels=True):
    """Five training and three test photographs in DRIVE's layout."""
    for half, numbers in (("training", range(21, 26)), ("test", range(1, 4))):
        for number in numbers:
            pixels, vessels, inside = draw_fundus(number)
            save(folder / half / "images" / f"{number:02}_{half}.tif", pixels)
            save(folder / half / "mask" / f"{number:02}_{half}_mask.gif", inside)
            if half == "training" or test_labels:
                save(folder / half / "1st_manual" / f"{number:02}_manual1.gif", vessels)
            if half == "test" and test_labels:
                shifted = np.roll(vessels, 1, axis=0)
                save(folder / half / "2nd_manual" / f"{number:02}_manual2.gif", shifted)
    return folder


def draw_stare(folder):
    for number in (1, 5, 44, 139, 162, 239, 240, 324):
        pixels, vessels, _ = draw_fundus(number)
        save(folder / "stare-images" / f"im{number:04}.ppm", pixels)
        save(folder / "labels-ah" / f"im{number:04}.ah.ppm", vessels)
    return folder


def draw_chase(folder):
    for child in (1, 2, 3, 11):
        for eye in "LR":
            pixels, vessels, _ = draw_fundus(child * 100 + ord(eye))
            save(folder / f"Image_{child:02}{eye}.jpg", pixels, quality=95)
            save(folder / f"Image_{child:02}{eye}_1stHO.png", vessels)
    return folder


def draw_graded(seed, grade, blurred=False):
    """Each grade has more pale spots than the one before."""
    pixels, _, inside = draw_fundus(seed)
    random = np.random.default_rng([seed, 1])
    for x, y in random.integers(40, 130, (12 * grade, 2)):
        cv2.circle(pixels, (int(x), int(y)), 3, (250, 230, 120), -1)
    if blurred:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 3) // 2 + np.uint8(40)
    return pixels * inside[..., None]


def draw_deepdrid(folder, patients=(40, 12)):
    """Two photographs for each patient. Grades cycle, and one photograph in three is poor."""
    header = "patient_id,image_id,Overall quality,left_eye_DR_Level,right_eye_DR_Level"
    for split, first, count in zip(("train", "val"), (1, 301), patients, strict=True):
        lines = [header]
        for patient in range(first, first + count):
            for index, eye in enumerate("lr"):
                seed, grade, name = 2 * patient + index, patient % 5, f"{patient}_{eye}1"
                poor = seed % 3 == 0
                save(folder / split / str(patient) / f"{name}.png", draw_graded(seed, grade, poor))
                grades = f"{grade}," if eye == "l" else f",{grade}"
                lines.append(f"{patient},{name},{int(not poor)},{grades}")
        (folder / f"{split}.csv").write_text("\n".join(lines))
    return folder


ODIR_HEADER = "ID,Left-Fundus,Right-Fundus,Left-Diagnostic Keywords,Right-Diagnostic Keywords"


def draw_odir(folder):
    """The five diseases look like the five grades."""
    findings = (
        "normal fundus",
        "mild nonproliferative retinopathy",
        "glaucoma",
        "cataract",
        "dry age-related macular degeneration",
    )
    lines = [ODIR_HEADER]
    for patient in range(50):
        kind = patient // 10
        for index, eye in enumerate(("left", "right")):
            save(folder / "images" / f"{patient}_{eye}.png", draw_graded(2 * patient + index, kind))
        lines.append(
            f"{patient},{patient}_left.jpg,{patient}_right.jpg,{findings[kind]},{findings[kind]}"
        )
    (folder / "data.csv").write_text("\n".join(lines))
    return folder


def sample_photograph(side=700):
    return np.asarray(Image.open(SAMPLE).resize((side, side), Image.LANCZOS))


def draw_orange(surround=0):
    y, x = np.mgrid[-1.2:1.2:600j, -1.2:1.2:600j]
    peel = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.1, x.shape), (0, 0), 1.5)
    light = 1 - 0.3 * ((x + 0.3) ** 2 + (y + 0.3) ** 2) + peel
    fruit = np.where((x**2 + y**2 < 1)[..., None], light[..., None] * [250, 145, 15], surround)
    return fruit.clip(0, 255).astype("uint8")


def draw_anatomy(seed=0, side=160, winding=0.15):
    """RGB pixels, the masks by name, and the fovea. Arteries are pale, and veins dark."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    sign = random.choice([-1, 1])
    disc = 0.5 + np.array([sign * 0.15, 0]) + random.uniform(-0.04, 0.04, 2)
    fovea = disc + np.array([-sign * 0.33, 0.03])
    to_disc = np.hypot(x - disc[0], y - disc[1])
    masks = {"disc": to_disc < 0.07, "cup": to_disc < random.uniform(0.03, 0.05)}
    inside = np.hypot(x - 0.5, y - 0.5) < 0.48
    for first, name in enumerate(("artery", "vein")):
        lines = np.zeros((side, side), "uint8")
        for angle in (np.arange(first, 12, 2) + random.uniform(0, 0.5)) * np.pi / 6:
            turns = angle + np.cumsum(random.normal(0, winding, 10))
            path = side * (disc + 0.08 * np.cumsum(np.c_[np.cos(turns), np.sin(turns)], axis=0))
            cv2.polylines(lines, [path.round().astype("int32")], False, 1, side // 80)
        masks[name] = lines.astype(bool) & inside
    pixels = np.ones((side, side, 3)) * [180, 90, 40]
    pixels *= 1 - 0.5 * np.exp(-((x - fovea[0]) ** 2 + (y - fovea[1]) ** 2) / 0.002)[..., None]
    colours = {"disc": (225, 150, 70), "cup": (250, 225, 160), "artery": (185, 55, 35)}
    for name, colour in (colours | {"vein": (100, 30, 30)}).items():
        pixels[masks[name]] = colour
    pixels = cv2.GaussianBlur(pixels, (0, 0), 0.6) + random.normal(0, 1, pixels.shape)
    return (pixels.clip(1, 255) * inside[..., None]).astype("uint8"), masks, fovea * side
