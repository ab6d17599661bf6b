"""Takes a recipe from data to a finished run folder. Each stage is skipped once its file exists."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fundus_tf import runtime
from fundus_tf.data.cache import cached_frame
from fundus_tf.data.catalogue import instructions, read_datasets
from fundus_tf.data.datasets import Sample, fingerprint
from fundus_tf.data.splits import SplitRule, labelled
from fundus_tf.errors import FundusError
from fundus_tf.evaluation import evaluator
from fundus_tf.files import write_csv, write_text, written_aside
from fundus_tf.inference.weights import load
from fundus_tf.progress import notice
from fundus_tf.training.model_card import model_card
from fundus_tf.training.recipe import Recipe, Task
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings


@dataclass(frozen=True)
class _Job:
    recipe: Recipe
    preset: str
    changes: Mapping[str, object]
    settings: Settings
    samples: Sequence[Sample]
    rule: SplitRule

    def identity(self) -> dict[str, Any]:
        return {
            "recipe": self.recipe.name,
            "settings": asdict(self.settings),
            "fold": self.rule.fold,
            "data_fingerprint": fingerprint(self.samples),
        }

    def details(self) -> dict[str, Any]:
        return {
            "preset": self.preset,
            "changed": list(self.changes),
            "datasets": self.rule.datasets,
            "device": runtime.device_name(),
        }


def train(
    recipe: Recipe,
    data: Sequence[Path],
    preset: str,
    changes: Mapping[str, object],
    out: Path | None,
) -> RunFolder:
    settings = recipe.settings(preset, changes)
    samples = read_datasets(data, recipe.datasets)
    datasets = tuple(dict.fromkeys(sample.dataset for sample in samples))
    rule = SplitRule(datasets, settings.validation, settings.split_seed)
    job = _Job(recipe, preset, changes, settings, samples, rule)
    run = RunFolder(out or Path("runs", f"{recipe.name}-{preset}"))
    if run.is_finished(job.identity()):
        notice(f"{run.path} is finished already, and is left as it is.")
    elif folds := sorted({sample.fold for sample in samples if sample.fold}):
        _cross_validate(job, folds, run)
    else:
        _train_one(job, run)
    return run


def _cross_validate(job: _Job, folds: Sequence[int], run: RunFolder) -> None:
    if len(job.rule.datasets) > 1:
        raise FundusError(
            "A cross-validated set has no fixed test split, so it cannot be trained on together "
            f"with others. Given: {', '.join(job.rule.datasets)}."
        )
    _build_task(job)  # Wrong settings must not leave a folder behind.
    parts = [RunFolder(run.path / f"fold-{fold}") for fold in folds]
    with run.claimed(job.identity(), job.details()):
        for fold, part in zip(folds, parts, strict=True):
            fold_job = replace(job, rule=replace(job.rule, fold=fold))
            if not part.is_finished(fold_job.identity()):
                notice(f"Fold {fold} of {len(folds)}.")
                _train_one(fold_job, part)
        evaluator.pool([part.evaluation for part in parts], run.evaluation)
        if all(part.card.exists() for part in parts):
            write_text(run.card, model_card(job.recipe, run, parts))


def _build_task(job: _Job) -> Task:
    runtime.start()
    import keras

    # Layers draw their own seeds from this as they are made.
    keras.utils.set_random_seed(job.settings.seed)
    try:
        return job.recipe.task(job.settings)
    except ValueError as error:
        raise FundusError(f"These settings give no model: {error}") from None


def _train_one(job: _Job, run: RunFolder) -> None:
    samples = job.rule.apply(job.samples)
    training, validation = labelled(samples, "train"), labelled(samples, "validation")
    used = {sample.dataset for sample in training} & {sample.dataset for sample in validation}
    if unusable := set(job.rule.datasets) - used:
        raise FundusError(
            f"{', '.join(sorted(unusable))}: training needs labelled training photographs of two "
            f"or more patients.\n{instructions(sorted(unusable))}"
        )
    split, scored = evaluator.choose_split(samples, None, 1)
    task = _build_task(job)
    if not run.model.exists():
        task.prepare(training, validation)
        # A bad test file should stop the run now, not after the training.
        evaluator.check_readable(scored, job.settings.frame_size)

    import keras

    from fundus_tf.training.trainer import fit

    with run.claimed(job.identity(), job.details()):
        if not run.model.exists():
            columns = ("dataset", "name", "patient", "split")
            write_csv(run.splits, ({c: getattr(sample, c) for c in columns} for sample in samples))
            notice(
                f"Training {job.recipe.name} ({job.preset}) on {runtime.device_name()} with "
                f"{len(training)} photographs, validating on {len(validation)}."
            )
            fit(task, job.settings, run)
            with written_aside(run.model) as draft:
                task.finish(job.rule).save(draft)
        run.checkpoint.unlink(missing_ok=True)

        predictor = load(run.model)
        if not run.evaluation.exists():
            with written_aside(run.evaluation) as draft:
                evaluator.evaluate_samples(predictor, scored, split, 1, draft, cached_frame)
        if keras.backend.backend() != "tensorflow":
            notice("Run the same command on the TensorFlow backend to export and finish the run.")
            return
        from fundus_tf.serving.export import export

        if not (run.saved_model / "1").exists():
            export(predictor, run.saved_model)
        write_text(run.card, model_card(job.recipe, run, [run]))
