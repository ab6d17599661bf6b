"""What follows the fit: scoring, export and the model card."""

from collections.abc import Sequence

from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.sample import Sample
from fundus_tf.evaluation import evaluator
from fundus_tf.files import read_csv, write_csv, write_text, written_aside
from fundus_tf.inference.weights import load
from fundus_tf.progress import notice
from fundus_tf.training.job import Job
from fundus_tf.training.loop.cluster import cluster
from fundus_tf.training.model_card import model_card
from fundus_tf.training.run_folder import RunFolder


def finish(job: Job, run: RunFolder, samples: Sequence[Sample]) -> None:
    if not cluster().is_chief:
        return
    if not job.recipe.runs_apart:
        _score_and_export(job, run, samples)
        return
    from fundus_tf.inference.keras_file import open_model, predictor_of

    heads = {output.name: RunFolder(run.path / output.key) for output in job.outputs}
    with job.claimed(run):
        joint = open_model(run.model)
        for target, head in heads.items():
            if head.card.exists():
                continue
            with job.claimed(head), written_aside(head.model, durable=True) as draft:
                write_csv(head.splits, read_csv(run.splits))
                write_csv(head.history, read_csv(run.history))
                predictor_of(joint, run.model, None, target).model.save(draft)
            _score_and_export(job, head, [s for s in samples if s.has_label(target)])
        if all(head.card.exists() for head in heads.values()):
            write_text(run.card, "\n".join(head.card.read_text("utf-8") for head in heads.values()))


def _score_and_export(job: Job, run: RunFolder, samples: Sequence[Sample]) -> None:
    split, scored = evaluator.choose_split(samples, None, 1, *(x.target for x in job.outputs))
    import keras

    with job.claimed(run):
        run.checkpoint.unlink(missing_ok=True)
        predictor = load(run.model)
        if not run.evaluation.exists():
            with written_aside(run.evaluation) as draft:
                outputs = list(predictor.description.outputs.values())
                evaluator.evaluate_samples(
                    predictor, outputs, scored, split, 1, draft, cached_frame
                )
        if keras.backend.backend() != "tensorflow":
            notice("Run the same command on the TensorFlow backend to export and finish the run.")
            return
        from fundus_tf.serving.export import export

        card = model_card(job.recipe, run, [run])
        if not (run.saved_model / "1").exists():
            export(predictor, run.saved_model, card, [job.labelled(samples, "validation")[0].image])
        write_text(run.card, card)
