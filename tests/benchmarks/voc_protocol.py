"""The few-shot VOC protocol: base training, shot sampling and scoring."""

import random
from collections import defaultdict
from functools import partial
from statistics import mean

import torch
from torchvision.ops import box_convert

from app.media.images import read_image
from app.workflows.models.loading import to_image_tensor
from detector.data.voc import CLASSES, NOVEL_CLASSES, open_voc_image
from detector.evaluation import ScoredBox, compute_voc07_ap50
from detector.layers.boxes import rescale_boxes
from detector.models.checkpoint import load_model, save_model
from detector.training.base_training import train_base_model
from detector.training.support_set import LabeledImage
from detector.utils.progress import ignore_progress

MAX_SHOTS = 10


def load_image_tensor(path):
    return to_image_tensor(read_image(path)[1])


def load_or_train_base_model(
    name, model_config, training_config, images, directory, runtime, progress=ignore_progress
):
    """Load base model `name`, training or resuming it first. Models in `directory` share views."""
    path = directory / f"{name}.safetensors"
    if not path.exists():
        work_directory = directory / name
        view_directory = directory.resolve() / "views"
        work_directory.mkdir(parents=True, exist_ok=True)
        view_directory.mkdir(exist_ok=True)
        if not (work_directory / "views").exists():
            (work_directory / "views").symlink_to(view_directory)
        model = train_base_model(
            images, model_config, training_config, work_directory, runtime, progress
        )
        save_model(model, path)
    return load_model(path)


def sample_shots(images, shot_count):
    """Return `LabeledImage`s with the first `shot_count` boxes per class of one seeded sample.

    The other boxes of those images become their `ignored_boxes`.
    """
    rng = random.Random(0)
    candidates_by_class = defaultdict(list)
    for image_index, image in enumerate(images):
        for box_index in (~image.difficult).nonzero()[:, 0].tolist():
            candidates_by_class[int(image.classes[box_index])].append((image_index, box_index))
    shots_by_image = defaultdict(list)
    for _, candidates in sorted(candidates_by_class.items()):
        for image_index, box_index in rng.sample(candidates, MAX_SHOTS)[:shot_count]:
            shots_by_image[image_index].append(box_index)
    return [
        _create_labeled_image(images[image_index], box_indices)
        for image_index, box_indices in shots_by_image.items()
    ]


def _create_labeled_image(image, box_indices):
    boxes = rescale_boxes(image.boxes, open_voc_image(image.path).size[::-1], (1, 1))
    is_shot = torch.isin(torch.arange(len(boxes)), torch.tensor(box_indices))
    load_image = partial(load_image_tensor, image.path)
    return LabeledImage(load_image, boxes[is_shot], image.classes[is_shot], boxes[~is_shot])


def to_scored_boxes(image_id, class_names, classes, boxes, scores, difficult=None):
    """Convert one image's tensors to `ScoredBox`es.

    Args:
        classes: Indices into `class_names`, (N,).
        boxes: xyxy corners (N, 4).
        scores: (N,).
        difficult: Boolean (N,), or None if no box is difficult.
    """
    xywh = box_convert(boxes, "xyxy", "xywh").tolist()
    difficult = [False] * len(boxes) if difficult is None else difficult.tolist()
    rows = zip(classes.tolist(), xywh, scores.tolist(), difficult, strict=True)
    return [ScoredBox(image_id, class_names[index], *values) for index, *values in rows]


def compute_ap50_by_class(images, detections):
    """Return 11-point AP50 by class name.

    `detections` holds class indices (N,), xyxy boxes (N, 4) and scores (N,) for each of `images`.
    """
    gt_boxes, predictions = defaultdict(list), defaultdict(list)
    for index, (image, tensors) in enumerate(zip(images, detections, strict=True)):
        scores = torch.ones(len(image.boxes))
        for box in to_scored_boxes(
            index, CLASSES, image.classes, image.boxes, scores, image.difficult
        ):
            gt_boxes[box.class_name].append(box)
        for box in to_scored_boxes(index, CLASSES, *tensors):
            predictions[box.class_name].append(box)
    return {name: compute_voc07_ap50(gt_boxes[name], predictions[name]) for name in CLASSES}


def format_scores(scores, split):
    """Format the mean novel and base AP50 of `split`, and the AP50 of each novel class."""
    novel_classes = NOVEL_CLASSES[split]
    novel_ap50 = mean(scores[name] for name in novel_classes)
    base_ap50 = mean(score for name, score in scores.items() if name not in novel_classes)
    per_class = " ".join(f"{name} {scores[name]:.1f}" for name in novel_classes)
    return f"novel {novel_ap50:.1f} | base {base_ap50:.1f} | {per_class}"
