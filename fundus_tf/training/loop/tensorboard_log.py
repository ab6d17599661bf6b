"""A run's history for TensorBoard."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tensorboard.summary import Writer

from fundus_tf.files import written_aside


def write_events(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    """One file for each validation, so that a resumed run neither repeats nor rewrites any."""
    for row in history:
        path = folder / f"events.out.tfevents.{int(row['step']):010}"
        if path.exists():
            continue
        # The writer would name its file after this machine.
        with written_aside(path) as draft, tempfile.TemporaryDirectory() as scratch:
            with closing(Writer(scratch)) as writer:
                for name in sorted(row.keys() - {"step", "seconds"}):
                    tag = name.replace("validation_", "validation/")
                    writer.add_scalar(tag, row[name], int(row["step"]))
            draft.write_bytes(next(Path(scratch).iterdir()).read_bytes())
