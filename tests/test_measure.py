"""`measure`, from files to its folder."""

import pickle

import cv2
import numpy as np
import pytest
from drawings import draw_anatomy, draw_orange, sample_photograph, save

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.assets import SAMPLE
from fundus_tf.files import read_csv
from fundus_tf.measures.folder import measure_paths
from fundus_tf.measures.measurer import Measurer
from fundus_tf.measures.own_masks import OwnMasks

EYE = sample_photograph(1400)
PIXELS, MASKS, _ = draw_anatomy(0, 640, winding=0)


@pytest.fixture(scope="module")
def measurer():
    return fundus_tf.measurer()


@pytest.fixture(scope="module")
def by_masks():
    measurer = Measurer(None, 10.0)
    return lambda path, masks, out=None: measure_paths(measurer, [path], out, OwnMasks(masks))


def save_masks(folder, stem, masks=MASKS):
    for name, mask in masks.items():
        save(folder / f"{stem}_{name}.png", mask)


def narrowed(mask):
    return cv2.erode(mask.astype("uint8"), np.ones((9, 9))) > 0


def test_the_command_gives_every_input_a_row_and_defines_every_column(cli, tmp_path):
    save(tmp_path / "eyes/=a.png", EYE)
    save(tmp_path / "eyes/orange.jpg", draw_orange())
    (tmp_path / "eyes/torn.jpg").write_bytes(SAMPLE.read_bytes()[:9000])
    out = tmp_path / "out"
    result = cli("measure", tmp_path / "eyes", "--out", out, "--micrometres-per-pixel", 9)
    rows, dictionary = read_csv(out / "measures.csv"), read_csv(out / "measures_dictionary.csv")
    assert result.exit_code == 1
    assert [row["status"] for row in rows] == ["ok", "not_fundus", "error"]
    assert [entry["column"] for entry in dictionary] == list(rows[0])
    assert all(entry["unit"] and entry["definition"] for entry in dictionary)
    assert [name for name, cell in rows[0].items() if not cell] == ["detail", "masks"]
    assert not any(row["avr"] or row["picture"] or row["vessel_density"] for row in rows[1:])
    assert float(rows[0]["crae_um"]) == pytest.approx(9 * float(rows[0]["crae"]), rel=1e-4)
    assert 0.55 < float(rows[0]["avr"]) < 0.95 and 0.15 < float(rows[0]["cup_to_disc"]) < 0.6
    assert cv2.imread(str(out / rows[0]["picture"])).shape == (1024, 1024, 3)


def test_a_small_mirrored_copy_is_the_other_eye_with_like_measures(measurer, tmp_path):
    copy = save(
        tmp_path / "copy.jpg",
        cv2.resize(EYE[:, ::-1], (1000, 1000), interpolation=cv2.INTER_AREA),
        quality=85,
    )
    one, other = measurer.measure([EYE, copy])
    assert {one.eye, other.eye} == {"left", "right"} and one.centred_on == "macula"
    assert (other.avr, other.cup_to_disc) == pytest.approx((one.avr, one.cup_to_disc), abs=0.04)
    for name in ("crae_dd", "crve_dd", "disc_to_fovea_dd", "vessel_calibre_dd", "vessel_density"):
        assert getattr(other, name) == pytest.approx(getattr(one, name), rel=0.06)
    assert other.disc_diameter * 1.4 == pytest.approx(one.disc_diameter, rel=0.02)
    assert pickle.loads(pickle.dumps(one)) == one


def test_a_disc_or_fovea_out_of_view_gets_no_answer(measurer):
    (whole,) = measurer.measure(EYE)
    outwards = np.sign(whole.fovea_x - whole.disc_x)

    def field_round(x, y):
        part = cv2.getRectSubPix(EYE, (600, 600), (float(x), float(y)))
        return part * (np.hypot(*(np.mgrid[:600, :600] - 300)) < 290)[..., None]

    macula = field_round(whole.fovea_x + 120 * outwards, whole.fovea_y)
    no_disc, no_fovea = measurer.measure(
        [macula, field_round(whole.disc_x + 60 * outwards, whole.disc_y)]
    )
    assert no_disc.disc_diameter is no_disc.avr is no_disc.eye is None and no_disc.fovea_x
    assert no_fovea.fovea_x is no_fovea.disc_to_fovea is None and no_fovea.centred_on == "disc"


def test_screening_gives_the_same_numbers(measurer, screener):
    (own,), (screened,) = measurer.measure(SAMPLE), screener.screen(SAMPLE)
    for name in ("p_good", "crae", "crve", "avr", "cup_to_disc", "disc_diameter", "vessel_density"):
        assert getattr(screened, name) == pytest.approx(getattr(own, name), rel=1e-4)


def test_it_resumes_and_keeps_earlier_photographs(measurer, tmp_path, monkeypatch):
    names, examine, out = [], measurer.examine, tmp_path / "eyes/out"
    monkeypatch.setattr(measurer, "examine", lambda x, m: names.append(x.name) or examine(x, m))
    save(tmp_path / "eyes/a.png", EYE)
    save(tmp_path / "eyes/b.png", EYE[::-1])  # Its fovea lies higher, so its angle is negative.
    first = measure_paths(measurer, [tmp_path / "eyes"], out, None)
    text = (table := out / "measures.csv").read_text()
    assert first[0].disc_fovea_angle * first[1].disc_fovea_angle < 0 and "'" not in text
    table.write_text(text[:-40])
    assert measure_paths(measurer, [tmp_path / "eyes"], out, None) == first
    assert names[2:] == ["b.png"] and table.read_text() == text

    measure_paths(measurer, [SAMPLE], out, None)
    assert len(read_csv(table)) == 3
    table.write_text(table.read_text().replace(",macula,", ",disc,"))
    with pytest.raises(FundusError, match="was edited"):
        measure_paths(measurer, [SAMPLE], out, None)


