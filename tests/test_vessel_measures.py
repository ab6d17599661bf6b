"""Drawn shapes whose measures are known from geometry."""

import math

import cv2
import numpy as np
import pytest
import tensorflow as tf
from skimage import morphology

from fundus_tf.measures import catalogue
from fundus_tf.measures.centre_lines import thin
from fundus_tf.measures.equivalents import joined
from fundus_tf.measures.eye import MAPS, SIZE, Eye

MIDDLE = np.array([SIZE / 2] * 2)
Y, X = np.mgrid[:SIZE, :SIZE] + 0.5
FIELD = np.hypot(X - SIZE / 2, Y - SIZE / 2) <= SIZE / 2.02
FRAME = np.dstack([FIELD] * 3).astype("uint8")


@tf.function(autograph=False)
def traced(maps, frame, fovea, by_model):
    shares = dict(zip(MAPS, tf.unstack(maps), strict=True))
    return catalogue.measured(Eye.of(shares, frame, fovea, [0, 0, SIZE, SIZE], by_model))


def measured(fovea=(math.nan, math.nan), pixel=1.0, micrometres=None, frame=FRAME, **maps):
    stacked = np.float32([maps.get(name, FIELD * 0) * FIELD for name in MAPS])
    values = traced(stacked, frame, np.float32(fovea) / SIZE, frame is not FRAME)
    values = {name: np.asarray(value.numpy()).item() for name, value in values.items()}
    return catalogue.cells(values, pixel, micrometres)


def drawn(*lines, width=9):
    """The share of each pixel that lies within half the width of a line through the points."""
    shares = np.zeros((SIZE, SIZE), "float32")
    for line in lines:
        for start, stop in zip(np.array(line[:-1], float), np.array(line[1:], float), strict=True):
            low, high = np.minimum(start, stop) - width, np.maximum(start, stop) + width
            near = np.s_[max(int(low[1]), 0) : int(high[1]), max(int(low[0]), 0) : int(high[0])]
            x, y, (dx, dy) = X[near] - start[0], Y[near] - start[1], stop - start
            along = ((x * dx + y * dy) / (dx**2 + dy**2)).clip(0, 1)
            inside = (width / 2 + 0.5 - np.hypot(x - along * dx, y - along * dy)).clip(0, 1)
            shares[near] = np.maximum(shares[near], inside)
    return shares


def ellipse(centre, width, height):
    radius = np.hypot((X - centre[0]) / width, (Y - centre[1]) / height) * 2
    return ((1 - radius) * min(width, height) / 2 + 0.5).clip(0, 1)


def ray(degrees, length=350, start=MIDDLE):
    angle = np.radians(degrees)
    return [start, start + length * np.array([np.cos(angle), np.sin(angle)])]


def spokes(widths, first_angle, centre=MIDDLE):
    angles = first_angle + np.arange(len(widths)) * 360 / len(widths)
    return np.max(
        [drawn(ray(a, 400, centre), width=w) for a, w in zip(angles, widths, strict=True)], 0
    )


def knudtson(widths, k):
    widths = sorted(widths)[-6:]
    while len(widths) > 1:
        half = len(widths) // 2
        pairs = [k * math.hypot(widths[i], widths[-1 - i]) for i in range(half)]
        widths = sorted(pairs + widths[half : len(widths) - half])
    return widths[0]


@pytest.mark.parametrize("seed", range(3))
def test_thinning_equals_scikit_images(seed):
    blobs = cv2.GaussianBlur(np.random.default_rng(seed).random((96, 96)), (0, 0), 2) > 0.5
    assert np.array_equal(
        thin(tf.constant(blobs[None]))[:, 1:], np.argwhere(morphology.thin(blobs))
    )


@pytest.mark.parametrize("degrees", [0, 3, 22.5, 45, 80])
@pytest.mark.parametrize("width", [2.5, 7.3, 24])
def test_a_straight_line_at_any_angle(degrees, width):
    start = ray(degrees, -400)[1]
    found = measured(vessel=drawn(ray(degrees, 800, start), width=width))
    assert found["vessel_calibre"] == pytest.approx(width, abs=0.25)
    assert found["vessel_tortuosity"] == pytest.approx(1, abs=0.002)
    assert found["vessel_curvature"] < 1 / 2000
    assert found["vessel_density"] == pytest.approx(800 * width / FIELD.sum(), rel=0.05)
    assert found["vessel_fractal_dimension"] == pytest.approx(1, abs=0.07)
    assert found["vessel_branch_points"] == 0
    assert found["artery_calibre"] is found["vessel_calibre_zone_b"] is found["crae"] is None


