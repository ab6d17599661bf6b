import gzip
import io

import cv2
import imagecodecs
import numpy as np
import pytest
from drawings import draw_fundus, save
from PIL import ExifTags, Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from fundus_tf.errors import ImageError
from fundus_tf.images.finding import find_photographs
from fundus_tf.images.masks import read_map, read_mask
from fundus_tf.images.photographs import photograph_from_array, read_photograph

PIXELS, VESSELS, INSIDE = draw_fundus()


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.bmp", "a.ppm", "a.webp", "a.jp2"])
def test_lossless_formats_give_the_same_pixels(tmp_path, name):
    path = save(tmp_path / name, PIXELS, lossless=True)
    misnamed = path.rename(tmp_path / "ä, b.jpg")
    assert np.array_equal(read_photograph(misnamed).pixels, PIXELS)


def test_reads_gzip(tmp_path):
    packed = tmp_path / "a.ppm.gz"
    packed.write_bytes(gzip.compress(save(tmp_path / "a.ppm", PIXELS).read_bytes()))
    assert np.array_equal(read_photograph(packed).pixels, PIXELS)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_undone(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photograph = read_photograph(save(tmp_path / name, np.rot90(PIXELS), exif=exif))
    assert photograph.shape == PIXELS.shape[:2]
    assert np.abs(photograph.pixels.astype(int) - PIXELS).mean() < 4


@pytest.mark.parametrize("factor", [16, 257])
def test_deep_grey_files_keep_their_range(tmp_path, factor):
    path = save(tmp_path / "a.png", PIXELS[..., 0].astype("uint16") * factor)
    assert np.abs(read_photograph(path).pixels[..., 1].astype(int) - PIXELS[..., 0]).max() <= 1


@pytest.mark.parametrize(
    "array",
    [PIXELS / 255, PIXELS.astype("float32"), PIXELS.astype(int), np.dstack([PIXELS, VESSELS])],
)
def test_arrays_of_any_usual_type_agree(array):
    assert np.array_equal(photograph_from_array(array).pixels, PIXELS)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (PIXELS.transpose(2, 0, 1), "height, width, 3"),
        (PIXELS / 127.5 - 1, "0-1 or 0-255"),
        (PIXELS * np.nan, "0-1 or 0-255"),
        (PIXELS[:20], "too small"),
    ],
)
def test_unusable_arrays_say_why(array, cause):
    with pytest.raises(ImageError, match=cause):
        photograph_from_array(array)


@pytest.mark.parametrize("side", [11_000, 40_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "a.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())
    with pytest.raises(ImageError, match="100 megapixels"):
        read_photograph(tmp_path / "a.ppm")


def test_masks_agree_however_they_are_stored(tmp_path):
    palette = Image.fromarray(VESSELS.astype("uint8")).convert("P")
    palette.putpalette([3, 3, 3, 253, 253, 253])
    palette.save(tmp_path / "palette.gif")
    save(tmp_path / "ones.png", VESSELS.astype("uint8"))
    save(tmp_path / "rgb.png", np.dstack([VESSELS] * 3))
    save(tmp_path / "blurred.jpg", VESSELS, quality=90)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_mask(path), VESSELS), path.name
    assert not read_mask(save(tmp_path / "empty.png", VESSELS & False)).any()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([0, 1, 2], "a.png"),
        ([0, 1, 2, 3, 4, 9], "a.png"),
        ([0, 100, 255], "a.png"),
        ([0, 29, 76, 150, 255], "a.png"),
        ([0, 100, 255], "a.jpg"),
        ([(0, 0, 0), (255, 0, 0), (0, 0, 90)], "a.png"),
        ([(68, 1, 84), (33, 145, 140), (253, 231, 37)], "a.png"),
    ],
)
def test_no_class_of_a_mask_is_lost(tmp_path, values, name):
    classes = np.zeros((160, 160), int)
    for number in range(1, len(values)):
        classes[8:-8, 24 * number : 24 * number + 8] = number
    path = save(tmp_path / name, np.uint8(values)[classes], quality=90)
    assert np.array_equal(read_mask(path), classes > 0)
    if name == "a.png" and (len(values) == 3 or max(values) < 10):
        assert np.array_equal(read_map(path), classes > 0)


def test_255_beside_class_numbers_is_not_guessed_at(tmp_path):
    with pytest.raises(ImageError, match="255 beside class numbers"):
        read_mask(save(tmp_path / "a.png", np.uint8(np.where(INSIDE, VESSELS, 255))))


def test_soft_edges_are_cut_at_half(tmp_path):
    large = draw_fundus(0, (640, 704), 288)[1]
    soft = cv2.resize(np.uint8(large) * 255, (352, 320), interpolation=cv2.INTER_AREA)
    assert np.array_equal(read_mask(save(tmp_path / "a.png", soft)), soft > 127)


