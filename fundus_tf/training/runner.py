"""Takes a recipe from data to a finished run folder. Each stage is skipped once its file exists."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fundus_tf import runtime
from fundus_tf.datasets.audit import shortcuts
from fundus_tf.datasets.catalogue import instructions
from fundus_tf.datasets.sample import Sample, fingerprint
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.evaluation.report import pool
from fundus_tf.files import write_csv, write_text, written_aside
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.discovery import read_labelled
from fundus_tf.progress import notice
from fundus_tf.training.finishing import finish
from fundus_tf.training.job import Job, devices
from fundus_tf.training.loop.cluster import cluster
from fundus_tf.training.model_card import model_card
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings
from fundus_tf.training.splitting import Earlier, new_split, stored_split

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


def train(
    recipe: Recipe,
    data: Sequence[Path],
    preset: str,
    changes: Mapping[str, object],
    out: Path | None,
    options: LabelOptions,
) -> RunFolder:
    run = RunFolder(out or Path("runs", f"{recipe.name}-{preset}"))
    settings = recipe.settings(preset, changes)
    settings, outputs, samples = _read(recipe, settings, data, options, run)
    datasets = tuple(dict.fromkeys(sample.dataset for sample in samples))
    rule = SplitRule(datasets, settings.validation, settings.split_seed)
    job = Job(
        recipe, preset, changes, settings, outputs, samples, rule, fingerprint(samples), options
    )
    if job.is_finished(run):
        notice(f"{run.path} is finished already, and is left as it is.")
        return run
    job = replace(job, earlier=[Earlier.of(each, samples) for each in settings.earlier_weights])
    if folds := sorted({sample.fold for sample in samples if sample.fold}):
        _cross_validate(job, folds, run)
    else:
        finish(job, run, _fit_model(job, run))
    return run


def _read(
    recipe: Recipe, settings: Settings, data: Sequence[Path], options: LabelOptions, run: RunFolder
) -> tuple[Settings, list[Output], list[Sample]]:
    asked = settings.outputs(data, options)
    outputs, samples = read_labelled(asked, data, recipe.datasets, options, for_training=True)
    samples = [each for each in map(settings.admits, samples) if each]
    if not run.record.exists() and not getattr(settings, "classes", None):
        for output in outputs:
            output.require_plain_meaning(samples)
    begun = run.read_record()["settings"] if run.record.exists() else {}
    if (settled := settings.settled(outputs, begun)) != settings:
        outputs = settled.outputs(data, options)
    if not recipe.datasets:
        notice(f"The outputs are {'; '.join(map(str, outputs))}.")
    return settled, outputs, samples


def _cross_validate(job: Job, folds: Sequence[int], run: RunFolder) -> None:
    if len(job.rule.datasets) > 1:
        raise FundusError(
            "A cross-validated set has no fixed test split, so it cannot be trained on together "
            f"with others. Given: {', '.join(job.rule.datasets)}."
        )
    parts = [RunFolder(run.path / f"fold-{fold}") for fold in folds]
    _audited(replace(job, rule=replace(job.rule, fold=folds[0])), parts[0])
    with job.claimed(run):
        for fold, part in zip(folds, parts, strict=True):
            fold_job = replace(job, rule=replace(job.rule, fold=fold))
            if not fold_job.is_finished(part):
                notice(f"Fold {fold} of {len(folds)}.")
                finish(fold_job, part, _fit_model(fold_job, part))
        if not cluster().is_chief:
            return
        pool([part.evaluation for part in parts], run.evaluation)
        if all(part.card.exists() for part in parts):
            write_text(run.card, model_card(job.recipe, run, parts))


def _audited(job: Job, run: RunFolder) -> tuple["Task", list[Sample]]:
    """Builds the task and reads every file, so that a wrong call leaves no run folder behind."""
    samples = job.rule.apply(job.samples)
    _require_labels(job, samples)
    task = _built_task(job.recipe, job.settings)
    audit = job.audit()
    # A set of masks is small, and each is hours of work: mend it, do not skip it.
    if audit.unreadable and any(output.is_dense for output in job.outputs):
        raise FundusError(next(iter(audit.unreadable.values())))
    for output in job.outputs:
        for shortcut in shortcuts(samples, audit, output.name, output.groups):
            notice(f"The model may learn a shortcut: {shortcut['text']}.")
    stored = [each.splits for each in (run, run.first_stage) if each.splits.exists()]
    if stored:
        samples = stored_split(job.samples, stored[0])
    else:
        samples = new_split(job.samples, job.rule, audit, job.earlier)
    _require_labels(job, samples)
    return task, samples


def _built_task(recipe: Recipe, settings: Settings) -> "Task":
    runtime.start()
    import keras

    # Layers draw their own seeds from this as they are made.
    keras.utils.set_random_seed(settings.seed)
    with _blaming_settings():
        return recipe.task(settings)


def _require_labels(job: Job, samples: Sequence[Sample]) -> None:
    job.labelled(samples, "all")
    splits = [{s.dataset for s in job.labelled(samples, name)} for name in ("train", "validation")]
    if unusable := sorted(set(job.rule.datasets) - set.intersection(*splits)):
        raise FundusError(
            f"{', '.join(unusable)}: training needs labelled training photographs of two or more "
            f"patients.\n{instructions(unusable)}"
        )
    for output in job.outputs:
        if not {"train", "validation"} <= {s.split for s in samples if s.has_label(output.target)}:
            raise FundusError(
                f"This recipe also needs training and validation photographs with {output.name} "
                f"labels.\n{instructions(job.recipe.datasets)}"
            )


@contextmanager
def _blaming_settings() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FundusError(f"These settings give no model: {error}") from None


def _check_saving(task: "Task", rule: SplitRule) -> None:
    """A user's network may hold a layer that cannot be loaded again. Find out before training."""
    from fundus_tf.inference.keras_file import open_model

    with tempfile.TemporaryDirectory() as folder:
        task.finish(rule).save(Path(folder, "model.keras"))
        open_model(Path(folder, "model.keras"))


