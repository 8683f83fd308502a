"""The VOC2007 test scores that a base checkpoint's model card reports.

python -m tests.benchmarks.base_model VOC_TEST_DIRECTORY
"""

import argparse
from pathlib import Path

import torch

from app.workflows.models.loading import load_base_model
from detector.config.model import (
    AR_FSOD,
    CATEGORIES,
    MODEL_CONFIG_TYPES,
    PERSON,
    PRIVACY_SCORE_THRESHOLD,
)
from detector.data.voc import CLASS_CATEGORIES, read_voc
from detector.evaluation import compute_average_precision
from detector.inference.predictor import Predictor
from detector.models.checkpoint import load_model
from detector.runtime.devices import Runtime
from tests.benchmarks.voc_protocol import load_image_tensor, to_scored_boxes


def evaluate_categories(predictor, images):
    """Return AP50 per category, ignoring difficult boxes, and the privacy flag's recall."""

    def detect_objects(image):
        return predictor.detect_objects([load_image_tensor(image.path)])[0]

    gt_boxes, predictions, privacy_flags = [], [], []
    for index, detections in enumerate(predictor.runtime.map_in_parallel(detect_objects, images)):
        image = images[index].drop_background_objects()
        categories = CLASS_CATEGORIES[image.classes]
        gt_boxes += to_scored_boxes(
            index, CATEGORIES, categories, image.boxes, torch.ones(len(categories)), image.difficult
        )
        predictions += to_scored_boxes(
            index, CATEGORIES, detections.categories, detections.boxes, detections.scores
        )
        if ((categories == PERSON) & ~image.difficult).any():
            privacy_flags.append(bool((detections.person_scores >= PRIVACY_SCORE_THRESHOLD).any()))
    precisions = compute_average_precision(gt_boxes, predictions)
    metrics = {category: precision.ap50 for category, precision in precisions.items()}
    metrics["images of people flagged"] = 100 * sum(privacy_flags) / len(privacy_flags)
    return {name: round(value, 1) for name, value in metrics.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc_directory", type=Path)
    parser.add_argument("--images", type=int, default=1000, help="use the first N images")
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=AR_FSOD)
    parser.add_argument("--file", type=Path, help="a model file to use instead of the shipped one")
    options = parser.parse_args()
    model = load_model(options.file) if options.file else load_base_model(options.model)
    predictor = Predictor(model, Runtime.select_device())
    images = read_voc(options.voc_directory, "test")[: options.images]
    print("VOC2007 test", evaluate_categories(predictor, images))


if __name__ == "__main__":
    main()
