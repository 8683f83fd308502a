"""Factory for `Detections`."""

import torch

from detector.structures import Detections


def build_detections(*rows):
    """Return `Detections` for `rows` of (xyxy box, score) or (xyxy box, score, category index)."""
    boxes = torch.tensor([row[0] for row in rows]).float().view(-1, 4)
    scores = torch.tensor([row[1] for row in rows]).float()
    categories = torch.tensor([row[2] if len(row) > 2 else 0 for row in rows]).long()
    person_scores = scores * (0.1 + 0.9 * (categories == 1))
    return Detections(boxes, scores, categories, person_scores)