def test_own_masks_are_measured_as_they_are(by_masks, tmp_path):
    save(tmp_path / "Eye 1.png", PIXELS)
    speck = np.zeros_like(MASKS["cup"])
    speck[100:103, 300:303] = True
    rim = MASKS["disc"] & ~MASKS["cup"]
    save_masks(tmp_path, "eye 1", MASKS | {"disc": rim, "cup": MASKS["cup"] | speck})
    (row,) = by_masks(tmp_path, tmp_path)
    heights = [MASKS[name].any(axis=1).sum() for name in ("cup", "disc")]
    assert row.cup_to_disc == pytest.approx(heights[0] / heights[1], abs=0.01)
    assert row.disc_area == pytest.approx(MASKS["disc"].sum(), rel=0.01)
    assert row.disc_diameter_um == pytest.approx(10 * 0.14 * 640, rel=0.01)
    # Six equal arteries and six equal veins, of one width.
    assert row.avr == pytest.approx(
        0.88**2 * (1 + 2 * 0.88**2) ** 0.5 / 0.95**2 / (1 + 2 * 0.95**2) ** 0.5, rel=0.04
    )
    assert row.fovea_x is None and row.p_good is not None


def test_a_changed_mask_is_measured_again_and_replaces_its_row(by_masks, tmp_path):
    for stem in "ab":
        save(tmp_path / f"eyes/{stem}.png", PIXELS)
    save_masks(tmp_path / "masks", "a")
    arguments = (tmp_path / "eyes", tmp_path / "masks", tmp_path / "out")
    before, missing = by_masks(*arguments)
    assert missing.status == "error" and "b_artery.png" in missing.detail
    save_masks(tmp_path / "masks", "a", {"cup": narrowed(MASKS["cup"])})
    save_masks(tmp_path / "masks", "b", {"vessels": MASKS["vein"]})
    after, vessels_only = by_masks(*arguments)
    assert after.cup_to_disc < before.cup_to_disc - 0.05 and after.picture != before.picture
    assert vessels_only.vessel_calibre == pytest.approx(before.vein_calibre, rel=0.01)
    assert vessels_only.avr is vessels_only.vein_density is vessels_only.disc_diameter is None
    assert len(read_csv(tmp_path / "out/measures.csv")) == 2
    assert not (tmp_path / "out" / before.picture).exists()


def test_masks_go_to_the_photograph_in_a_like_folder_or_to_none(by_masks, tmp_path):
    for folder, cup in (("monday", MASKS["cup"]), ("friday", narrowed(MASKS["cup"]))):
        save(tmp_path / "eyes" / folder / "1.png", PIXELS)
        save_masks(tmp_path / "masks" / folder, "1", {"disc": MASKS["disc"], "cup": cup})
    friday, monday = by_masks(tmp_path / "eyes", tmp_path / "masks")
    assert friday.cup_to_disc < monday.cup_to_disc
    rows = by_masks(tmp_path / "eyes", tmp_path / "masks/monday")
    assert all("another photograph has its name" in row.detail for row in rows)


@pytest.mark.parametrize(
    ("mask", "message"),
    [(MASKS["vein"][::2, ::2], "320 x 320"), (~MASKS["vein"], "light on a dark")],
)
def test_a_mask_that_does_not_fit_fails_alone(by_masks, tmp_path, mask, message):
    save(tmp_path / "a.png", PIXELS)
    save_masks(tmp_path, "a", {"vein": mask})
    (row,) = by_masks(tmp_path, tmp_path)
    assert row.status == "error" and message in row.detail


def test_a_folder_that_predict_wrote_gives_the_models_own_measures(
    cli, measurer, by_masks, tmp_path
):
    save(tmp_path / "eyes/left/1.png", EYE)
    save(tmp_path / "eyes/right/1.png", EYE[:, ::-1])
    cli("predict", tmp_path / "eyes", "--weights", "anatomy", "--out", tmp_path / "masks")
    moved = (tmp_path / "eyes").rename(tmp_path / "moved")
    for own, found in zip(
        measurer.measure(moved), by_masks(moved, tmp_path / "masks"), strict=True
    ):
        assert found.eye == own.eye
        for name in ("crae", "avr", "cup_to_disc", "disc_to_fovea", "vessel_density"):
            assert getattr(found, name) == pytest.approx(getattr(own, name), rel=0.04)


def test_wrong_calls_say_what_is_wrong(tmp_path):
    for options, message in (
        ({"masks": tmp_path}, "holds no masks"),
        ({"masks": tmp_path, "weights": "anatomy"}, "either"),
        ({"weights": "dr"}, "none of the masks"),
        ({"micrometres_per_pixel": 0}, "above 0"),
    ):
        with pytest.raises(FundusError, match=message):
            fundus_tf.measure(SAMPLE, tmp_path / "out", **options)
