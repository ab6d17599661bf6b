"""Drawn shapes whose measures are known from geometry."""

import cv2
import numpy as np
import pytest
import tensorflow as tf
from skimage import morphology

from fundus_tf.measures.centre_lines import thin
from fundus_tf.measures.vessels import vessel_measures

SIZE = 576
DIAMETER = SIZE / 1.01
INSIDE = np.hypot(*(np.mgrid[:SIZE, :SIZE] + 0.5 - SIZE / 2)) <= DIAMETER / 2
traced = tf.function(vessel_measures, autograph=False)


def drawn(*lines, width=7):
    """The pixels within half the width of a line through the points, which is traced finely."""
    canvas = np.ones((5 * SIZE, 5 * SIZE), "uint8")
    cv2.polylines(canvas, [np.int32(np.array(x) * 5 + 2) for x in lines], False, 0)
    return cv2.distanceTransform(canvas, cv2.DIST_L2, 5)[2::5, 2::5] < 2.5 * width


def measured(mask):
    return {name: value.numpy().item() for name, value in traced(mask, INSIDE).items()}


def ray(angle, length=200, start=(288, 288)):
    return [start, start + length * np.array([np.cos(angle), np.sin(angle)])]


@pytest.mark.parametrize("seed", range(3))
def test_thinning_equals_scikit_images(seed):
    blobs = cv2.GaussianBlur(np.random.default_rng(seed).random((96, 96)), (0, 0), 2) > 0.5
    assert np.array_equal(thin(tf.constant(blobs)), np.argwhere(morphology.thin(blobs)))


@pytest.mark.parametrize("degrees", [0, 10, 22.5, 45, 80])
@pytest.mark.parametrize("width", [5, 11])
def test_a_straight_line_at_any_angle(degrees, width):
    angle = np.radians(degrees)
    start = 288 - 240 * np.array([np.cos(angle), np.sin(angle)])
    found = measured(drawn(ray(angle, 480, start), width=width))
    assert found["tortuosity"] == pytest.approx(1, abs=0.01)
    assert found["mean_calibre"] == pytest.approx(100 * width / DIAMETER, rel=0.08)
    assert found["vessel_density"] == pytest.approx(480 * width / INSIDE.sum(), rel=0.08)
    assert found["fractal_dimension"] == pytest.approx(1, abs=0.08)
    assert found["branch_points"] == 0


def test_tortuosity_is_arc_over_chord():
    turn = np.linspace(0, np.pi, 200)
    half_circle = 288 + 150 * np.c_[np.cos(turn), np.sin(turn)]
    assert measured(drawn(half_circle))["tortuosity"] == pytest.approx(np.pi / 2, rel=0.02)
    x = np.linspace(88, 488, 400)
    wave = np.c_[x, 288 + 25 * np.sin((x - 88) * np.pi / 50)]
    arc = np.linalg.norm(np.diff(wave, axis=0), axis=1).sum()
    assert measured(drawn(wave))["tortuosity"] == pytest.approx(arc / 400, rel=0.03)


def test_forks_and_crossings_count_once_and_bumps_do_not():
    assert measured(drawn(*map(ray, (0.3, 2.2, 4.4))))["branch_points"] == 1
    assert measured(drawn(*map(ray, (0.3, 1.6, 0.3 + np.pi, 1.6 + np.pi))))["branch_points"] == 1
    spine, places = [(88, 288), (488, 288)], range(140, 460, 50)
    teeth, bumps = ([ray(1.2, length, (x, 288)) for x in places] for length in (70, 5))
    assert measured(drawn(spine, *teeth))["branch_points"] == 7
    assert measured(drawn(spine, *bumps))["branch_points"] == 0


def test_fractal_dimension_of_a_koch_curve_and_of_a_fine_mesh():
    points = np.array([28 + 330j, 548 + 330j])
    for _ in range(5):
        steps = np.diff(points)[:, None] * [0, 1 / 3, 0.5 - 1j / 12**0.5, 2 / 3]
        points = np.append(points[:-1, None] + steps, points[-1])
    koch = np.zeros((SIZE, SIZE), "uint8")
    cv2.polylines(koch, [np.int32(np.c_[points.real, points.imag])], False, 1)
    assert measured(koch > 0)["fractal_dimension"] == pytest.approx(np.log(4) / np.log(3), abs=0.07)
    stripes = (np.arange(SIZE) % 3 == 0) & np.ones((SIZE, 1), bool)
    assert measured(stripes)["fractal_dimension"] == pytest.approx(2, abs=0.05)


def test_an_empty_mask_has_no_shape_measures():
    assert measured(np.zeros((SIZE, SIZE), bool)) == {
        "vessel_density": 0,
        "fractal_dimension": -1,
        "mean_calibre": -1,
        "tortuosity": -1,
        "branch_points": 0,
    }
