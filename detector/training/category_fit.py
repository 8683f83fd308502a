"""The fit of the category classifier to the embeddings of labelled boxes.

Usage: python -m detector.training.category_fit FAST_CHECKPOINT VOC_TRAINVAL_DIRECTORY
    CALTECH_DIRECTORY OUTPUT.safetensors
"""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from detector.config.model import BACKGROUND, PERSON
from detector.data.caltech import read_caltech
from detector.data.category_views import CategoryViews
from detector.data.voc import read_voc
from detector.inference.embedding import EmbeddingRequest
from detector.inference.predictor import Predictor
from detector.layers.boxes import compute_ioa
from detector.models.category_classifier import PERSON_OUTPUT, CategoryClassifier
from detector.models.checkpoint import load_model
from detector.runtime.devices import Runtime
from detector.structures import Targets

# The loss ignores a box with this label.
UNLABELED = -1
DETECTED_VIEW_COUNT, DISTANT_VIEW_COUNT = 450, 600
# The most boxes that one view gives: of those that a scan embeds, and of its targets.
MAX_DETECTED_BOXES, MAX_TARGET_BOXES = 6, 2
# The loss weight of a distant view's box, by category and then for background. At a trap, a blurred
# speck is most often background and seldom a person. Other boxes have a weight of 1.
DISTANT_BOX_WEIGHTS = torch.tensor([0.3, 0.05, 0.05, 1.0])
UNLABELED_DISTANT_BOX_WEIGHT = 0.1
WEIGHT_DECAY = 1e-4
MAX_ITERATIONS = 200


class BoxSamples(NamedTuple):
    embeddings: Tensor  # (N, D)
    categories: Tensor  # (N,) indices into `CATEGORIES`, `BACKGROUND` or `UNLABELED`
    person_labels: Tensor  # (N,) 1 if the box shows a person, 0 if not, or `UNLABELED`
    weights: Tensor  # (N,) in the loss


