"""Ablation of Faster OreFSDet's blocks on few-shot VOC split 1, at 10 shots.

python -m tests.benchmarks.voc_blocks VOC_TRAINVAL_DIRECTORY VOC_TEST_DIRECTORY WORK_DIRECTORY

Each row trains a separate base model. The crop pass and the zoom pass are disabled, so that only
the paper's network is measured. The same command resumes.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from detector.config.model import ANIMAL, OREFSDET, create_model_config
from detector.config.training import BASE_TRAINING_CONFIGS
from detector.data.voc import CLASSES, read_voc
from detector.inference.predictor import Predictor
from detector.runtime.devices import Runtime
from detector.training.fine_tune import fine_tune
from tests.benchmarks.voc_protocol import (
    compute_ap50_by_class,
    format_scores,
    load_image_tensor,
    load_or_train_base_model,
    sample_shots,
)

SPLIT = 1
SHOT_COUNT = 10
TRAINING_CONFIG = replace(BASE_TRAINING_CONFIGS[OREFSDET], view_count=6000, epochs=1, split=SPLIT)
BLOCKS = ("support_mining", "guidance", "dual_scale")
CONFIG_OVERRIDES = {"all": {}, **{f"no-{block}": {block: False} for block in BLOCKS}}


def predict_nearest_classes(predictor, image):
    """Return class indices (N,), xyxy boxes (N, 4) and scores (N,) for the `VocImage`."""
    (detections,) = predictor.detect_objects([load_image_tensor(image.path)])
    species = predictor.model.species_classifier(detections.embeddings)
    embedded = detections[detections.embedded_indices]
    scores = embedded.scores * species.scores * (embedded.categories == ANIMAL)
    return species.species_indices, embedded.boxes, scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("trainval_directory", "test_directory", "work_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rows", nargs="+", choices=CONFIG_OVERRIDES, default=CONFIG_OVERRIDES)
    parser.add_argument("--images", type=int, default=2000, help="use the first N test images")
    options = parser.parse_args()
    runtime = Runtime.select_device()
    trainval_images = read_voc(options.trainval_directory, "trainval")
    test_images = read_voc(options.test_directory, "test")[: options.images]
    shots = sample_shots(trainval_images, SHOT_COUNT)
    for row in options.rows:
        model_config = create_model_config(OREFSDET, crop_pass=False, **CONFIG_OVERRIDES[row])
        base_model = load_or_train_base_model(
            row, model_config, TRAINING_CONFIG, trainval_images, options.work_directory, runtime
        )
        base_model.config = replace(base_model.config, second_look=False)
        model = fine_tune(Predictor(base_model, runtime), shots, CLASSES).model
        predict = partial(predict_nearest_classes, Predictor(model, runtime))
        scores = compute_ap50_by_class(test_images, runtime.map_in_parallel(predict, test_images))
        print(row, format_scores(scores, SPLIT), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
