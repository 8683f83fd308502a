import math
from itertools import product

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from detector.models.ar_fsod.heads import (
    ROI_SIZE,
    RoiHead,
    SupportAttention,
    compute_spatial_gate,
    correlate_supports,
)

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def attention():
    """A block with zero weights, so both CBAM gates are 1/2 everywhere."""
    attention = SupportAttention(16).requires_grad_(False)
    for parameter in attention.parameters():
        parameter.zero_()
    return attention


def make_feature_row(*channels):
    """Return features (1, 16, 1, W) that start with `channels` and are otherwise zero."""
    features = torch.zeros(1, 16, 1, len(channels[0]))
    features[0, : len(channels), 0] = torch.tensor(channels)
    return features


def test_channel_attention_sums_a_shared_mlp_of_the_mean_and_the_maximum(attention):
    channel = attention.cbam.channel
    channel.fc1.weight[0, 0] = 1
    channel.fc2.weight[0, 0], channel.fc2.weight[1, 0] = LN3 / 2, -LN3 / 2

    output = channel(make_feature_row([-6, 2], [4, 8], [10, 20]))

    # relu(mean -2) + relu(maximum 2) = 2, so the gates are 3/4, 1/4 and 1/2.
    assert_close(output, make_feature_row([-4.5, 1.5], [1, 2], [5, 10]))


def test_channel_attention_includes_a_positive_mean(attention):
    channel = attention.cbam.channel
    channel.fc1.weight[0, 0] = 1
    channel.fc2.weight[0, 0] = LN3 / 5

    # Mean 2 + maximum 3 = 5, so the gate is 3/4.
    assert_close(channel(make_feature_row([1, 3])), make_feature_row([0.75, 2.25]))


def test_spatial_attention_convolves_the_channel_mean_and_maximum(attention):
    spatial = attention.cbam.spatial
    spatial.conv.weight[0, :, 3, 3] = torch.tensor([3 * LN3, -LN3 / 4])

    output = spatial(make_feature_row([8, 4], [8, -4]))

    # Means (1, 0) and maxima (8, 4) give ln 3 * (3 - 2, 0 - 1): gates of 3/4 and 1/4.
    assert_close(output, make_feature_row([6, 1], [6, -1]))


def test_spatial_attention_has_a_receptive_field_of_seven(attention):
    spatial = attention.cbam.spatial
    spatial.conv.weight[0, 1] = LN3
    # The maximum over channels is 1 at the center and 0 elsewhere.
    features = make_feature_row([-4] * 9, [0, 0, 0, 0, 1, 0, 0, 0, 0])

    assert spatial(features)[0, 0, 0].tolist() == pytest.approx([-2, *[-3] * 7, -2])


def test_cbam_applies_channel_attention_before_spatial_attention(attention):
    attention.cbam.spatial.conv.weight[0, 1, 3, 3] = LN3

    # The channel gate halves (2, 4) to (1, 2), whose spatial gates are 3/4 and 9/10.
    assert_close(attention.cbam(make_feature_row([2, 4])), make_feature_row([0.75, 1.8]))


def test_compute_support_vectors_normalizes_the_spatial_mean_after_cbam(attention):
    attention.cbam.channel.fc1.weight[0, 0] = 1
    attention.cbam.channel.fc2.weight[0, 0] = LN3 / 10

    vectors = attention.compute_support_vectors(make_feature_row([2, 6], [16, 0]))

    # Means (4, 8) times channel gates (3/4, 1/2) give (3, 4).
    assert vectors[0].tolist() == pytest.approx([0.6, 0.8, *[0] * 14])


def test_correlate_supports_is_depthwise():
    query = torch.tensor([[[[1.0, 2.0]], [[3.0, -4.0]]]])

    correlation = correlate_supports(query, torch.tensor([[[0.6, -0.8]]]))

    assert_close(correlation, torch.tensor([[[[0.6, 1.2]], [[-2.4, 3.2]]]]))


def test_correlate_supports_takes_the_maximum_product_for_negative_values():
    query = torch.tensor([[[[2.0, -2.0]], [[5.0, -5.0]]]])
    supports = torch.tensor([[[0.6, -0.8], [0.8, -0.6]]])

    # max(1.2, 1.6), max(-1.2, -1.6); max(-4, -3), max(4, 3)
    expected = torch.tensor([[[[1.6, -1.2]], [[-3.0, 4.0]]]])
    assert_close(correlate_supports(query, supports), expected)


def test_correlate_supports_matches_a_loop_over_per_image_supports():
    query, supports = torch.randn(2, 3, 2, 4), torch.randn(2, 5, 3)
    expected = [
        max(query[index, channel, row, column].item() * vector[channel] for vector in vectors)
        for index, vectors in enumerate(supports.tolist())
        for channel, row, column in product(range(3), range(2), range(4))
    ]

    assert_close(correlate_supports(query, supports), torch.tensor(expected).view_as(query))


def test_correlate_supports_broadcasts_over_the_batch():
    query, supports = torch.randn(2, 3, 2, 4), torch.randn(1, 5, 3)

    assert_close(correlate_supports(query, supports)[1:], correlate_supports(query[1:], supports))


def test_compute_spatial_gate_is_a_per_channel_softmax_with_unit_mean():
    exponentials = torch.tensor([[[[1.0, 2, 3], [4, 5, 9]], [[7, 7, 7], [7, 7, 7]]]])

    # Six locations: 6 * e / 24 in the first channel, and 6 * 7 / 42 in the second.
    expected = torch.tensor([[[[0.25, 0.5, 0.75], [1, 1.25, 2.25]], [[1, 1, 1], [1, 1, 1]]]])
    assert_close(compute_spatial_gate(exponentials.log()), expected)


def test_compute_spatial_gate_does_not_overflow():
    assert compute_spatial_gate(torch.tensor([[[[1e4, -1e4]]]])).flatten().tolist() == [2, 0]


def test_support_attention_adds_the_gated_features_as_a_residual(attention):
    supports = torch.zeros(1, 1, 16)
    supports[0, 0, 0] = LN3

    output = attention(make_feature_row([4, 8], [4, 8]), supports)

    # CBAM scales (4, 8) to (1, 2). Channel 0's gate is 2 * (3, 9) / 12, and channel 1's is uniform.
    assert_close(output, make_feature_row([4 + 0.5 * 1, 8 + 1.5 * 2], [4 + 1, 8 + 2]))


def test_support_attention_has_no_batch_norm():
    attention = SupportAttention(16)

    assert not any(isinstance(module, nn.BatchNorm2d) for module in attention.modules())


def test_roi_head_logits_are_cosines_scaled_by_twenty():
    head = RoiHead(channels=2, backbone_channels=3).requires_grad_(False)
    # Every RoI's hidden vector becomes (3, 4, 0, ...).
    for parameter in [*head.hidden[-1].parameters(), head.classifier.weight]:
        parameter.zero_()
    head.hidden[-1].bias[:2] = torch.tensor([3, 4])
    head.classifier.weight[:, :2] = torch.tensor([[1, 0], [0, 2], [-3, -4], [4, -3]])

    logits, _ = head(torch.ones(1, 2, ROI_SIZE, ROI_SIZE), torch.ones(1, 3))

    assert_close(logits, torch.tensor([[12.0, 16, -20, 0]]))


def test_roi_head_initially_predicts_zero_box_deltas():
    _, box_deltas = RoiHead(2, 3)(torch.ones(1, 2, ROI_SIZE, ROI_SIZE), torch.ones(1, 3))

    assert box_deltas.tolist() == [[0, 0, 0, 0]]
