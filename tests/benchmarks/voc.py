"""AR-FSOD on the few-shot VOC benchmark, with its ablation on VOC and on serengeti.

python -m tests.benchmarks.voc VOC_TRAINVAL_DIRECTORY VOC_TEST_DIRECTORY WORK_DIRECTORY

The same command resumes. Features, models and detections are cached in WORK_DIRECTORY, so delete
it after changing the code.
"""

import argparse
from functools import partial
from pathlib import Path

from app.commands.progress import display_progress
from detector.data.voc import NOVEL_CLASSES, read_voc
from detector.runtime.devices import Runtime
from tests.benchmarks.caching import TensorStore, memoize_backbone
from tests.benchmarks.serengeti_ablation import evaluate_on_serengeti
from tests.benchmarks.voc_experiments import ABLATION_EXPERIMENTS, MAIN_EXPERIMENTS, ModelStore
from tests.benchmarks.voc_scoring import evaluate_on_voc
from tests.benchmarks.voc_trials import TRIALS, evaluate_trial

PARTS = {
    **{
        f"split-{split}": [entry for entry in MAIN_EXPERIMENTS if entry.split == split]
        for split in NOVEL_CLASSES
    },
    "ablation": ABLATION_EXPERIMENTS,
    "serengeti": [entry for entry in ABLATION_EXPERIMENTS if entry.uses_base_class_statistics],
    "trials": TRIALS,
}
EVALUATORS = {"serengeti": evaluate_on_serengeti, "trials": evaluate_trial}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("trainval_directory", "test_directory", "work_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    runtime = Runtime.select_device()
    trainval_images = read_voc(options.trainval_directory, "trainval")
    test_images = read_voc(options.test_directory, "test")
    if not runtime.is_cuda:  # A GPU recomputes features faster than the disk reads them.
        memoize_backbone(runtime, TensorStore(options.work_directory / "backbone"))
    with display_progress(runtime.description) as progress:
        store = ModelStore(trainval_images, options.work_directory, runtime, progress)
        for part in options.parts:
            evaluate = EVALUATORS.get(part, partial(evaluate_on_voc, images=test_images))
            for experiment in PARTS[part]:
                print(evaluate(store, experiment), flush=True)


if __name__ == "__main__":
    main()
