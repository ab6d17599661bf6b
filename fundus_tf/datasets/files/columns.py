"""What the columns of a user's own table may be called. Of several, the first one counts."""

import re

# Paths come first, since they tell files of one name apart.
IMAGE = (
    *("image path", "filepath", "path", "image", "image name", "image file", "filename", "file"),
    *("photograph", "photo", "img", "image id", "id code"),
)
LABEL = (
    *("label", "class", "grade", "dr grade", "dr level", "retinopathy grade", "level"),
    *("adjudicated dr grade", "diagnosis", "disease", "quality"),
)
MASK = ("mask", "mask path", "mask file")
PATIENT = (
    *("patient id", "patient number", "patient no", "patient code", "patient", "pid", "mrn"),
    *("subject id", "subject", "participant id", "participant", "person id"),
    *("case id", "patient name"),
)
SPLIT = ("split", "set", "subset", "partition")
SOURCE = ("source", "site", "clinic", "camera")
EYE = ("eye", "side", "laterality")

# Marks and words for "not known", and spreadsheets' errors in any language, as `#REF!` or `#NV`.
_NO_VALUE = re.compile(
    r"[-\N{EN DASH}\N{EM DASH}_.?/*#\s]*|#?n[/.]?[ad]\.?|<na>|nan|null|unk(nown)?|missing|tbd"
    r"|pending|not[ _-]?(available|applicable|graded|recorded|known|done)"
    r"|#\S+[!?]|#\w/\w|#nv|err:\d+",
    re.IGNORECASE,
)


def is_empty(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell))
