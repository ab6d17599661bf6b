"""A run's history as TensorBoard events. Writing them needs no TensorBoard."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from fundus_tf.files import written_aside


def write_events(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    """One file for each validation, so that a resumed run neither repeats nor rewrites any."""
    for row in history:
        path = folder / f"events.out.tfevents.{int(row['step']):010}"
        if path.exists():
            continue
        event = tf.compat.v1.Event(wall_time=time.time(), step=int(row["step"]))
        for name in sorted(row.keys() - {"step", "seconds"}):
            tag = name.replace("validation_", "validation/")
            event.summary.value.add(tag=tag, simple_value=row[name])
        with written_aside(path) as draft, tf.io.TFRecordWriter(str(draft.absolute())) as writer:
            writer.write(event.SerializeToString())
