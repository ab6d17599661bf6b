"""Each kind of output: how its labels are found, and its figures against independent answers."""

import json

import keras
import numpy as np
import pytest
from drawings import draw_fundus, save
from PIL import Image
from sklearn import metrics

import fundus_tf
from fundus_tf import FundusError, layers
from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.catalogue import read_all_labels
from fundus_tf.datasets.pipeline import balanced_order
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.description import Description
from fundus_tf.evaluation.intervals import bootstrap_weights
from fundus_tf.outputs.base import Fitting
from fundus_tf.outputs.classes import Classes
from fundus_tf.outputs.discovery import find_outputs, matched, read_labelled
from fundus_tf.outputs.finding_scores import FindingScores
from fundus_tf.outputs.findings import Findings
from fundus_tf.outputs.masks import Masks
from fundus_tf.outputs.number import Number, NumberScores
from fundus_tf.outputs.point import Point, PointScores
from fundus_tf.training.recipe import find_recipe
from fundus_tf.training.teacher import Teacher

RANDOM = np.random.default_rng(0)
NAMES = np.arange(40).astype(str)


def table(folder, **columns):
    """Each column's cells repeat down 12 rows."""
    lines = [",".join(["image", *columns])]
    for row in range(12):
        (folder / f"{row}.png").write_bytes(b"")
        cells = (str(values[row % len(values)]) for values in columns.values())
        lines.append(",".join([f"{row}.png", *cells]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def read(folder, labels=(), relabel=None):
    options = LabelOptions.of(relabel, labels)
    found = find_outputs(read_all_labels([folder], options), options)
    return read_labelled(found, [folder], (), options, for_training=True)


@pytest.mark.parametrize(
    ("columns", "labels", "expected"),
    [
        ({"label": [0, 1]}, (), "label (classes: 0, 1)"),
        ({"label": range(40, 52)}, (), "label (number)"),
        ({"age": [61, "", 47, "NA"]}, (), "age (number)"),
        ({"ratio": [0.3, '"0,45"']}, (), "ratio (number)"),
        ({"D": [0, 1], "C": ["no", "Yes", ""]}, (), "findings (findings: D, C)"),
        ({"dr": [0, 1], "amd": [1, 0]}, (), "findings (findings: dr, amd)"),
        (
            {"dr": range(5), "amd": [1, 0]},
            (),
            "dr (classes: 0, 1, 2, 3, 4); findings (findings: amd)",
        ),
        ({"label": ["D;C", "d", "none", "C"]}, (), "label (findings: C, D)"),
        ({"sex": "FM", "note": [f"seen on day {n}" for n in range(12)]}, (), "sex (classes: F, M)"),
        ({"stage": [1, 2, 3]}, ["stage:number"], "stage (number)"),
        ({"stage": [1, 2, 3], "age": [50, 60]}, ["Stage:classes"], "stage (classes: 1, 2, 3)"),
        ({"fovea_x": [10, 20], "fovea_y": [5], "age": [50, 60]}, ["fovea"], "fovea (point)"),
        ({"label": "ab", "age": [50, 60]}, (), "label (classes: a, b); age (number)"),
    ],
)
def test_a_columns_kind_is_told_from_its_cells(tmp_path, columns, labels, expected):
    assert "; ".join(map(str, read(table(tmp_path, **columns), labels)[0])) == expected


@pytest.mark.parametrize(
    ("columns", "labels", "message"),
    [
        ({"stage": [1, 2, 3]}, (), "ambiguous.*--label stage:classes or --label stage:number"),
        ({"age": [*range(50, 61), ">90"]}, (), "row 13.*age must be a number or empty"),
        ({"D": [0, 1, 2], "C": [0, 1]}, ["D:colour"], "kind of D must be one of"),
        ({"age": [50, 60], "label": "ab"}, ["label", "agee"], "no column 'agee'"),
        ({"disc_x": [10, ""], "disc_y": [5]}, (), "row 3.*must both be given"),
        ({"area": [900, '"1,201"']}, (), "row 3.*may be 1201 or 1.201"),
        ({"ER+": [0, 1], "ER-": [1, 0]}, (), "two columns whose names differ"),
        ({"disc_x": [0.1, 0.7], "disc_y": [0.5]}, (), "must be pixels"),
    ],
)
def test_what_is_unclear_in_a_column_is_named(tmp_path, columns, labels, message):
    with pytest.raises(FundusError, match=message):
        read(table(tmp_path, **columns), labels)


def test_only_a_usual_column_of_0_to_4_is_taken_for_retinopathy(tmp_path):
    (grade, other), _ = read(
        table(tmp_path, grade=range(5), lens=range(5)), ["grade", "lens:classes"]
    )
    assert (grade.is_grader, other.is_grader) == (True, False)


def test_a_finding_is_unknown_where_a_cell_is_empty_or_a_published_set_never_names_it(tmp_path):
    (output,), samples = read(table(tmp_path, D=[1, "", "", 0, "", ""], C=[0, 1, ""]))
    assert len(samples) == 8
    assert output.labels(samples[:2]).tolist() == [[1, 0], [-1, 1]]
    lists = {"one": ["a", "a;b", "b?", "none"], "other": ["a", "none"]}
    published = [
        Sample(k, "", None, "", "", labels={"findings": x}) for k in lists for x in lists[k]
    ]
    (output,), samples = matched([Findings("findings", ("a", "b"))], published, LabelOptions())
    assert output.labels(samples).tolist() == [[1, 0], [1, 1], [0, -1], [0, 0], [1, -1], [0, -1]]


def write_masks(folder, layout, number, disc, cup):
    pixels, indexed = draw_fundus(number)[0], disc.astype("uint8") + cup
    colours = np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)])
    if layout == "nnunet":
        save(folder / f"imagesTr/eye{number}_0000.png", pixels)
        save(folder / f"labelsTr/eye{number}.png", indexed)
        labels = {"background": 0, "disc": [1, 2], "cup": 2}
        (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
        return
    save(folder / f"images/{number}.png", pixels)
    if layout in ("indexed", "colour"):
        save(folder / f"masks/{number}.png", indexed if layout == "indexed" else colours[indexed])
    elif layout == "refuge":
        save(folder / f"masks/{number}.bmp", np.uint8([255, 128, 0])[indexed])
    elif layout == "palette":
        (picture := Image.fromarray(indexed)).putpalette(colours.tobytes())
        (folder / "masks").mkdir(exist_ok=True)
        picture.save(folder / f"masks/{number}.png")
    else:
        for name, mask in (("disc", disc), ("cup", cup)):
            save(folder / layout.format(name=name, number=number), mask)


@pytest.mark.parametrize(
    ("layout", "relabel"),
    [
        ("indexed", {1: "disc", 2: "disc+cup"}),
        ("palette", {1: "disc", 2: "disc+cup"}),
        ("colour", {"red": "disc", "Blue": "cup+disc"}),
        ("refuge", {255: "background", 128: "disc", 0: "disc+cup"}),
        ("nnunet", None),
        ("masks/{name}/{number}.png", None),
        ("{name}/{number}.png", None),
        ("masks/{number}_{name}.png", None),
        ("images/{number}_{name}.png", None),
    ],
)
def test_every_layout_of_masks_gives_the_same_labels(tmp_path, layout, relabel):
    expected = {"disc": DISC, "cup": CUP}
    for number in range(3):
        write_masks(tmp_path, layout, number, **expected)
    (output,), samples = read(tmp_path, relabel=relabel)
    truths = output.truths(samples[0], read_frame(samples[0].image, 64).field)
    assert len(samples) == 3
    np.testing.assert_equal(
        dict(zip(output.names, (x.mask for x in truths), strict=True)), expected
    )
    assert fundus_tf.check(tmp_path, relabel=relabel)["counts"]["masks"].keys() == expected.keys()


DISC, CUP = (np.hypot(*np.mgrid[-80:80, -100:76]) < radius for radius in (20, 9))
DISC_AND_CUP = Masks("masks", ("background", "disc", "cup"), (0.5, 0.5), (("1", "2"), ("2",)))


@pytest.mark.parametrize(
    ("file", "levels", "relabel", "message"),
    [
        ("masks/0.png", [0, 128, 255], None, "hold 128, 255. Say which values are disc, cup"),
        ("masks/0.png", [255, 128, 0], None, "Most of each mask is 255"),
        ("masks/0.png", [0, 1, 2], {1: "disc", 2: "disc+cap"}, "hold disc, cap"),
        ("masks/0.png", [0, 1, 2], {1: "disc", 3: "cup"}, "hold 2, but no 3"),
        ("masks/0.jpg", [0, 128, 255], {128: "disc", 255: "cup"}, "soft edges"),
        ("masks/0.png", [0, 255, 255], None, "hold foreground"),
    ],
)
def test_masks_with_other_values_than_the_models_are_not_scored(
    tmp_path, file, levels, relabel, message
):
    save(tmp_path / "images/0.png", draw_fundus()[0])
    save(tmp_path / file, np.uint8(levels)[DISC * 1 + CUP])
    with pytest.raises(FundusError, match=message):
        read_labelled([DISC_AND_CUP], [tmp_path], (), LabelOptions.of(relabel))


@pytest.mark.parametrize(("file", "relabel"), [("disc/0.png", None), ("0.jpg", {255: "disc"})])
def test_a_set_with_only_one_of_the_models_masks_scores_that_one(tmp_path, file, relabel):
    image = save(tmp_path / "images/0.png", draw_fundus()[0])
    save(tmp_path / "masks" / file, DISC)
    (output,), (sample,) = read_labelled([DISC_AND_CUP], [tmp_path], (), LabelOptions.of(relabel))
    disc, cup = output.truths(sample, read_frame(image, 64).field)
    assert (np.array_equal(disc.mask, DISC), cup) == (True, None)


def test_od_beside_oc_is_the_optic_disc(tmp_path):
    save(tmp_path / "images/7.png", draw_fundus()[0])
    for name, mask in (("OD", DISC), ("OC", CUP)):
        save(tmp_path / f"masks/7_{name}.png", mask)
    assert read(tmp_path)[0][0].names == ("oc", "od")


def test_findings_have_scikit_learns_figures_on_the_images_where_they_are_known():
    labels, p = RANDOM.integers(-1, 2, (40, 2)), RANDOM.random((40, 2))
    scores = FindingScores(NAMES, NAMES, NAMES, labels, p, p > 0.4, np.array(["a", "b"]))
    figures = scores.figures(weights := bootstrap_weights(NAMES)[[3]])
    for name, true, chance in zip("ab", labels.T, p.T, strict=True):
        known = {"y_true": true == 1, "sample_weight": weights[0] * (true >= 0)}
        assert figures[f"roc_auc_{name}"] == pytest.approx(
            metrics.roc_auc_score(y_score=chance, **known)
        )
        assert figures[f"f1_{name}"] == pytest.approx(
            metrics.f1_score(y_pred=chance > 0.4, **known)
        )


def test_a_number_has_scikit_learns_figures():
    labels = RANDOM.normal(60, 10, 40)
    values, weights = labels + RANDOM.normal(2, 5, 40), bootstrap_weights(NAMES)[[3]]
    figures = NumberScores(NAMES, NAMES, NAMES, labels, values).figures(weights)
    for name, score in (("mae", metrics.mean_absolute_error), ("r2", metrics.r2_score)):
        assert figures[name] == pytest.approx(score(labels, values, sample_weight=weights[0]))


def test_a_points_figures_by_hand():
    found = np.array([(3, 4), (0, 1), (np.nan, np.nan)])
    scores = PointScores(*[NAMES[:3]] * 3, np.zeros((3, 2)), found, np.array([100, 10, 1]), "fovea")
    figures = {name: x[0] for name, x in scores.figures(np.ones((1, 3))).items()}
    expected = {"distance_fovea": 3, "relative_distance_fovea": 0.075, "found_fovea": 2 / 3}
    assert figures == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_masks_and_points_follow_the_image_through_augmentation_and_back(tmp_path, seed):
    random = np.random.default_rng(seed)
    pixels, _, _ = draw_fundus(seed, (300, 420), 170, (140, 230))
    x, y = random.integers((170, 90), (290, 190))
    spot = np.hypot(*np.mgrid[-y : 300 - y, -x : 420 - x]) < 12
    pixels[spot, 2] = 255
    sample = Sample(
        *("own", "", save(tmp_path / "eye.png", pixels), "", ""),
        masks={1: save(tmp_path / "mask.png", spot)},
        labels={"spot_x": str(x), "spot_y": str(y)},
    )
    frame, masks, point = read_frame(sample.image, 128), Masks(), Point("spot")
    given = [frame.pixels, masks.encode(sample, frame)[0], point.encode(sample, frame)[0]]
    given = [np.float32(each)[None] for each in given]

    image, mask, heat = layers.RandomView(zoom=1.3, fill=7, seed=seed)(given, training=True)
    seen = layers.SpotCentre()(np.float32(image[..., 2:] > 160))[0, :2]
    assert np.abs(seen - layers.SpotCentre()(given[2])[0, :2]).max() > 0.01
    for moved in (mask, heat):
        np.testing.assert_allclose(layers.SpotCentre()(moved)[0, :2], seen, atol=0.005)

    mask, heat = (layers.MeanOverMirrors()(layers.MirrorImages()(each)) for each in given[1:])
    found = point.answer(np.asarray(layers.SpotCentre()(heat))[0], frame.field).point
    assert found == pytest.approx((x, y), abs=0.1)
    back = masks.answer(np.asarray(mask)[0], frame.field).mask
    assert np.argwhere(back).mean(axis=0) == pytest.approx((y, x), abs=0.5)


@pytest.mark.parametrize(
    "output",
    [Classes("a", ("b", "c")), Findings("a", ("b", "c")), Number("a"), Masks(), Point("a")],
    ids=lambda output: output.kind,
)
def test_an_unknown_label_teaches_nothing(output):
    import tensorflow as tf

    shape = (2, 4, 4, output.units) if output.is_dense else (2, output.units)
    inputs = [keras.Input(x) for x in (shape[1:], shape[1:], shape[-1:])]
    model = keras.Model(inputs, output.loss(*inputs, Fitting(ordinal=1, dice=1)))
    logits, known = (
        tf.Variable(RANDOM.normal(size=shape), dtype="float32"),
        np.eye(2)[:, [0] * shape[-1]],
    )
    with tf.GradientTape() as tape:
        model([logits + 0, tf.fill(shape, 0.5), tf.constant(known, "float32")])
        loss = sum(model.losses)
    labelled, unknown = np.abs(tape.gradient(loss, logits))
    assert labelled.min() > 0 == unknown.max()


def test_outputs_that_share_a_name_keep_their_columns_apart_and_survive_json():
    outputs = [Classes("eye", ("dr", "no")), Classes("lens", ("a", "b")), Number("status", (), 3.0)]
    description = Description({}, 64).of(*outputs, Findings("findings", ("dr", "amd"), (0.2, 0.3)))
    assert [name for own in description.columns().values() for name in own.values()] == [
        *("eye_label", "eye_p_dr", "p_no", "lens_label", "p_a", "p_b"),
        *("findings", "findings_p_dr", "p_amd", "status_status"),
    ]
    assert Description.from_dict(json.loads(json.dumps(description.to_dict()))) == description


def test_balancing_evens_out_sets_and_the_classes_within_each():
    sets, classes = ["a"] * 12 + ["b"] * 3, [0] * 9 + [1] * 3 + [0, 0, 1]
    assert np.bincount(balanced_order(sets, classes, 0, 0)).tolist() == [1] * 15
    draws = np.bincount(balanced_order(sets, classes, 1, 1))
    assert [sum(part) for part in np.split(draws, [9, 12, 14])] == [9] * 4


def test_a_teacher_gives_half_of_a_known_target_and_all_of_an_unknown_one():
    taught, masks = {"logits": np.zeros((1, 2, 2, 2), "float32")}, Masks(classes=("none", "a", "b"))
    labels = np.ones((1, 2, 2, 2), "float32"), np.float32([[1, 0]])
    target, known = Teacher("unused").blended(masks, taught, *labels)
    assert (np.asarray(target)[0, 0, 0].tolist(), known.tolist()) == ([0.75, 0.5], [[1, 1]])


def test_a_grade_is_not_read_as_the_finding_of_its_name():
    graded = [Sample("IDRiD", "", None, "", "", labels={"dr": grade}) for grade in "01"]
    outputs = [Findings("findings", ("dr",)), Classes("dr", tuple("01234"))]
    _, samples = matched(outputs, graded, LabelOptions())
    assert [sample.labels for sample in samples] == [{"dr": "0"}, {"dr": "1"}]


def test_a_number_on_another_scale_is_no_counterpart():
    description = Description({}, 64).of(Number("age", (), 60.0, 10.0))
    assert description.counterparts([Number("years", (), 60.0, 10.0)]) == [description.output]
    assert description.counterparts([Number("age", (), 40.0, 10.0)]) == []


def test_the_classifier_takes_the_order_of_its_one_column_of_classes(tmp_path):
    settings = find_recipe("classifier").settings("smoke", {"classes": "b,a"})
    label, age = settings.outputs([table(tmp_path, label="ab", age=[50, 60])], LabelOptions())
    assert (label.classes, label.positive, age.classes) == (("b", "a"), "a", ())
    with pytest.raises(FundusError, match="exactly one column"):
        settings.outputs([table(tmp_path, label="ab", sex="FM")], LabelOptions())
