"""The files of a run, and the rule that only the same run may write to them again."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from fundus_tf import __version__
from fundus_tf.description import FORMAT_VERSION, check_format
from fundus_tf.errors import FundusError
from fundus_tf.files import DRAFT_PREFIX, read_csv, remove_drafts, write_json


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "recipe.json"

    @property
    def splits(self) -> Path:
        return self.path / "splits.csv"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def model(self) -> Path:
        return self.path / "model.keras"

    @property
    def first_stage(self) -> "RunFolder":
        return RunFolder(self.path / "first_stage")

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def evaluation(self) -> Path:
        return self.path / "evaluation"

    @property
    def saved_model(self) -> Path:
        return self.path / "saved_model"

    @property
    def card(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "MODEL_CARD.md"

    @property
    def evaluations(self) -> list[Path]:
        """Its own, or else each head's."""
        own = self.evaluation
        return [own] if own.exists() else sorted(self.path.glob(f"*/{own.name}"))

    def read_record(self) -> dict[str, Any]:
        try:
            record = json.loads(self.record.read_bytes())
            check_format(record, str(self.path))
        except (ValueError, KeyError, TypeError):
            raise FundusError(f"{self.record} is not the record of a fundus-tf run.") from None
        return record

    def left_out_unreadable(self) -> bool:
        rows = read_csv(self.splits) if self.splits.exists() else []
        return any(row["split"] == "unreadable" for row in rows)

    @contextmanager
    def claimed(self, identity: dict[str, Any], details: dict[str, Any]) -> Iterator[None]:
        """Holds the folder for the run that `identity` defines; `details` are only recorded."""
        self._check(identity)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FundusError(f"Another process is training in {self.path}.") from None
        try:
            self._check(identity)
            remove_drafts(self.path.rglob(f"{DRAFT_PREFIX}*"))
            if not self.record.exists():
                stamp = {"format_version": FORMAT_VERSION, "versions": _versions()}
                write_json(self.record, identity | details | stamp)
            yield
        finally:
            lock.release()

    def is_finished(self, identity: dict[str, Any]) -> bool:
        self._check(identity)
        return self.card.exists()

    def _check(self, identity: dict[str, Any]) -> None:
        if not self.record.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise FundusError(f"{self.path} exists and is not a run. Choose another --out.")
            return
        stored, wanted = _flat(self.read_record()), _flat(json.loads(json.dumps(identity)))
        # A setting that the record lacks is newer than the run, and says nothing about it.
        changed = [
            "the data differ"
            if name == "data_fingerprint"
            else f"{name} was {stored[name]}, now {value}"
            for name, value in wanted.items()
            if stored.get(name, value) != value
        ]
        if changed:
            raise FundusError(
                f"{self.path} holds another run ({'; '.join(changed)}). Choose another --out "
                "(make: OUT=RUN)."
            )


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name != "settings"} | record[
        "settings"
    ]


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "fundus-tf": __version__}
    for package in ("keras", "tensorflow", "jax", "numpy"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