def _fit_model(job: Job, run: RunFolder) -> list[Sample]:
    """Leaves `model.keras` in the run, and returns the samples as they were split."""
    task, samples = _audited(job, run)
    if cluster().chiefs(run.model.exists()):
        return samples
    if stage := job.recipe.first_stage(job.settings):
        recipe = replace(job.recipe, task=stage.task, first_stage=lambda settings: None)
        first = replace(job, recipe=recipe, preset="first stage", settings=stage.settings)
        with job.claimed(run):
            _fit_model(first, run.first_stage)
        cluster().chiefs(0)  # The other machines wait until it is written.
        settings = job.settings.changed({stage.setting: str(run.first_stage.model)})
        task = _built_task(job.recipe, settings)
    training, validation = job.labelled(samples, "train"), job.labelled(samples, "validation")
    with _blaming_settings():
        task.prepare(training, validation, job.outputs)
    if job.recipe.file:
        _check_saving(task, job.rule)

    from fundus_tf.training.loop.trainer import fit

    with job.claimed(run):
        if not cluster().is_chief:
            fit(task, job.settings, run)
        elif not run.model.exists():
            columns = ("dataset", "name", "patient", "split")
            write_csv(run.splits, ({c: getattr(sample, c) for c in columns} for sample in samples))
            notice(
                f"Training {job.recipe.name} ({job.preset}) on {devices()} with "
                f"{len(training)} photographs, validating on {len(validation)}."
            )
            if (before := run.read_record()["device"]) != devices():
                notice(f"This run began on {before}, so it will not end as an unbroken one would.")
            fit(task, job.settings, run)
            with written_aside(run.model, durable=True) as draft:
                rule = job.rule.recording(samples, [each.rule for each in job.earlier])
                task.finish(rule).save(draft)
            run.checkpoint.unlink(missing_ok=True)
    return samples
