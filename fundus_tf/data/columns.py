"""What the columns of a user's own table may be called. Of several, the first one counts."""

# Paths come first, since they tell namesakes apart.
IMAGE = (
    *("image path", "filepath", "path", "image", "image name", "image file", "filename", "file"),
    *("photograph", "photo", "img", "image id", "id code"),
)
LABEL = ("label", "class", "grade", "dr grade", "level", "diagnosis", "disease", "quality")
MASK = ("mask", "mask path", "mask file")
PATIENT = (
    *("patient id", "patient number", "patient no", "patient code", "patient", "pid", "mrn"),
    *("subject id", "subject", "case id", "patient name"),
)
SPLIT = ("split", "set", "subset", "partition")
SOURCE = ("source", "site", "clinic", "camera")
EYE = ("eye", "side", "laterality")

# What a cell holds when it is empty, and how a file's stem says which eye it shows.
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "?")
EYE_ENDING = r"(?:^|[ _-])(?:left|right|od|os|le|re|l|r)(?:[ _-]?eye)?[ _-]?\d?$|(?<=\d)[lr]$"
