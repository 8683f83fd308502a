from dataclasses import replace

import torch

from detector.config.training import FineTuneConfig
from detector.data.unlabeled_regions import find_unlabeled_regions
from detector.layers.boxes import compute_ioa
from tests.support.factories.detector_inputs import load_animal_pair


def test_find_unlabeled_regions_covers_a_similar_animal_without_detections(base_predictor):
    image, boxes = load_animal_pair(("zebra", 0), ("zebra", 1))
    with torch.no_grad():
        (result,) = base_predictor.multiscale([image])
    features = base_predictor.extract_embedding_features(image, result.views[0])
    result = replace(result, detections=result.detections[:0])

    regions = find_unlabeled_regions(
        result, features, boxes[:1], FineTuneConfig.ignore_score_threshold
    )

    assert compute_ioa(boxes[1:], regions).sum() > 0.3
