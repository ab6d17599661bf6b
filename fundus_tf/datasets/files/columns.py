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

# Columns of bookkeeping, which are no labels unless the user names them.
ABOUT_PHOTOGRAPH = (
    *(*IMAGE, *PATIENT, *SPLIT, *SOURCE, *EYE, "id", "index", "unnamed 0", "fold", "no", "nr"),
    *("date", "grader", "note", "notes", "comment", "comments", "remarks"),
)

_UNKNOWN = (
    r"[-\N{EN DASH}\N{EM DASH}_.?/*\s]*|#?n[/.]?[ad]\.?|<na>|nan|null|unk(nown)?|missing|tbd"
    r"|pending|not[ _-]?(available|applicable|graded|recorded|known|done)|#\w/\w|#nv"
)
# In any language, as `#REF!` or `#WERT!`.
_ERROR = r"#\S+[!?]|#+|err:\d+"


def is_empty(cell: str) -> bool:
    """Whether it is, or says in some way that nothing is known."""
    return bool(re.fullmatch(f"{_UNKNOWN}|{_ERROR}", cell, re.IGNORECASE))


def is_error(cell: str) -> bool:
    return bool(re.fullmatch(_ERROR, cell, re.IGNORECASE))