@pytest.mark.parametrize("radius", [50, 120, 400])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_half_circle_has_its_curvature_and_tortuosity(radius, is_binary):
    turn = np.linspace(0.3, 0.3 + np.pi, 100)
    shares = drawn(MIDDLE + radius * np.c_[np.cos(turn), np.sin(turn)])
    found = measured(artery=shares > 0.5 if is_binary else shares)
    assert found["artery_curvature"] == pytest.approx(1 / radius, rel=0.05)
    assert found["artery_tortuosity"] == pytest.approx(np.pi / 2, rel=0.03)
    assert found["artery_calibre"] == pytest.approx(9, rel=0.02)
    assert found["vessel_density"] is None  # The veins are not known.


@pytest.mark.parametrize("width", [5, 8, 15])
@pytest.mark.parametrize(("mask_is", "reflex"), [(0.75, 0), (1.4, 0), (1, 0.4)])
def test_a_models_vessel_has_its_width_in_the_photograph_however_wide_its_mask(
    width, mask_is, reflex
):
    line = ray(33, 700, ray(33, -350)[1])
    dark = drawn(line, width=width) - reflex * drawn(line, width=width / 4)
    light = (0.7 + 0.3 * X / SIZE) * (1 - 0.2 * cv2.GaussianBlur(dark, (0, 0), 0.7))
    pixels = light[..., None] * [210, 110, 50] + np.random.default_rng(0).normal(
        0, 1.5, FRAME.shape
    )
    found = measured(frame=np.uint8(pixels) * FRAME, vein=drawn(line, width=mask_is * width))
    assert found["vein_calibre"] == pytest.approx(width, rel=0.12 if reflex else 0.05)


def test_a_wave_s_tortuosity_is_arc_over_chord():
    x = np.linspace(212, 812, 300)
    wave = np.c_[x, 512 + 20 * np.sin((x - 212) * np.pi / 50)]
    arc = np.linalg.norm(np.diff(wave, axis=0), axis=1).sum()
    assert measured(vein=drawn(wave))["vein_tortuosity"] == pytest.approx(arc / 600, rel=0.02)


@pytest.mark.parametrize("angle", [35, 60, 85, 110])
@pytest.mark.parametrize(("turn", "width"), [(0, 6), (27, 10), (70, 16)])
def test_a_fork_has_its_angle(angle, turn, width):
    arms = drawn(ray(turn - 0.4 * angle), ray(turn + 0.6 * angle), width=0.8 * width)
    found = measured(vein=np.maximum(arms, drawn(ray(turn + 180), width=width)))
    assert found["vein_branch_points"] == 1
    assert found["vein_branching_angle"] == pytest.approx(angle, rel=0.05)
    assert found["vein_calibre"] == pytest.approx(width * 2.6 / 3, rel=0.04)


def test_crossings_count_once_and_bumps_do_not():
    assert measured(vessel=drawn(*map(ray, (17, 92, 197, 272))))["vessel_branch_points"] == 1
    spine, places = [(150, 512), (870, 512)], range(240, 820, 90)
    teeth, bumps = ([ray(69, length, np.array([x, 512])) for x in places] for length in (120, 9))
    assert measured(vessel=drawn(spine, *teeth))["vessel_branch_points"] == 7
    assert measured(vessel=drawn(spine, *bumps))["vessel_branch_points"] == 0
    across = drawn([(500, 150), (530, 870)])
    assert measured(artery=drawn(spine), vein=across)["vessel_branch_points"] == 0


def test_fractal_dimension_of_a_koch_curve():
    points = np.array([60 + 600j, 960 + 600j])
    for _ in range(5):
        steps = np.diff(points)[:, None] * [0, 1 / 3, 0.5 - 1j / 12**0.5, 2 / 3]
        points = np.append(points[:-1, None] + steps, points[-1])
    found = measured(vessel=drawn(np.c_[points.real, points.imag], width=2))
    assert found["vessel_fractal_dimension"] == pytest.approx(np.log(4) / np.log(3), abs=0.1)


