"""Which picture formats are read, and which are only recognised, so that they get a row."""

from pathlib import Path

# Pillow is held to these: some of its other plug-ins start outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "GIF", "WEBP", "AVIF", "JPEG2000")
_READ_SUFFIXES = (
    "jpg jpeg jpe jfif png tif tiff bmp ppm pgm pbm pnm gif webp avif jp2 j2k j2c jpf jpx dcm dicom"
)
_RAW = "camera raw"
_OTHER_SUFFIXES = {
    _RAW: "3fr arw cr2 cr3 crw dng iiq mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f",
    "HEIC": "heic heif hif",
    "JPEG XL": "jxl",
    "JPEG XR": "jxr wdp hdp",
    "JPEG-LS": "jls",
    "of an eye scanner's own": "e2e fda fds sdb vol oct",
    "Photoshop or GIMP": "psd psb xcf",
    "TGA, PCX, QOI, SGI or EXR": "tga pcx qoi sgi exr",
}
OTHER_FORMATS = {f".{end}": name for name, ends in _OTHER_SUFFIXES.items() for end in ends.split()}
SUFFIXES = {*(f".{end}" for end in _READ_SUFFIXES.split()), *OTHER_FORMATS}
_OTHER_STARTS = {
    "HEIC": (4, (b"ftypheic", b"ftypheix", b"ftyphevc")),
    "JPEG XL": (0, (b"\xff\x0a", b"\0\0\0\x0cJXL ")),
}


def unreadable_format(path: Path) -> str | None:
    """The name of a picture's format, if it is one that is not read.

    Most raw files are TIFF files whose first picture is a small preview, so their name decides.
    """
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return None
    for name, (offset, signatures) in _OTHER_STARTS.items():
        if start.startswith(signatures, offset):
            return name
    # Phones convert a picture as they share it, and keep its name.
    return None if start.startswith(b"\xff\xd8\xff") else OTHER_FORMATS.get(path.suffix.lower())
