import gzip
import io

import cv2
import numpy as np
import pytest
from drawings import draw_fundus, save
from PIL import ExifTags, Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from fundus_tf.data.finding import find_photographs
from fundus_tf.data.photographs import photograph_from_array, read_mask, read_photograph
from fundus_tf.errors import ImageError

PIXELS, VESSELS, INSIDE = draw_fundus()


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.bmp", "a.ppm", "a.webp"])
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


def save_as_mode(path, mode):
    Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, quality=98)


def save_with_clear_surround(path):
    save(path, np.dstack([np.where(INSIDE[..., None], PIXELS, 255), INSIDE * 255]).astype("uint8"))


WAYS = {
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
