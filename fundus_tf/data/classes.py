"""Settles a run's class names, and their order, from its labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fundus_tf.data.datasets import OWN, Sample
from fundus_tf.data.namesakes import folded
from fundus_tf.data.targets import CLASSES
from fundus_tf.errors import FundusError

MAX_CLASSES = 100


def find_classes(
    samples: Sequence[Sample], target: str, others: Iterable[str] = ()
) -> tuple[str, ...]:
    """The target's usual classes if the labels are those, and else the labels in natural order.

    `others` are further labels to make room for.
    """
    spellings = sorted({*others, *(sample.labels[target] for sample in samples)}, reverse=True)
    names, usual = {folded(name): name for name in spellings}, CLASSES[target]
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
        found = tuple(
            names[key] for key in sorted(names, key=lambda n: (not _is_healthy(n), _natural(n)))
        )
    if not 2 <= len(found) <= MAX_CLASSES:
        raise FundusError(f"The labels must have 2 to {MAX_CLASSES} classes, not {len(found)}.")
    return found


def _is_healthy(name: str) -> bool:
    """Such a class comes first, which makes the other of two the positive one."""
    return bool(
        re.match(r"(good|gradable|normal|healthy|negative|control|none|no[nt]?)([\W_]|$)", name)
    )


def _natural(name: str) -> list[tuple[float, str]]:
    """Puts `grade 2` before `grade 10`."""
    return [(float(n or "inf"), text) for n, text in re.findall(r"(\d+)|(\D+)", name)]


def spelled_as(classes: Sequence[str], samples: Sequence[Sample], target: str) -> list[Sample]:
    """Labels that differ from a class's name only in letter case become that name."""
    names = {folded(name): name for name in classes}
    for sample in samples:
        if target in sample.labels and folded(sample.labels[target]) not in names:
            raise FundusError(
                f"{sample.image} is labelled {sample.labels[target]!r}, which is none of the "
                f"model's classes ({', '.join(classes)})."
            )
    return [
        replace(s, labels=s.labels | {target: names[folded(s.labels[target])]})
        if target in s.labels
        else s
        for s in samples
    ]
