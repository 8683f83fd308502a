"""Tests of the VOC protocol, where a bug would silently change the reported scores."""

import pytest
import torch

from detector.data.voc import CLASSES, VocImage
from tests.benchmarks.voc_protocol import compute_ap50_by_class, sample_shots
from tests.benchmarks.voc_scoring import decay_contained_scores
from tests.support.helpers import write_random_image


@pytest.fixture
def images(tmp_path):
    """Twelve images with one box of every class. All boxes of the first are difficult."""
    classes = torch.arange(len(CLASSES))
    boxes = torch.tensor([0.0, 0, 10, 10]) + 12 * classes[:, None]
    images = []
    for index in range(12):
        path = write_random_image(tmp_path / f"{index}.jpg")
        flags = torch.full_like(classes, index == 0).bool()
        images.append(VocImage(path, boxes, classes, flags, flags, None, classes))
    return images


def test_sample_shots_gives_k_non_difficult_boxes_per_class_and_nests_smaller_k(images):
    previous_shots = set()
    for shot_count in (1, 2, 3, 5, 10):
        shots = {
            (image.load_image.args[0], int(class_index))
            for image in sample_shots(images, shot_count)
            for class_index in image.species
        }
        expected_classes = sorted([*range(len(CLASSES))] * shot_count)
        assert sorted(class_index for _, class_index in shots) == expected_classes
        assert images[0].path not in {path for path, _ in shots}
        assert previous_shots < shots
        previous_shots = shots


def test_compute_ap50_by_class_requires_the_correct_class(images):
    classes = torch.tensor([1, 0, *range(2, len(CLASSES))])
    detections = [(classes, image.boxes, torch.ones(len(classes))) for image in images]
    expected = [0, 0] + [100] * (len(CLASSES) - 2)
    assert list(compute_ap50_by_class(images, detections).values()) == expected


def test_decay_contained_scores_applies_only_where_the_containing_box_scores_higher():
    boxes = torch.tensor([[0.0, 0, 20, 20], [0, 0, 10, 10]])
    scores = decay_contained_scores(boxes, torch.tensor([[0.9, 0.4], [0.6, 0.8]]))
    torch.testing.assert_close(scores, torch.tensor([[0.9, 0.35], [0.3, 0.8]]))