def test_knudtsons_formula_for_any_number_of_vessels():
    random = np.random.default_rng(0)
    widths = random.uniform(3, 20, (2, 40, 6)) * (random.random((2, 40, 6)) < 0.7)
    widths[..., 0] += 1
    expected = [
        [knudtson(row[row > 0], k) for row in own]
        for own, k in zip(widths, (0.88, 0.95), strict=True)
    ]
    assert joined(tf.constant(widths, "float32")).numpy() == pytest.approx(
        np.array(expected), rel=1e-5
    )
    # By hand: 5, 4 and 3 give 0.88 * sqrt(34) = 5.131 and 4, and those 0.88 * 6.506.
    assert joined(tf.constant([[[3.0, 4, 5, 0, 0, 0]]] * 2)).numpy()[0, 0] == pytest.approx(
        5.725, abs=1e-3
    )


ARTERIES, VEINS = (9, 4, 8.5, 7, 3, 6, 10, 5.5), (12, 5, 9, 14, 7.5, 4, 11, 8)


def whole_eye(centre=MIDDLE):
    return {
        "artery": spokes(ARTERIES, 5, centre),
        "vein": spokes(VEINS, 27, centre),
        "disc": ellipse(centre, 130, 150),
        "cup": ellipse(centre + 5, 78, 60),
    }


def test_an_eye_of_known_sizes():
    found = measured(fovea=(112, 582), pixel=3.0, micrometres=4.0, **whole_eye())
    crae, crve, diameter = knudtson(ARTERIES, 0.88), knudtson(VEINS, 0.95), math.sqrt(130 * 150)
    # Each vessel crosses zone B along one radius.
    density = sum(ARTERIES) / (math.pi * (3**2 - 2**2) * diameter / 2)
    expected = {
        "crae": 3 * crae,
        "crve_um": 12 * crve,
        "crae_dd": crae / diameter,
        "avr": crae / crve,
        "crae_vessels": 6,
        "cup_to_disc": 0.4,
        "cup_to_disc_horizontal": 0.6,
        "cup_to_disc_area": 0.24,
        "disc_diameter": 3 * diameter,
        "disc_area_um": 144 * math.pi * 65 * 75,
        "disc_to_fovea_dd": math.hypot(400, 70) / diameter,
        "disc_fovea_angle": math.degrees(math.atan(70 / 400)),
        "zone_c_in_view": 1,
        "artery_density_zone_b": density,
        "vein_calibre_zone_c": 3 * np.mean(VEINS),
        "vessel_calibre_zone_b": 3 * np.mean(ARTERIES + VEINS),
        "vessel_tortuosity_zone_b": 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.015)
    assert (found["eye"], found["centred_on"], found["vein_branch_points_zone_c"]) == (
        "right",
        "disc",
        0,
    )
    assert list(found).count("avr") == 1 and set(found) == {x.name for x in catalogue.COLUMNS}


def test_a_mirror_image_is_the_other_eye_with_the_same_measures():
    maps = whole_eye(np.array([800, 500]))
    found = measured(fovea=(480, 540), **maps)
    mirrored = measured(fovea=(SIZE - 480, 540), **{k: x[:, ::-1] for k, x in maps.items()})
    assert (found["eye"], mirrored["eye"], found["centred_on"]) == ("right", "left", "macula")
    for name in (
        "avr",
        "crae",
        "cup_to_disc",
        "disc_fovea_angle",
        "zone_c_in_view",
        "vessel_calibre",
    ):
        assert mirrored[name] == pytest.approx(found[name], rel=0.005)


def test_a_zone_that_is_mostly_out_of_view_has_no_measures():
    found = measured(**whole_eye(np.array([952, 512])))
    away = np.hypot(X - 952, Y - 512) / math.sqrt(65 * 75)
    for zone, outer in (("b", 3), ("c", 5)):
        seen = np.sum(FIELD & (away >= 2) & (away < outer)) / (math.pi * (outer**2 - 4) * 65 * 75)
        assert found[f"zone_{zone}_in_view"] == pytest.approx(seen, abs=0.01)
    assert found["zone_c_in_view"] < 0.5 < found["zone_b_in_view"]
    assert found["vessel_density_zone_c"] is None and found["vessel_density_zone_b"] > 0


def test_a_disc_that_the_rim_cuts_has_no_size():
    found = measured(fovea=(600, 512), **whole_eye(np.array([990, 512])))
    assert found["disc_diameter"] is found["cup_to_disc"] is found["avr"] is None
    assert found["eye"] == "right" and found["vessel_calibre"] > 0


def test_empty_maps_have_no_measures():
    assert set(measured().values()) == {None}
