"""The VOC ablation's experiments, fine-tuned and scored on real camera-trap images."""

from functools import partial
from statistics import mean

import torch
from torchvision.ops import box_convert

from detector.data.voc import open_voc_image
from detector.inference.predictor import Predictor
from detector.layers.boxes import rescale_boxes
from detector.training.fine_tune import fine_tune
from detector.training.support_set import LabeledImage
from tests.benchmarks.caching import load_or_compute
from tests.benchmarks.scoring import compute_mean_ap50, read_gt_boxes
from tests.benchmarks.voc_protocol import load_image_tensor, to_scored_boxes
from tests.benchmarks.voc_scoring import measure_proposal_quality
from tests.support.helpers import DATA_DIRECTORY

DATASET_DIRECTORY = DATA_DIRECTORY / "serengeti"
DRAW_COUNT = 3


def evaluate_on_serengeti(store, experiment):
    """Return a table row with the mean AP50 and Qa of `experiment` over the draws."""
    results = [
        load_or_compute(
            store.work_directory / f"serengeti {experiment.name}, draw {draw}.pt",
            partial(_evaluate_draw, store, experiment, draw),
        )
        for draw in range(DRAW_COUNT)
    ]
    ap50s, qualities = zip(*results, strict=True)
    per_draw = " ".join(f"{ap50:.1f}" for ap50 in ap50s)
    metrics = f"AP50 {mean(ap50s):.1f} ({per_draw}) | Qa {mean(qualities):.3f}"
    return f"serengeti | {experiment.name} | {metrics}"


def _evaluate_draw(store, experiment, draw):
    gt_boxes = read_gt_boxes(DATASET_DIRECTORY / "test.json")
    shots = read_gt_boxes(DATASET_DIRECTORY / "shots" / f"k{experiment.shots}-draw{draw}.json")
    support_paths = sorted({DATASET_DIRECTORY / "pool" / box.image_id for box in shots})
    images = [_create_labeled_image(path, shots) for path in support_paths]
    model = fine_tune(store.get_base_predictor(experiment), images, [gt_boxes[0].class_name]).model
    evaluate_image = partial(_evaluate_image, Predictor(model, store.runtime), gt_boxes)
    test_paths = sorted((DATASET_DIRECTORY / "test").iterdir())
    results = list(store.runtime.map_in_parallel(evaluate_image, test_paths))
    predictions = [box for boxes, _ in results for box in boxes]
    qualities = [quality for _, quality in results if quality is not None]
    return float(compute_mean_ap50(gt_boxes, predictions)), mean(qualities)


def _get_normalized_boxes(path, boxes):
    """Return those of `boxes` that belong to `path` as xyxy fractions of its size, (N, 4)."""
    xywh = torch.tensor([box.xywh for box in boxes if box.image_id == path.name])
    corners = box_convert(xywh.view(-1, 4).float(), "xywh", "xyxy")
    return rescale_boxes(corners, _read_image_shape(path), (1, 1))


def _read_image_shape(path):
    return open_voc_image(path).size[::-1]


def _create_labeled_image(path, shots):
    boxes = _get_normalized_boxes(path, shots)
    return LabeledImage(partial(load_image_tensor, path), boxes, torch.zeros(len(boxes)).long())


def _evaluate_image(predictor, gt_boxes, path):
    """Return the predictions for `path`, scored as in `wildlife`, and Qa if it shows an animal."""
    image = load_image_tensor(path)
    (detections,) = predictor.detect_objects([image])
    embedded = detections[detections.embedded_indices]
    species = predictor.model.species_classifier(detections.embeddings)
    predictions = to_scored_boxes(
        path.name,
        predictor.model.config.species,
        species.species_indices,
        rescale_boxes(embedded.boxes, image.shape, _read_image_shape(path)),
        embedded.scores * species.scores.cpu(),
    )
    target_boxes = rescale_boxes(_get_normalized_boxes(path, gt_boxes), (1, 1), image.shape)
    if not len(target_boxes):
        return predictions, None
    return predictions, measure_proposal_quality(predictor, image, target_boxes)