def label_boxes(boxes: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Return `BoxSamples.categories` (N,) and `BoxSamples.person_labels` (N,) of `boxes` (N, 4)."""

    def compute_category_maxima(overlaps: Tensor) -> Tensor:
        masks = [targets.categories == category for category in range(BACKGROUND)]
        return torch.stack([_compute_row_maxima(overlaps[:, mask]) for mask in masks], dim=1)

    iou = compute_category_maxima(box_iou(boxes, targets.boxes))
    ioa = compute_category_maxima(compute_ioa(boxes, targets.boxes))
    categories = torch.full((len(boxes),), UNLABELED)
    objects = torch.cat([targets.boxes, targets.ignored_boxes])
    categories[_compute_disjoint_mask(boxes, objects, 0.15, 0.3)] = BACKGROUND
    # A sizeable part of an object has its category, unless it also lies on another category.
    is_part = (ioa.amax(dim=1) >= 0.7) & ((ioa >= 0.3).sum(dim=1) == 1) & (iou.amax(dim=1) >= 0.1)
    categories = torch.where(is_part, ioa.argmax(dim=1), categories)
    categories = torch.where(iou.amax(dim=1) >= 0.4, iou.argmax(dim=1), categories)

    people = targets.boxes[targets.categories == PERSON]
    person_labels = torch.full_like(categories, UNLABELED)
    possible_people = torch.cat([people, targets.ignored_boxes])
    person_labels[_compute_disjoint_mask(boxes, possible_people, 0.05, 0.2)] = 0
    # The box of a horse shows a person if it contains most of the rider.
    contained_iou = (compute_ioa(people, boxes).T > 0.6) * box_iou(boxes, people)
    person_labels[(categories == PERSON) | (_compute_row_maxima(contained_iou) > 0.1)] = 1
    return categories, person_labels


def _compute_row_maxima(overlaps: Tensor) -> Tensor:
    """Return the maximum (N,) of each row of `overlaps` (N, M), which is 0 if M is 0."""
    return functional.pad(overlaps, (0, 1)).amax(dim=1)


def _compute_disjoint_mask(
    boxes: Tensor, objects: Tensor, max_box_fraction: float, max_object_fraction: float
) -> Tensor:
    """Return a mask (N,) of the `boxes` (N, 4) that barely intersect each of `objects` (M, 4)."""
    return (_compute_row_maxima(compute_ioa(boxes, objects)) < max_box_fraction) & (
        _compute_row_maxima(compute_ioa(objects, boxes).T) < max_object_fraction
    )


@torch.no_grad()
def collect_samples(predictor: Predictor, views: CategoryViews, index: int) -> BoxSamples:
    """Embed and label the boxes of view `index`. `predictor` must be of the Fast detector.

    Its detections supply the loose boxes and the false detections that the classifier will see.
    """
    if index < DETECTED_VIEW_COUNT:
        image, targets = views.generate_view(index)
        (result,) = predictor.multiscale([image])
        detected = predictor.select_boxes(image, result, MAX_DETECTED_BOXES).request
        boxes = torch.cat([detected.boxes, targets.boxes[:MAX_TARGET_BOXES]])
        detailed_mask = detected.detailed_mask
    else:
        image, targets, boxes = views.generate_distant_view(index)
        detailed_mask = torch.zeros(0, dtype=torch.bool)
    detailed_mask = functional.pad(detailed_mask, (0, len(boxes) - len(detailed_mask)))
    # Fast pools its features from the crop, so the request needs no feature map.
    request = EmbeddingRequest(image, torch.empty(0), boxes, detailed_mask)
    embeddings = predictor.embedder.compute_embeddings([request])[0]
    return build_samples(embeddings.cpu(), boxes, targets, is_distant=index >= DETECTED_VIEW_COUNT)


def build_samples(
    embeddings: Tensor, boxes: Tensor, targets: Targets, is_distant: bool
) -> BoxSamples:
    """Label and weight the `embeddings` (N, D) of `boxes` (N, 4), at their stored precision."""
    categories, person_labels = label_boxes(boxes, targets)
    distant_weights = torch.where(
        categories == UNLABELED, UNLABELED_DISTANT_BOX_WEIGHT, DISTANT_BOX_WEIGHTS[categories]
    )
    weights = distant_weights if is_distant else torch.ones(len(boxes))
    return BoxSamples(embeddings.half().float(), categories, person_labels, weights)


def fit_category_classifier(samples: BoxSamples) -> CategoryClassifier:
    """Fit both outputs by L2-regularized logistic regression, which is convex."""
    classifier = CategoryClassifier(samples.embeddings.shape[1])
    optimizer = torch.optim.LBFGS(
        classifier.parameters(), max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe"
    )
    category_weights, person_weights = (
        functional.normalize(samples.weights * (labels != UNLABELED), p=1, dim=0)
        for labels in (samples.categories, samples.person_labels)
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = classifier.compute_logits(samples.embeddings)
        category_losses = functional.cross_entropy(
            logits[:, :PERSON_OUTPUT], samples.categories, ignore_index=UNLABELED, reduction="none"
        )
        person_losses = functional.binary_cross_entropy_with_logits(
            logits[:, PERSON_OUTPUT], (samples.person_labels == 1).float(), reduction="none"
        )
        loss = (
            category_weights @ category_losses
            + person_weights @ person_losses
            + WEIGHT_DECAY * classifier.weight.square().sum()
        )
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return classifier


def main(checkpoint: Path, voc_directory: Path, caltech_directory: Path, output: Path) -> None:
    predictor = Predictor(load_model(checkpoint), Runtime.select_device())
    views = CategoryViews(read_voc(voc_directory, "trainval"), read_caltech(caltech_directory))
    samples = predictor.runtime.map_in_parallel(
        partial(collect_samples, predictor, views), range(DETECTED_VIEW_COUNT + DISTANT_VIEW_COUNT)
    )
    classifier = fit_category_classifier(BoxSamples(*map(torch.cat, zip(*samples, strict=True))))
    save_file(classifier.state_dict(), output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
