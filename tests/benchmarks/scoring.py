"""Ground truth of the shared datasets, and metrics over the rows of a CSV export."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import mean

from app.domain.records import Box
from detector.evaluation import ScoredBox, compute_average_precision
from tests.support.helpers import DATA_DIRECTORY, read_csv


def read_gt_boxes(coco_path):
    """Return the boxes of a COCO file as `ScoredBox`es whose `image_id` is the file name."""
    document = json.loads(coco_path.read_text())
    names = {category["id"]: category["name"] for category in document["categories"]}
    file_names = {image["id"]: image["file_name"] for image in document["images"]}
    return [
        ScoredBox(file_names[box["image_id"]], names[box["category_id"]], box["bbox"])
        for box in document["annotations"]
    ]


def parse_xywh(row):
    return [float(row[column]) for column in ("x", "y", "width", "height")]


def parse_predictions(rows):
    """Return the boxes of `rows` under `nearest_species`, scored by `score` x `species_score`."""
    return [
        ScoredBox(
            row["file"],
            row["nearest_species"],
            parse_xywh(row),
            float(row["score"]) * float(row["species_score"]),
        )
        for row in rows
        if row["nearest_species"]
    ]


def compute_mean_ap50(gt_boxes, predictions):
    file_names = sorted({box.image_id for box in gt_boxes + predictions})
    image_ids = {file_name: index for index, file_name in enumerate(file_names)}

    def assign_image_ids(boxes):
        return [replace(box, image_id=image_ids[box.image_id]) for box in boxes]

    results = compute_average_precision(assign_image_ids(gt_boxes), assign_image_ids(predictions))
    return mean(result.ap50 for result in results.values())


def match_rows(gt_boxes, rows):
    """Yield (row, ground-truth box or None), matched greedily by score at IoU 0.5 in any class."""
    unmatched_boxes = defaultdict(list)
    for box in gt_boxes:
        unmatched_boxes[box.image_id].append(box)
    for row in sorted((row for row in rows if row["label"]), key=lambda row: -float(row["score"])):
        candidates = unmatched_boxes[row["file"]]
        ious = [Box(*parse_xywh(row)).compute_iou(Box(*box.xywh)) for box in candidates]
        best_iou = max(ious, default=0)
        yield row, candidates.pop(ious.index(best_iou)) if best_iou >= 0.5 else None


def compute_single_species_metrics(gt_boxes, rows, species):
    """Return box percentages at IoU 0.5 for a model that was trained on `species` alone."""
    species_boxes = [box for box in gt_boxes if box.class_name == species]
    other_count = len(gt_boxes) - len(species_boxes)
    species_rows = [row for row in rows if row["label"] == species]
    true_positive_count = sum(box is not None for _, box in match_rows(species_boxes, species_rows))
    other_label_counts = Counter(
        row["label"] for row, box in match_rows(gt_boxes, rows) if box and box.class_name != species
    )
    return {
        "precision": 100 * true_positive_count / max(len(species_rows), 1),
        "recall": 100 * true_positive_count / len(species_boxes),
        "others as animal": 100 * other_label_counts["animal"] / other_count,
        "others misclassified": 100 * other_label_counts[species] / other_count,
    }


def compute_blank_metrics(top_scores, threshold):
    """Return image percentages at `threshold` and at 95% recall, from `top_scores` by file name."""
    blank_scores, animal_scores = [], []
    for row in read_csv(DATA_DIRECTORY / "blanks" / "labels.csv"):
        scores = blank_scores if row["label"] == "blank" else animal_scores
        scores.append(top_scores.get(row["file"], 0))
    recall_threshold = sorted(animal_scores)[int(0.05 * len(animal_scores))]
    return {
        "animal images kept": 100 * mean(score >= threshold for score in animal_scores),
        "blanks cleared": 100 * mean(score < threshold for score in blank_scores),
        "cleared at 95% recall": 100 * mean(score < recall_threshold for score in blank_scores),
    }
