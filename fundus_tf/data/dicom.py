"""Reads the pixels of a DICOM file. No other field is returned, or quoted in a message."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fundus_tf.errors import ImageError

# pydicom's complaints quote the values of fields, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def read_dicom(path: Path, check_shape: Callable[[int, int], None]) -> np.ndarray:
    """Grey or RGB `uint8` pixels. `check_shape` gets the height and width before any decoding."""
    import pydicom  # Slow to import.
    from pydicom import pixels

    try:
        syntax = pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID
        if syntax.is_deflated:
            raise ImageError("a deflated DICOM file, whose size cannot be checked beforehand")
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise ImageError("a DICOM file without a picture")
        if int(header.get("NumberOfFrames") or 1) > 1:
            raise ImageError("a DICOM file with several frames, not one photograph")
        check_shape(header.Rows, header.Columns)
        if not pixels.get_decoder(syntax).is_available:
            raise ImageError(f"{syntax.name} needs a decoder: pip install python-gdcm")
        values, white = pixels.pixel_array(path), 2**header.BitsStored - 1  # YBR comes as RGB.
        if header.PhotometricInterpretation == "PALETTE COLOR":
            values = pixels.apply_color_lut(values, header)
            white = 255 if values.max() < 256 else 2**16 - 1
        elif header.PhotometricInterpretation == "MONOCHROME1":
            values = white - values
    except ImageError:
        raise
    except Exception as error:  # pydicom raises errors of many unrelated classes.
        raise ImageError(f"a DICOM file that cannot be read ({type(error).__name__})") from None
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(values.astype("float32") * (255 / white)).clip(0, 255).astype("uint8")
