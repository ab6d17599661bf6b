"""The table of kinds, and names that keep several outputs' columns apart."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from fundus_tf.outputs.base import Output, plain_name
from fundus_tf.outputs.classes import Classes
from fundus_tf.outputs.findings import Findings
from fundus_tf.outputs.masks import Masks
from fundus_tf.outputs.number import Number
from fundus_tf.outputs.point import Point

KINDS: dict[str, type[Output]] = {
    each.kind: each for each in (Classes, Findings, Number, Masks, Point)
}


def distinct_names(
    names: Mapping[str, Iterable[str]], reserved: Collection[str] = ()
) -> dict[str, dict[str, str]]:
    """For each output, what its names are shown as. One that is not its alone gets a prefix."""
    lists = {output: list(own) for output, own in names.items()}
    uses = Counter([*reserved, *(name for own in lists.values() for name in own)])
    return {
        output: {name: f"{plain_name(output)}_{name}" if uses[name] > 1 else name for name in own}
        for output, own in lists.items()
    }
