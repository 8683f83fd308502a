"""Detection metrics: COCO and VOC2007 average precision, and proposal quality.

Equation numbers refer to the AR-FSOD paper.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor
from torchvision.ops import box_convert, box_iou


@dataclass(frozen=True)
class ScoredBox:
    """A predicted box, or a ground-truth box with the default `score`."""

    image_id: int
    class_name: str
    xywh: Sequence[float]
    score: float = 1.0
    # Marks a ground-truth region whose predictions are neither true nor false positives.
    is_crowd: bool = False


@dataclass(frozen=True)
class AveragePrecision:
    ap50: float  # percent, at an IoU threshold of 0.5
    ap: float  # percent, averaged over the IoU thresholds 0.5 to 0.95
    gt_box_count: int


def compute_average_precision(
    gt_boxes: Sequence[ScoredBox], predictions: Sequence[ScoredBox]
) -> dict[str, AveragePrecision]:
    """Return the COCO average precision (equations 9 to 12) of each class in `gt_boxes`.

    A prediction on an image without ground-truth boxes is a false positive.
    """
    class_names = sorted({box.class_name for box in gt_boxes if not box.is_crowd})
    image_ids = {box.image_id for box in [*gt_boxes, *predictions]}
    if not class_names:
        return {}
    with redirect_stdout(io.StringIO()):
        evaluator = COCOeval(
            _build_coco_index(gt_boxes, class_names, image_ids),
            _build_coco_index(predictions, class_names, image_ids),
            "bbox",
        )
        evaluator.evaluate()
        evaluator.accumulate()
    # The axes are IoU threshold, recall, class, area range and maximum detection count.
    curves = 100 * evaluator.eval["precision"][:, :, :, 0, -1]
    return {
        name: AveragePrecision(
            ap50=float(curves[0, :, index].mean()),
            ap=float(curves[:, :, index].mean()),
            gt_box_count=sum(box.class_name == name and not box.is_crowd for box in gt_boxes),
        )
        for index, name in enumerate(class_names)
    }


def _build_coco_index(
    boxes: Sequence[ScoredBox], class_names: list[str], image_ids: set[int]
) -> COCO:
    # `COCO.loadRes` is not used because it raises on an empty list of predictions.
    index = COCO()
    index.dataset = {
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": category_id} for category_id in range(len(class_names))],
        "annotations": [
            {
                "id": annotation_id,
                "image_id": box.image_id,
                "category_id": class_names.index(box.class_name),
                "bbox": list(box.xywh),
                "area": box.xywh[2] * box.xywh[3],
                "score": box.score,
                "iscrowd": int(box.is_crowd),
            }
            for annotation_id, box in enumerate(boxes, start=1)
            if box.class_name in class_names
        ],
    }
    index.createIndex()
    return index


def compute_voc07_ap50(gt_boxes: Sequence[ScoredBox], predictions: Sequence[ScoredBox]) -> float:
    """Return Pascal VOC2007's 11-point AP50 of one class, in percent.

    `is_crowd` marks the difficult boxes. pycocotools does not implement this metric.
    """
    gt_by_image = defaultdict(list)
    for box in gt_boxes:
        gt_by_image[box.image_id].append(box)
    matches = set()
    is_true_positive = []
    for box in sorted(predictions, key=lambda prediction: -prediction.score):
        gt_index = _find_best_match(box, gt_by_image[box.image_id])
        if gt_index is None or not gt_by_image[box.image_id][gt_index].is_crowd:
            is_true_positive.append(
                gt_index is not None and (box.image_id, gt_index) not in matches
            )
            matches.add((box.image_id, gt_index))
    true_positives = torch.tensor(is_true_positive).cumsum(0)
    gt_count = sum(not box.is_crowd for box in gt_boxes)
    precision = true_positives / torch.arange(1, len(is_true_positive) + 1)
    interpolated = [
        max(precision[10 * true_positives >= step * gt_count].tolist(), default=0)
        for step in range(11)
    ]
    return 100 * sum(interpolated) / len(interpolated)


def _find_best_match(prediction: ScoredBox, gt_boxes: list[ScoredBox]) -> int | None:
    """Return the index of the box in `gt_boxes` with the highest IoU, if that is at least 0.5.

    As in the VOC development kit, boxes that are already matched remain candidates.
    """
    if not gt_boxes:
        return None
    xyxy = box_convert(torch.tensor([box.xywh for box in [prediction, *gt_boxes]]), "xywh", "xyxy")
    iou, index = box_iou(xyxy[:1], xyxy[1:])[0].max(dim=0)
    return int(index) if iou >= 0.5 else None


def compute_proposal_quality(
    boxes: Tensor, confidences: Tensor, gt_boxes: Tensor, top_k: int = 100
) -> float:
    """Return Qa (equation 13), the mean of confidence times best IoU over the `top_k` proposals.

    Args:
        boxes: (N, 4) proposals.
        confidences: (N,) their confidences, which select the `top_k`.
        gt_boxes: (M, 4) ground-truth boxes.
    """
    if not len(boxes) or not len(gt_boxes):
        return 0.0
    confidences, top_indices = confidences.topk(min(top_k, len(boxes)))
    return float((box_iou(boxes[top_indices], gt_boxes).amax(dim=1) * confidences).mean())
