"""Which patient, and which eye, a photograph is of: by a table's cell, or by the file's name."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import Row

SIDES = {
    **dict.fromkeys(("left", "l", "le", "lt", "os", "oi"), "left"),
    **dict.fromkeys(("right", "r", "re", "rt", "od"), "right"),
}
# No letter stands beside it, as one does in `bright` or `photos`.
_EYE = re.compile(rf"(?<![^\W\d_])({'|'.join(SIDES)})(?:[ _-]?eye)?(?![^\W\d_])")
_PLAIN_SIDES = ("left", "right", "od", "os")
_NOBODY = r"(none|anon(ymous|ymi[sz]ed)?|unknown|no[ _-]?(id|name))([ _-]?patient)?"
# More names than this with one start, or fewer such starts, share a camera's prefix or a clinic's.
_MOST_OF_ONE_PATIENT, _FEWEST_PATIENTS = 40, 10


def patient_in(row: Row) -> str:
    """A cell that could stand for many people is an error."""
    patient = row.first_of(columns.PATIENT)
    if columns.is_empty(patient) or re.fullmatch(_NOBODY, patient, re.IGNORECASE):
        raise row.error(f"the patient is {patient or 'empty'}. Give each person an ID of their own")
    if re.fullmatch(r"\d([.,]\d+e\+?|e\+)\d+", patient, re.IGNORECASE):
        raise row.error(
            f"a spreadsheet has rounded the patient to {patient}, which may be several people. "
            "Export that column again, as text"
        )
    return patient


def patient_key(patient: str) -> str:
    """The same for `007` and `7`, since a spreadsheet drops the zeros."""
    key = folded(patient)
    return key.lstrip("0") or "0" if key.isdecimal() else key


def _eye_words(stem: str) -> list[re.Match[str]]:
    """A single letter may mean much else, so it counts only where no plainer word does."""
    found = list(_EYE.finditer(folded(stem)))
    return [word for word in found if word[1] in _PLAIN_SIDES] or found


def eye_in_name(stem: str) -> str:
    """`left` or `right`, or nothing if the name gives neither or both."""
    words = _eye_words(stem)
    # `R1` at the start is more often a grade or a round.
    words = [w for w in words if w[1] in _PLAIN_SIDES or w.start() or w.end() == len(w.string)]
    sides = {SIDES[word[1]] for word in words}
    return sides.pop() if len(sides) == 1 else ""


def people_in_names(stems: Sequence[str]) -> list[str | None]:
    """The first words of each name, less its eye: as few as still tell the patients apart.

    It is None for a name that gives no eye, and empty for one that leaves it to its folder.
    """
    repeats = Counter(stems)
    starts = {stem: _starts(stem) for stem in repeats if _eye_words(stem)}
    # A few names that start with the eye, and repeat, are each folder's own: `left_1`, `right_1`.
    are_many = len(starts) >= 2 * _FEWEST_PATIENTS
    named = {
        stem: found
        for stem, found in starts.items()
        if found.before_eye or (found.texts and (are_many or repeats[stem] == 1))
    }
    people: dict[str, str] = {}
    for words in range(1, max((len(found.texts) for found in named.values()), default=0) + 1):
        people = {stem: found.texts[:words][-1] for stem, found in named.items()}
        sizes = Counter(people.values())
        reaches_eye = all(words >= found.before_eye for found in named.values())
        fewest = 2 if reaches_eye else _FEWEST_PATIENTS
        if len(sizes) >= fewest and max(sizes.values()) <= _MOST_OF_ONE_PATIENT:
            break
    return [people.get(stem, "") if stem in starts else None for stem in stems]


class _Starts(NamedTuple):
    """A name's first word, its first two, and so on, and how many words stand before its eye."""

    texts: list[str]
    before_eye: int


def _starts(stem: str) -> _Starts:
    eye = _eye_words(stem)[-1]
    text = f"{eye.string[: eye.start()]} {eye.string[eye.end() :]}"
    words = list(re.finditer(r"[^\W_]+", text))
    texts = [text[words[0].start() : word.end()] for word in words]
    return _Starts(texts, sum(word.end() <= eye.start() for word in words))
