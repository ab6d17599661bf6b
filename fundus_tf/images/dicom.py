"""Reads the pixels of a DICOM file. No other field is returned, or quoted in a message."""

import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from fundus_tf.errors import ImageError

# pydicom's complaints quote the values of fields, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False

_PIXEL_FIELDS = ("Columns", "SamplesPerPixel", "PhotometricInterpretation", "BitsAllocated")
_COLOUR_CODINGS = {
    1: ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"),
    3: ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"),
}
# The standard keeps these for video. A JPEG stream that is tagged so has the full range anyway.
_PARTIAL_RANGE = ("YBR_PARTIAL_420", "YBR_PARTIAL_422")


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def read_dicom(path: Path, check_shape: Callable[[int, int], None]) -> np.ndarray:
    """Grey or RGB `uint8` pixels. `check_shape` gets the height and width before any decoding."""
    import pydicom  # Slow to import.

    # pydicom and the codecs raise errors of many unrelated classes.
    cause = "whose header is damaged or cut short"
    try:
        syntax = pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID
        if syntax.is_deflated:
            raise ImageError("a deflated DICOM file, whose size cannot be checked beforehand")
        _check_header(pydicom.dcmread(path, stop_before_pixels=True), check_shape)
        cause = "whose pixels are damaged, cut short, or not of the size that its header gives"
        file = pydicom.dcmread(path)
        return _shown_pixels(_stored_values(file), file)
    except ImageError:
        raise
    except Exception:
        raise ImageError(f"a DICOM file {cause}") from None


def _check_header(header: Any, check_shape: Callable[[int, int], None]) -> None:
    if "Rows" not in header:
        raise ImageError("a DICOM file without a picture")
    if absent := [name for name in _PIXEL_FIELDS if not header.get(name)]:
        raise ImageError(f"a DICOM file whose header lacks {' and '.join(absent)}")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise ImageError("a DICOM file with several frames, not one photograph")
    if header.get("SamplesPerPixelUsed") == 2:
        raise ImageError("a two-colour laser scan, not a colour photograph", "unsupported")
    check_shape(header.Rows, header.Columns)
    known = _COLOUR_CODINGS.get(header.SamplesPerPixel, ())
    if header.file_meta.TransferSyntaxUID.is_compressed:
        known += _PARTIAL_RANGE
    if header.PhotometricInterpretation not in known:
        raise ImageError("a DICOM file whose colours are not grey, a palette, RGB or YBR_FULL")


def _stored_values(file: Any) -> np.ndarray:
    """With no conversion of colours, since files often misstate how theirs are coded."""
    import imagecodecs
    from pydicom import encaps, pixels, uid

    syntax, is_colour = file.file_meta.TransferSyntaxUID, file.SamplesPerPixel == 3
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        for name, usual in (
            ("PlanarConfiguration", 0),
            ("PixelRepresentation", 0),
            ("BitsStored", file.BitsAllocated),
        ):
            if file.get(name) is None:
                setattr(file, name, usual)
        return pixels.pixel_array(file, raw=True)
    options: dict[str, str] = {}
    decode: Callable[..., np.ndarray]
    if syntax in uid.JPEGTransferSyntaxes:
        decode = imagecodecs.jpeg8_decode
        options = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_colour else {}
    elif syntax in uid.JPEGLSTransferSyntaxes:
        decode = imagecodecs.jpegls_decode
    elif syntax in uid.JPEG2000TransferSyntaxes:
        decode = imagecodecs.jpeg2k_decode
    else:
        raise ImageError(f"a DICOM file compressed as {syntax.name}, which cannot be decoded")
    stream = next(encaps.generate_frames(file.PixelData, number_of_frames=1))
    if b"\xff\xd9" not in stream[-64:]:  # libjpeg would fill the rest with grey.
        raise ImageError("a DICOM file whose compressed picture is cut short")
    # Given `out`, a codec refuses a stream that is larger than the checked header says.
    shape = (file.Rows, file.Columns, 3)[: 2 + is_colour]
    is_deep = (file.get("BitsStored") or file.BitsAllocated) > 8
    return decode(stream, out=np.empty(shape, "uint16" if is_deep else "uint8"), **options)


def _shown_pixels(values: np.ndarray, file: Any) -> np.ndarray:
    from pydicom import pixels

    coding, stated_bits = file.PhotometricInterpretation, file.get("BitsStored") or 16
    if coding == "PALETTE COLOR":
        return as_bytes(pixels.apply_color_lut(values, file))
    if values.dtype.kind == "i":
        values = values.astype("int32") - min(int(values.min()), 0)
    # Many writers state 16 bits whatever the camera gave.
    shown = as_bytes(values, stated_bits if stated_bits < 16 and values.max() > 255 else None)
    if coding == "MONOCHROME1":
        return 255 - shown
    if shown.ndim == 2:
        return shown
    is_ycbcr = _stream_is_ycbcr(file)
    if is_ycbcr is None:
        is_ycbcr = _looks_like_ycbcr(shown, coding.startswith(("YBR_FULL", "YBR_PARTIAL")))
    if is_ycbcr:
        shown = pixels.convert_color_space(shown, "YBR_FULL", "RGB")
    return shown


def as_bytes(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Scales whole numbers from `bits`, or from the least usual depth that holds them all."""
    if values.dtype == np.uint8:
        return values
    highest = int(values.max())
    bits = bits or next((n for n in (8, 10, 12, 14) if highest < 2**n), 16)
    return np.rint(values.astype("float32") * (255 / (2**bits - 1))).clip(0, 255).astype("uint8")


def _stream_is_ycbcr(file: Any) -> bool | None:
    """What a lossy JPEG stream says of itself, if anything. It is right where the tag is not."""
    from pydicom import encaps, uid

    lossy = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    if file.file_meta.TransferSyntaxUID not in lossy or file.BitsAllocated > 8:
        return None
    stream = next(encaps.generate_frames(file.PixelData, number_of_frames=1))
    with JpegImageFile(io.BytesIO(stream)) as jpeg:
        if "jfif" in jpeg.info or len({layer[1:3] for layer in jpeg.layer}) > 1:  # Subsampled.
            return True
        return bool(jpeg.info["adobe_transform"]) if "adobe_transform" in jpeg.info else None


def _looks_like_ycbcr(channels: np.ndarray, as_tagged: bool) -> bool:
    """The tag stands, unless only the other coding gives a black surround or a retina's colours."""
    first, second, third = np.moveaxis(channels[::4, ::4].astype(int), -1, 0)
    for is_ycbcr, neutral in ((True, 128), (False, 0)):
        is_black = (first < 20) & (abs(second - neutral) < 12) & (abs(third - neutral) < 12)
        if is_black.mean() > 0.03:
            return is_ycbcr
    warm_as_rgb = np.mean((first >= third - 8) & (second >= third - 30))
    warm_as_ycbcr = np.mean((third >= 120) & (third >= second - 8) & (second <= 140))
    tagged, other = (warm_as_ycbcr, warm_as_rgb) if as_tagged else (warm_as_rgb, warm_as_ycbcr)
    return as_tagged != (other > 0.95 and tagged < other - 0.15)
