"""What a photograph's labels say about the questions that its own set did not ask.

For each question that is the classes which remain possible. These are deductions, so they are
trained on and never scored.
"""

from fundus_tf.data.datasets import Sample
from fundus_tf.data.targets import CLASSES, FUNDUS_CLASSES, IS_FUNDUS

READABLE = "readable"
# DeepDRiD's graders gave these scores beside their verdict on quality.
QUALITY_SCORES = {
    "clarity": ("1", "4", "6", "8", "10"),
    "field": ("1", "4", "6", "8", "10"),
    "artifact": ("0", "1", "4", "6", "8", "10"),
}
QUESTIONS = {name: CLASSES[name] for name in ("dr", "quality", "disease")}
QUESTIONS |= {IS_FUNDUS: FUNDUS_CLASSES, READABLE: CLASSES["quality"], **QUALITY_SCORES}
Possible = dict[str, tuple[str, ...]]


def possible_classes(sample: Sample) -> Possible:
    """A question that is absent has any answer."""
    known = sample.notes | sample.labels
    given = {q: (known[q],) for q, classes in QUESTIONS.items() if known.get(q) in classes}
    return _from_disease(known) | _from_grade(known) | _readability(known) | given


def _from_disease(known: dict[str, str]) -> Possible:
    if "disease" not in known:
        return {}
    # An eye with two diseases has no `disease` label. A stray microaneurysm may go unremarked.
    return {"dr": CLASSES["dr"][1:] if known["disease"] == "dr" else CLASSES["dr"][:2]}


def _from_grade(known: dict[str, str]) -> Possible:
    if "dr" not in known:
        return {}
    others = tuple(name for name in CLASSES["disease"] if name != "dr")
    return {"disease": others if known["dr"] == "0" else ("dr",)}


def _readability(known: dict[str, str]) -> Possible:
    """A photograph that was graded could be read, unless its graders said otherwise."""
    if known.get("quality") == "poor":
        is_hopeless = known.get("clarity") == "1" or known.get("artifact") == "10"
        return {READABLE: ("poor",)} if is_hopeless else {}
    return {} if known.get("disease") == "cataract" else {READABLE: ("good",)}
