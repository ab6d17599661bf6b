"""Size, latency and accuracy of a classifier in each export format, on its validation images."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import fundus_tf
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.evaluation.tables import markdown_table
from fundus_tf.serving.repository import FORMATS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", required=True)
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    predictor = fundus_tf.load(options.weights)
    from fundus_tf.serving.devices import answers_on_device

    description = predictor.description
    samples = description.split.apply(read_datasets([options.data], (), description.output.name))
    samples = [sample for sample in samples if sample.split == "validation"]
    truth = [
        description.output.classes.index(sample.labels[description.output.name])
        for sample in samples
    ]
    frames = [cached_frame(sample.image, description.frame_size).pixels[None] for sample in samples]

    def timed(frame: np.ndarray) -> dict[str, object]:
        started = time.perf_counter()
        p = np.asarray(predictor.forward(frame))
        return {"probability": p, ".seconds": time.perf_counter() - started}

    with tempfile.TemporaryDirectory() as scratch:
        size = (fundus_tf.export(options.weights, scratch) / FORMATS["savedmodel"]).stat().st_size
        results = {"SavedModel (baseline)": (size, list(map(timed, frames)))}
        for kind, int8 in (("litert", False), ("litert", True), ("openvino", False)):
            name = kind + " int8" * int8
            data = [sample.image for sample in samples[:8]]
            out = Path(scratch, name)
            version = fundus_tf.export(options.weights, out, format=kind, data=data, int8=int8)
            size = sum(path.stat().st_size for path in version.iterdir())
            results[name] = (size, list(answers_on_device(kind, version / FORMATS[kind], frames)))

    rows = [["Format", "MB", "ms", "Time / baseline", "Largest gap", "Accuracy", "ROC AUC"]]
    baseline = None
    for name, (size, answers) in results.items():
        p = np.array([answer["probability"][0] for answer in answers])
        ms = 1000 * statistics.median(float(answer[".seconds"]) for answer in answers)
        baseline = baseline or (p, ms)
        area = np.mean([roc_auc_score(np.equal(truth, c), p[:, c]) for c in set(truth)])
        figures = (np.abs(p - baseline[0]).max(), np.mean(p.argmax(1) == truth), area)
        sizes = [f"{size / 1e6:.1f}", f"{ms:.1f}", f"{ms / baseline[1]:.2f}"]
        rows.append([name, *sizes, *(f"{x:.4f}" for x in figures)])
    print(f"{len(frames)} validation images\n\n{markdown_table(rows)}")


if __name__ == "__main__":
    main()
