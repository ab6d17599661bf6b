"""Which patient, and which eye, a photograph is of: by a table's cell, or by the file's name."""

import re
from collections import Counter
from collections.abc import Sequence

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import Row

SIDES = {
    **dict.fromkeys(("left", "l", "le", "os"), "left"),
    **dict.fromkeys(("right", "r", "re", "od"), "right"),
}
# No letter stands beside it, as one does in `bright` or `photos`.
_EYE = re.compile(rf"(?<![^\W\d_])({'|'.join(SIDES)})(?:[ _-]?eye)?(?![^\W\d_])")
_PLAIN_SIDES = ("left", "right", "od", "os")
_NOBODY = r"none|anon(ymous|ymi[sz]ed)?|no[ _-]?(id|name)|not[ _-]?known"
# More names than this, with the same start, share a camera's prefix and not a patient's.
_MOST_OF_ONE_PATIENT = 16


def patient_in(row: Row) -> str:
    """A cell that could stand for many people is an error."""
    patient = row.first_of(columns.PATIENT)
    if columns.is_empty(patient) or re.fullmatch(_NOBODY, patient, re.IGNORECASE):
        raise row.error(f"the patient is {patient or 'empty'}. Give each person an ID of their own")
    if re.fullmatch(r"\d([.,]\d+)?e\+\d+", patient, re.IGNORECASE):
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
    """What is left of each name without its eye and its shot's number. None if it names no eye."""
    halves = [_around_eye(stem) for stem in stems]
    sharing = Counter(half[0] for half in set(halves) if half)

    def person(before: str, after: str) -> str:
        most = _MOST_OF_ONE_PATIENT if re.search(r"\d", before) else _MOST_OF_ONE_PATIENT // 2
        is_id_last = sharing[before] > most or (not before and re.search(r"\d\d", after))
        return f"{before} {after}".strip() if is_id_last else before

    return [half and person(*half) for half in halves]


def _around_eye(stem: str) -> tuple[str, str] | None:
    """All before the eye, and the first word after it."""
    if not (words := _eye_words(stem)):
        return None
    text, eye = words[-1].string, words[-1]
    after = re.search(r"[^\W_]+", text[eye.end() :])
    return text[: eye.start()].rstrip(" _-.(["), after[0] if after else ""
