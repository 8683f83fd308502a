import pytest
import torch
from torch.nn import functional

from detector.config.model import CROP_EMBEDDING_SIZE
from detector.inference.bursts import group_boxes, select_key_boxes

# Burst 7 has two similar animals, another species and a bush. Burst 3 has two similar animals.
BURST_IDS = torch.tensor([7, 3, 7, 7, 3, 7])
SCORES = torch.tensor([0.8, 0.6, 0.9, 0.5, 0.7, 0.1])
EMBEDDINGS = functional.normalize(
    torch.tensor([[1, 0.2, 0], [0, 1, 0.2], [1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]])
).half()


def test_select_key_boxes_adds_a_second_key_only_for_a_confident_distinct_box():
    assert select_key_boxes(BURST_IDS, SCORES, EMBEDDINGS).tolist() == [2, 3, 4]


def test_group_boxes_links_each_box_to_the_nearest_key_of_its_own_burst():
    groups = group_boxes(BURST_IDS, SCORES, EMBEDDINGS)

    assert groups.key_indices[groups.group_indices[:5]].tolist() == [2, 4, 2, 3, 4]
    assert groups.link_weights.tolist() == [1, 1, 1, 1, 1, 0]
    expected = functional.normalize(SCORES[[0, 2]] @ EMBEDDINGS[[0, 2]].float(), dim=0)
    assert groups.descriptors[0, :3].tolist() == pytest.approx(expected.tolist(), abs=1e-3)
    assert not groups.descriptors[:, 3:].any()


def test_group_boxes_uses_the_boxes_with_a_crop_embedding_as_keys():
    crop_embeddings = torch.eye(2, CROP_EMBEDDING_SIZE).half()

    groups = group_boxes(BURST_IDS, SCORES, EMBEDDINGS, torch.tensor([3, 0]), crop_embeddings)

    assert groups.key_indices.tolist() == [0, 3, 4]
    assert groups.descriptors[:, 3:5].tolist() == [[0, 1], [1, 0], [0, 0]]


def test_group_boxes_accepts_no_boxes():
    groups = group_boxes(BURST_IDS[:0], SCORES[:0], EMBEDDINGS[:0])

    assert groups.descriptors.shape == (0, 3 + CROP_EMBEDDING_SIZE)
