"""Settles a run's class names, and their order, from its labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import as_number
from fundus_tf.datasets.sample import OWN, Sample
from fundus_tf.datasets.targets import CLASSES
from fundus_tf.errors import FundusError

MAX_CLASSES, MOST_NUMBERED_CLASSES = 100, 20
_HEALTHY = (
    r"good|grad[e]?able|usable|accept(ed|able)?|normal(es?)?|healthy|neg(ative?)?|controls?|clear"
    r"|none|no[nt]?|without|absent|false|wnl|nrg|free"
)
_FINDING = (
    r"(np|p|r)?dr|(diabetic)?retinopathy|diabetic|refer(r?able|ral)?|glaucoma(tous)?|rg|cataracts?"
    r"|a[r]?md|dme|myopia|disease[sd]?|abnormal|pathologic(al)?|sick|ill|cases?|pos(itive?)?|yes"
    r"|true|present|poor|bad|reject(ed)?|ungrad[e]?able|blurr(ed|y)"
)
# Of two classes, these pairs name the absence first.
_NO_AND_YES = (("0", "1"), ("-1", "1"), ("n", "y"), ("-", "+"))


def find_classes(
    samples: Sequence[Sample], target: str, others: Iterable[str] = ()
) -> tuple[str, ...]:
    """The target's usual classes if the labels are those, and else the labels in natural order.

    `others` are further labels to make room for.
    """
    spellings = sorted(
        {*others, *(s.labels[target] for s in samples if target in s.labels)}, reverse=True
    )
    names, usual = {folded(name): name for name in spellings}, CLASSES.get(target, CLASSES["dr"])
    if target in CLASSES and sum(as_number(x) is not None for x in names) > MOST_NUMBERED_CLASSES:
        raise FundusError(
            f"The labels are {len(names)} different numbers. To predict a number, train the recipe "
            "`classifier`. If they are classes, list them with --set classes=."
        )
    samples = [sample for sample in samples if target in sample.labels]
    if set(names) <= set(usual):
        # A small set may lack a rare class. With more missing, it asks another question.
        nearly_all = len(names) >= max(len(usual) - 1, 2)
        if nearly_all or any(sample.dataset != OWN for sample in samples):
            return usual
        found = tuple(name for name in usual if name in names)
    elif published := [sample.dataset for sample in samples if sample.dataset != OWN]:
        other = next(name for key, name in names.items() if key not in usual)
        raise FundusError(f"{other!r} is none of {published[0]}'s classes ({', '.join(usual)}).")
    else:
        ordered = sorted(names, key=lambda name: (not _is_healthy(name), _natural(name)))
        found = tuple(names[key] for key in ordered)
    if not 2 <= len(found) <= MAX_CLASSES:
        raise FundusError(f"The labels must have 2 to {MAX_CLASSES} classes, not {len(found)}.")
    return found[::-1] if positive_class(found) == found[0] else found


def positive_class(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that stands for the finding, if their names tell."""
    if len(classes) != 2:
        return None
    for no, yes in (classes, classes[::-1]):
        if (folded(no), folded(yes)) in _NO_AND_YES or _negates(folded(no), folded(yes)):
            return yes
    healthy = [_is_healthy(name) or folded(name) in ("other", "others", "rest") for name in classes]
    return None if healthy[0] == healthy[1] else classes[healthy[0]]


def _negates(name: str, other: str) -> bool:
    """As `non_drusen` does `drusen`. But `not_gradable` is the finding."""
    is_negation = re.fullmatch(rf"(no[nt]?|without)[\W_]*{re.escape(other)}", name)
    return bool(is_negation) and not _is_healthy(other)


def _is_healthy(name: str) -> bool:
    """Such a class comes first. A letter or number before it only sorts folders."""
    negated_finding = rf"[a-z]?no[nt]?({_FINDING})"
    if re.search(rf"no[nt]?[\W_]*({_HEALTHY})\b", folded(name)):
        return False
    return _has_word(f"{_HEALTHY}|{negated_finding}", name) and "prolif" not in folded(name)


def _has_word(pattern: str, name: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in re.findall(r"[^\W\d_]+", folded(name)))


def _natural(name: str) -> list[tuple[float, str]]:
    """Puts `grade 2` before `grade 10`."""
    return [(float(n or "inf"), text) for n, text in re.findall(r"(\d+)|(\D+)", name)]


def require_plain_grades(samples: Sequence[Sample], target: str) -> None:
    """Own numbers are taken for the grades 0 to 4 only if no other usual scale gives them too."""
    own = [sample for sample in samples if sample.dataset == OWN and target in sample.labels]
    given = sorted({sample.labels[target] for sample in own})
    unexplained = {sample.labels[target] for sample in own if target not in sample.relabelled}
    reaches_the_top = "4" in given and ("0" in given or "1" not in given)
    if not set(given) <= set(CLASSES["dr"]) or unexplained <= {"0"} or reaches_the_top:
        return

    def option(names: Iterable[str]) -> str:
        return "--relabel " + ",".join(map("=".join, zip(given, names, strict=True)))

    readings = {"the international grades, 0 to 4": option(given)}
    if len(given) == 2:
        readings["not referable and referable"] = option(CLASSES["referral"])
        readings["no retinopathy and any"] = option(CLASSES["any_dr"])
    elif "4" not in given:
        referrals = (CLASSES["referral"][int(grade) > 1] for grade in given)
        readings["Messidor's grades, 0 to 3"] = option(referrals)
    raise FundusError(
        f"The labels are {', '.join(given)}, which several scales use. Say what they mean:\n"
        + "\n".join(f"  {words}   for {meaning}" for meaning, words in readings.items())
    )


def spelled_as(classes: Sequence[str], samples: Sequence[Sample], target: str) -> list[Sample]:
    """Labels that differ from a class's name only in letter case become that name."""
    names = {folded(name): name for name in classes}
    for sample in samples:
        if target in sample.labels and folded(label := sample.labels[target]) not in names:
            raise FundusError(
                f"{sample.image} is labelled {label!r}, which is none of the model's classes "
                f"({', '.join(classes)}). Say what each label means with --relabel LABEL=CLASS."
            )
    return [
        replace(s, labels=s.labels | {target: names[folded(s.labels[target])]})
        if target in s.labels
        else s
        for s in samples
    ]