def test_avif_is_read_and_other_formats_are_named(tmp_path):
    avif = save(tmp_path / "a.avif", PIXELS, quality=95)
    assert np.abs(read_photograph(avif).pixels.astype(int) - PIXELS).mean() < 2
    (tmp_path / "b").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    save(tmp_path / "c.NEF", PIXELS, format="TIFF")  # Its first picture is a preview.
    (tmp_path / "d.e2e").write_bytes(b"CMDb")
    shared = save(tmp_path / "e.heic", PIXELS, format="JPEG")
    assert read_photograph(shared).shape == PIXELS.shape[:2]
    others = find_photographs(tmp_path)[1:-1]
    for path, name in zip(others, ("HEIC", "camera raw", "eye scanner"), strict=True):
        with pytest.raises(ImageError, match=name):
            read_photograph(path)


def test_folders_give_their_pictures_once(tmp_path, capsys):
    wanted = [save(tmp_path / "a.JPG", PIXELS), save(tmp_path / "b" / "scan", PIXELS, format="PNG")]
    save(tmp_path / ".hidden" / "c.png", PIXELS)
    for name in ("._a.JPG", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("x")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_photographs(tmp_path) == wanted
    assert "1 non-picture file(s), such as notes.txt" in capsys.readouterr().err


def save_dicom(path, colour, syntax=uid.ExplicitVRLittleEndian, pixels=PIXELS, bits=8):
    file = Dataset()
    file.SOPClassUID, file.PatientName = uid.OphthalmicPhotography8BitImageStorage, "Secret^Name"
    file.set_pixel_data(pixels, colour.removesuffix("_422"), bits)
    if syntax == uid.JPEGBaseline8Bit:
        Image.fromarray(pixels).save(
            encoded := io.BytesIO(), "JPEG", quality=98, subsampling="4:2:2"
        )
        file.PixelData, file.PhotometricInterpretation = encapsulate([encoded.getvalue()]), colour
        file["PixelData"].VR = "OB"
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(path, enforce_file_format=True)
    return path


def retagged(path, stream=None, syntax=None, **fields):
    """A field of None is removed."""
    file = dcmread(path)
    if stream:
        file.PixelData, file.file_meta.TransferSyntaxUID = encapsulate([stream]), syntax
        file["PixelData"].VR = "OB"
    for name, value in fields.items():
        delattr(file, name) if value is None else setattr(file, name, value)
    file.save_as(path)
    return path


def compressed(stream, syntax, colour, **options):
    return lambda path: retagged(
        save_dicom(path, "RGB", **options), stream, syntax, PhotometricInterpretation=colour
    )


def jpeg(adobe_transform=None, **options):
    """Without the JFIF segment, and perhaps with Adobe's."""
    Image.fromarray(PIXELS).save(encoded := io.BytesIO(), "JPEG", quality=98, **options)
    body = encoded.getvalue()[4 + int.from_bytes(encoded.getvalue()[4:6]) :]
    if adobe_transform is not None:
        body = b"\xff\xee\0\x0eAdobe\0d\0\0\0\0" + bytes([adobe_transform]) + body
    return b"\xff\xd8" + body


def save_as_mode(path, mode):
    Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, quality=98)


def save_with_clear_surround(path):
    save(path, np.dstack([np.where(INSIDE[..., None], PIXELS, 255), INSIDE * 255]).astype("uint8"))


