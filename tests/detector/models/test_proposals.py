import math

import pytest
import torch
from torch.testing import assert_close

from detector.models.proposals import ProposalHead, Proposals

IMAGE_SIZE = (50, 100)  # height, width
LEFT, CENTER, RIGHT = [0, 0, 20, 20], [40, 0, 60, 20], [80, 0, 100, 20]


@pytest.fixture
def head():
    """A head whose five output channels equal its five input channels."""
    hidden = torch.nn.Conv2d(5, 5, kernel_size=3, padding=1)
    head = ProposalHead(hidden, 5, strides=[4, 8]).requires_grad_(False)
    for convolution in (head.hidden, head.output):
        torch.nn.init.dirac_(convolution.weight)
        convolution.bias.zero_()
    return head


def make_batch_proposals(boxes, *logits_by_image):
    return Proposals(
        points=torch.zeros(len(boxes), 2),
        strides=torch.ones(len(boxes)),
        logits=torch.tensor(logits_by_image, dtype=torch.float),
        boxes=torch.tensor([boxes] * len(logits_by_image), dtype=torch.float),
    )


def test_decode_proposals_orders_locations_by_level_then_row(head):
    fine, coarse = torch.zeros(1, 5, 2, 3), torch.zeros(1, 5, 1, 2)
    fine[0, 0], coarse[0, 0] = torch.tensor([[1, 2, 3], [4, 5, 6]]), torch.tensor([[7, 8]])

    proposals = head.decode_proposals(head([fine, coarse]))

    fine_centers = [[2, 2], [6, 2], [10, 2], [2, 6], [6, 6], [10, 6]]
    assert proposals.points.tolist() == [*fine_centers, [4, 4], [12, 4]]
    assert proposals.strides.tolist() == [4] * 6 + [8] * 2
    assert proposals.logits[0].tolist() == pytest.approx([1, 2, 3, 4, 5, 6, 7, 8])


def test_decode_proposals_reads_edges_as_log_distances_in_strides(head):
    level = torch.tensor([0, *map(math.log, [1, 2, 3, 4])]).view(1, 5, 1, 1)

    proposals = head.decode_proposals(head([level, level]))

    # Center (2, 2) with distances 4 * (1, 2, 3, 4), and center (4, 4) with 8 * (1, 2, 3, 4).
    assert_close(proposals.boxes[0], torch.tensor([[-2.0, -6, 14, 18], [-4, -12, 28, 36]]))


def test_decode_proposals_returns_finite_boxes_for_extreme_outputs(head):
    level = torch.full((1, 5, 1, 1), 1e4)

    assert head.decode_proposals(head([level, level])).boxes.isfinite().all()


def test_select_top_sorts_by_the_logits_of_the_requested_image():
    proposals = make_batch_proposals([LEFT, CENTER, RIGHT], [1, 3, 2], [3, 1, 2])

    boxes, indices = proposals.select_top_proposals(0, IMAGE_SIZE, count=2)

    assert (boxes.tolist(), indices.tolist()) == ([CENTER, RIGHT], [1, 2])
    assert proposals.select_top_proposals(1, IMAGE_SIZE, count=2)[1].tolist() == [0, 2]


def test_select_top_applies_nms_before_the_count_limit():
    proposals = make_batch_proposals([[0, 0, 20, 20.1], LEFT, RIGHT], [2, 3, 1])

    assert proposals.select_top_proposals(0, IMAGE_SIZE, count=2)[1].tolist() == [1, 2]


def test_select_top_clips_boxes_and_drops_empty_ones():
    proposals = make_batch_proposals([[110, 0, 130, 20], [-10, -10, 120, 70]], [2, 1])

    boxes, indices = proposals.select_top_proposals(0, IMAGE_SIZE, count=5)

    assert (boxes.tolist(), indices.tolist()) == ([[0, 0, 100, 50]], [1])


@pytest.mark.parametrize(("min_score", "expected"), [(0.2, [2, 1, 0]), (0.4, [2, 1]), (0.9, [])])
def test_select_top_compares_min_score_with_the_sigmoid(min_score, expected):
    # The sigmoids are 0.27, 0.5 and 0.73.
    proposals = make_batch_proposals([LEFT, CENTER, RIGHT], [-1, 0, 1])

    assert (
        proposals.select_top_proposals(0, IMAGE_SIZE, count=5, min_score=min_score)[1].tolist()
        == expected
    )
