"""What one run is asked to do: its recipe, settings and photographs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

from fundus_tf import runtime
from fundus_tf.datasets.audit import Audit
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule, labelled
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.discovery import label_check
from fundus_tf.training.loop.cluster import cluster
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings
from fundus_tf.training.splitting import Earlier


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    preset: str
    changes: Mapping[str, object]
    settings: Settings
    outputs: Sequence[Output]
    samples: Sequence[Sample]
    rule: SplitRule
    fingerprint: str
    options: LabelOptions
    earlier: Sequence[Earlier] = ()
    audits: dict[int, Audit] = field(default_factory=dict)

    def labelled(self, samples: Sequence[Sample], split: str) -> list[Sample]:
        return labelled(samples, split, 1, *(output.target for output in self.outputs))

    def identity(self) -> dict[str, Any]:
        return {
            "recipe": self.recipe.name,
            "settings": asdict(self.settings),
            "outputs": "; ".join(map(str, self.outputs)),
            "fold": self.rule.fold,
            "data_fingerprint": self.fingerprint,
        }

    def is_finished(self, run: RunFolder) -> bool:
        return bool(cluster().chiefs(cluster().is_chief and run.is_finished(self.identity())))

    def claimed(self, run: RunFolder) -> AbstractContextManager[None]:
        return run.claimed(self.identity(), self.details()) if cluster().is_chief else nullcontext()

    def audit(self) -> Audit:
        """No split changes it, so a run's folds and stages share one for each frame size."""
        size = self.settings.frame_size
        if size not in self.audits:
            self.audits[size] = Audit.of(self.samples, size, check_labels=label_check(self.outputs))
        return self.audits[size]

    def details(self) -> dict[str, Any]:
        return {
            "preset": self.preset,
            "changed": list(self.changes),
            "relabel": dict(self.options.relabel),
            "labels": dict(self.options.columns),
            "datasets": self.rule.datasets,
            "device": devices(),
        }


def devices() -> str:
    replicas = cluster().replicas
    return f"{replicas} x {runtime.device_name()}" if replicas > 1 else runtime.device_name()