YCBCR, DEEP = convert_color_space(PIXELS, "RGB", "YBR_FULL"), PIXELS.astype("uint16") * 16
BASELINE = uid.JPEGBaseline8Bit
WAYS = {
    "adobe.dcm": compressed(jpeg(1), BASELINE, "YBR_FULL_422"),
    "jpeg tagged rgb.dcm": compressed(jpeg(), BASELINE, "RGB"),
    "true rgb jpeg.dcm": compressed(jpeg(keep_rgb=True), BASELINE, "RGB"),
    "rgb jpeg tagged ybr.dcm": compressed(jpeg(0, keep_rgb=True), BASELINE, "YBR_FULL"),
    "partial.dcm": compressed(jpeg(), BASELINE, "YBR_PARTIAL_420"),
    "lossless.dcm": compressed(
        imagecodecs.jpeg8_encode(PIXELS, lossless=True), uid.JPEGLosslessSV1, "RGB"
    ),
    "deep lossless.dcm": compressed(
        imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12),
        *(uid.JPEGLossless, "RGB"),
        pixels=DEEP,
        bits=12,
    ),
    "ls.dcm": compressed(imagecodecs.jpegls_encode(PIXELS), uid.JPEGLSLossless, "RGB"),
    "2000.dcm": compressed(
        imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k"), uid.JPEG2000Lossless, "YBR_RCT"
    ),
    "ybr tagged rgb.dcm": lambda path: save_dicom(path, "RGB", pixels=YCBCR),
    "rgb tagged ybr.dcm": lambda path: save_dicom(path, "YBR_FULL"),
    "12 in 16.dcm": lambda path: save_dicom(path, "RGB", pixels=DEEP, bits=16),
    "8 in 16.dcm": lambda path: retagged(
        save_dicom(path, "RGB", pixels=DEEP // 16, bits=16), PlanarConfiguration=None
    ),
    "plain.dcm": lambda path: save_dicom(path, "RGB"),
    "IM0001": lambda path: save_dicom(
        path, "YBR_FULL", pixels=convert_color_space(PIXELS, "RGB", "YBR_FULL")
    ),
    "packed.JPG": lambda path: save_dicom(path, "YBR_FULL_422", uid.JPEGBaseline8Bit),
    "deep.dcm": lambda path: save_dicom(path, "RGB", pixels=PIXELS.astype("uint16") * 16, bits=12),
    "16.png": lambda path: cv2.imwrite(path, PIXELS[..., ::-1].astype("uint16") * 257),
    "12.png": lambda path: cv2.imwrite(path, PIXELS[..., ::-1].astype("uint16") * 16),
    "12.tif": lambda path: cv2.imwrite(path, PIXELS[..., ::-1].astype("uint16") * 16),
    "cmyk.jpg": lambda path: save_as_mode(path, "CMYK"),
    "cmyk.tif": lambda path: save_as_mode(path, "CMYK"),
    "palette.gif": lambda path: save_as_mode(path, "P"),
    "alpha.png": save_with_clear_surround,
}


@pytest.mark.parametrize("name", WAYS)
def test_every_way_of_storing_gives_the_picture_and_half_a_file_an_error(tmp_path, name):
    WAYS[name](path := tmp_path / name)
    assert find_photographs(tmp_path) == [path]
    assert np.abs(read_photograph(path).pixels.astype(int) - PIXELS).mean() < 2
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError) as error:
        read_photograph(path)
    assert "Secret" not in str(error.value)


def test_inverted_grey_dicom_is_turned_back_and_a_huge_one_is_refused(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", "MONOCHROME1", pixels=255 - PIXELS[..., 1])
    assert np.array_equal(read_photograph(path).pixels[..., 0], PIXELS[..., 1])
    file = dcmread(path)
    file.Rows = file.Columns = 20_000
    file.save_as(path)
    with pytest.raises(ImageError, match="100 megapixels"):
        read_photograph(path)


@pytest.mark.parametrize("seed", range(20))
def test_a_true_colour_tag_stands_whatever_the_tint(tmp_path, seed):
    tint = np.random.default_rng(seed).uniform(20, 255, 3)
    pixels = np.uint8(PIXELS[..., :1] / 255 * tint)
    for colour, stored in (
        ("RGB", pixels),
        ("YBR_FULL", convert_color_space(pixels, "RGB", "YBR_FULL")),
    ):
        found = read_photograph(save_dicom(tmp_path / colour, colour, pixels=stored)).pixels
        assert np.abs(found.astype(int) - pixels).max() <= 2


@pytest.mark.parametrize("seed", range(20))
def test_a_false_rgb_tag_falls_whatever_the_tint(tmp_path, seed):
    pixels = np.uint8(PIXELS[..., :1] / 255 * np.random.default_rng(seed).uniform(20, 255, 3))
    plain = save_dicom(tmp_path / "a", "RGB", pixels=convert_color_space(pixels, "RGB", "YBR_FULL"))
    rimless = pixels[45:115, 50:120]
    packed = retagged(save_dicom(tmp_path / "b", "RGB", BASELINE, rimless))
    for path, expected in ((plain, pixels), (packed, rimless)):
        assert np.abs(read_photograph(path).pixels.astype(int) - expected).mean() < 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"SamplesPerPixelUsed": 2}, "two-colour"),
        ({"BitsAllocated": None}, "lacks BitsAllocated"),
        ({"PhotometricInterpretation": "YBR_PARTIAL_422"}, "colours are not"),
        ({"Rows": 200}, "not of the size"),
        ({"stream": jpeg(), "syntax": BASELINE, "Rows": 100}, "not of the size"),
        ({"stream": jpeg()[:3000], "syntax": BASELINE}, "cut short"),
        ({"stream": jpeg(), "syntax": uid.MPEG2MPML}, "MPEG2"),
    ],
)
def test_a_refused_dicom_file_names_its_cause(tmp_path, change, cause):
    with pytest.raises(ImageError, match=cause):
        read_photograph(retagged(save_dicom(tmp_path / "a.dcm", "RGB"), **change))
