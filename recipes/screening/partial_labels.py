"""What a photograph's labels say about the questions that its own set did not ask.

For each question that is the classes which remain possible. These are deductions, so they are
trained on and never scored.
"""

from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import CLASSES, FUNDUS_CLASSES, IS_FUNDUS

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
    labels = sample.notes | sample.labels
    given = {q: (labels[q],) for q, classes in QUESTIONS.items() if labels.get(q) in classes}
    return _from_disease(labels) | _from_grade(labels) | _readability(labels) | given


def _from_disease(labels: dict[str, str]) -> Possible:
    if "disease" not in labels:
        return {}
    # An eye with two diseases has no `disease` label. A stray microaneurysm may go unremarked.
    return {"dr": CLASSES["dr"][1:] if labels["disease"] == "dr" else CLASSES["dr"][:2]}


def _from_grade(labels: dict[str, str]) -> Possible:
    if "dr" not in labels:
        return {}
    others = tuple(name for name in CLASSES["disease"] if name != "dr")
    return {"disease": others if labels["dr"] == "0" else ("dr",)}


def _readability(labels: dict[str, str]) -> Possible:
    """A photograph that was graded could be read, unless its graders said otherwise."""
    if labels.get("quality") == "poor":
        is_hopeless = labels.get("clarity") == "1" or labels.get("artifact") == "10"
        return {READABLE: ("poor",)} if is_hopeless else {}
    return {} if labels.get("disease") == "cataract" else {READABLE: ("good",)}
