import math
from itertools import product

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from detector.models.orefsdet.heads import (
    PROTOTYPE_KERNEL_SIZE,
    REDUCTION_RATIO,
    ROI_SIZE,
    DualScaleAggregation,
    RelationshipGuidance,
    SupportMining,
    SupportQueryMatching,
    compute_spatial_correlation,
    mix_along_axis,
)

LN3 = math.log(3)  # a softmax over (ln 3, 0) is (3/4, 1/4)
CHANNELS = 6 * REDUCTION_RATIO
# The strip kernels' response is averaged over their taps, whereas the paper sums it.
TAP_COUNT = PROTOTYPE_KERNEL_SIZE**2


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def apply_affine_layer(layer, values):
    """Apply a linear layer or a 1 x 1 convolution to the list `values`."""
    rows = zip(layer.weight.flatten(1).tolist(), layer.bias.tolist(), strict=True)
    return [bias + math.sumprod(row, values) for row, bias in rows]


def compute_reference_mixing(support, axis, weight):
    """Compute `mix_along_axis` element by element for `support` (H, W, C), with `axis` 0 or 1."""
    position_count = support.shape[axis]
    segment_size = support.shape[2] // position_count
    mixed = torch.zeros_like(support)
    for *location, channel in product(*map(range, support.shape)):
        segment, offset = divmod(channel, segment_size)
        for position, source_offset in product(range(position_count), range(segment_size)):
            source = [position, location[1]] if axis == 0 else [location[0], position]
            gain = weight[
                location[axis] * segment_size + offset, position * segment_size + source_offset
            ]
            source_value = support[(*source, segment * segment_size + source_offset)]
            mixed[(*location, channel)] += gain * source_value
    return mixed


@pytest.mark.parametrize(("axis", "shape"), [(1, (1, 2, 1, 2)), (2, (1, 1, 2, 2))])
def test_mix_along_axis_mixes_positions_instead_of_segments(axis, shape):
    layer = nn.Linear(2, 2, bias=False).requires_grad_(False)
    layer.weight[:] = torch.tensor([[1, 10], [100, 1000]])

    mixed = mix_along_axis(torch.tensor([[1.0, 2], [3, 4]]).view(shape), axis, layer)

    # The first position gets (1, 2) + 10 * (3, 4). Without the transpose it would get (21, 2100).
    assert_close(mixed, torch.tensor([[31.0, 42], [3100, 4200]]).view(shape))


@pytest.mark.parametrize("axis", [1, 2], ids=["height", "width"])
def test_mix_along_axis_matches_the_reference_with_multichannel_segments(axis):
    supports = torch.randn(2, 2, 3, 12)
    layer = nn.Linear(12, 12, bias=False).requires_grad_(False)

    expected = [compute_reference_mixing(support, axis - 1, layer.weight) for support in supports]

    assert_close(mix_along_axis(supports, axis, layer), torch.stack(expected))


def test_support_mining_weights_the_two_branches_per_channel():
    mining = SupportMining(CHANNELS).requires_grad_(False)
    for parameter in mining.parameters():
        parameter.zero_()
    mining.height_mixer.weight[:] = 4 * torch.eye(CHANNELS)
    mining.width_mixer.weight[:] = 40 * torch.eye(CHANNELS)
    mining.projection.weight[:] = torch.eye(CHANNELS)
    mining.reweighting[-1].bias[[0, CHANNELS + 1]] = LN3

    output = mining(torch.ones(1, 2, 2, CHANNELS))

    # The height branch has a weight of 3/4 in channel 0, 1/4 in channel 1, and 1/2 elsewhere.
    expected = torch.tensor([3.0 + 10, 1 + 30, *[2 + 20] * (CHANNELS - 2)])
    assert_close(output, expected.expand(1, 2, 2, -1))


def test_support_mining_derives_branch_weights_from_each_supports_mean():
    mining = SupportMining(CHANNELS).requires_grad_(False)
    # Large enough that the branch weights are far from 1/2.
    supports = 10 * torch.randn(2, 2, 3, CHANNELS)
    expected = []
    for support in supports:
        height, width = (
            compute_reference_mixing(support, axis, mixer.weight).view(6, -1).tolist()
            for axis, mixer in enumerate([mining.height_mixer, mining.width_mixer])
        )
        pooled = [sum(row[channel] for row in height + width) / 6 for channel in range(CHANNELS)]
        hidden = [
            x * (1 + math.erf(x / 2**0.5)) / 2
            for x in apply_affine_layer(mining.reweighting[0], pooled)
        ]
        odds = [*map(math.exp, apply_affine_layer(mining.reweighting[-1], hidden))]
        for index in range(6):
            terms = zip(odds[:CHANNELS], height[index], odds[CHANNELS:], width[index], strict=True)
            weighted = [(a * h + b * w) / (a + b) for a, h, b, w in terms]
            expected.append(apply_affine_layer(mining.projection, weighted))

    assert_close(mining(supports), torch.tensor(expected).view_as(supports))


def correlate_rows(rows, kernel):
    """Cross-correlate each of `rows` with the three-tap `kernel`, with zero padding."""
    padded_rows = [[0, *row, 0] for row in rows]
    return [
        [math.sumprod(kernel, row[start : start + 3]) for start in range(len(row) - 2)]
        for row in padded_rows
    ]


def compute_reference_correlation(query, prototype):
    """Add the point and strip responses of `prototype` (C, 3, 3) to `query` (C, H, W)."""
    channels = []
    for plane, kernel in zip(query, prototype.tolist(), strict=True):
        horizontal = [sum(column) / 3 for column in zip(*kernel, strict=True)]
        vertical = [sum(row) / 3 for row in kernel]
        columns = zip(*correlate_rows(plane.tolist(), horizontal), strict=True)
        strips = torch.tensor(correlate_rows(columns, vertical)).T
        channels.append(plane + sum(vertical) / 3 * plane + strips / TAP_COUNT)
    return torch.stack(channels)


def test_spatial_correlation_impulse_response_is_the_point_plus_strip_kernels():
    impulse = torch.tensor([[0.0, 0, 0], [0, 1, 0], [0, 0, 0]])
    prototype = torch.tensor([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]])

    output = compute_spatial_correlation(impulse[None, None], prototype[None, None, None])

    # The mean is 5, and the strips are (4, 5, 6) and (2, 5, 8). An impulse response reverses them.
    strips = torch.tensor([[48.0, 40, 32], [30, 25, 20], [12, 10, 8]])
    assert_close(output[0, 0], impulse + 5 * impulse + strips / TAP_COUNT)


@pytest.mark.parametrize("size", [(4, 5), (1, 2)])
def test_spatial_correlation_is_depthwise_and_per_image(size):
    query, prototypes = torch.rand(2, 3, *size), torch.randn(2, 1, 3, 3, 3)

    expected = [
        compute_reference_correlation(query[index], prototypes[index, 0]) for index in range(2)
    ]

    assert_close(compute_spatial_correlation(query, prototypes), torch.stack(expected))


def test_spatial_correlation_broadcasts_prototypes_over_the_batch():
    query, prototypes = torch.rand(3, 2, 4, 5), torch.randn(1, 1, 2, 3, 3)

    expected = [compute_reference_correlation(features, prototypes[0, 0]) for features in query]

    assert_close(compute_spatial_correlation(query, prototypes), torch.stack(expected))


def test_spatial_correlation_is_an_upper_bound_of_each_class_response():
    query, prototypes = torch.rand(2, 3, 4, 5), torch.randn(2, 4, 3, 3, 3)

    output = compute_spatial_correlation(query, prototypes)

    for index, class_index in product(range(2), range(4)):
        response = compute_reference_correlation(query[index], prototypes[index, class_index])
        assert (output[index] >= response - 1e-5).all()


def test_spatial_correlation_takes_the_per_channel_maximum_over_classes():
    prototypes = torch.tensor([[3.0, 1], [2, 6], [3, 1]]).view(1, 3, 2, 1, 1).repeat(1, 1, 1, 3, 3)

    output = compute_spatial_correlation(torch.ones(1, 2, 1, 1), prototypes)

    expected = [1 + 3 + 9 / TAP_COUNT, 1 + 6 + 36 / TAP_COUNT]
    assert output.flatten().tolist() == pytest.approx(expected)


def test_relationship_guidance_convolves_the_attended_and_original_query():
    guidance = RelationshipGuidance(2).requires_grad_(False)
    convolution = guidance.channel_correlation
    convolution.weight[..., 0, 0] = torch.tensor([[1, 0, 0, 10], [0, -2, 3, 0]])
    convolution.bias[:] = torch.tensor([5, 0.5])
    query, prototypes = torch.rand(1, 2, 4, 5), torch.rand(1, 1, 2, 3, 3)

    output = guidance(query, prototypes)

    attended = compute_reference_correlation(query[0], prototypes[0, 0])
    pre_activation = torch.stack(
        [attended[0] + 10 * query[0, 1] + 5, -2 * attended[1] + 3 * query[0, 0] + 0.5]
    )
    assert (pre_activation < 0).any()
    assert_close(output[0], pre_activation.clamp_min(0))


@pytest.fixture
def aggregation():
    return DualScaleAggregation(channels=3, output_size=5, matched_channels=4).requires_grad_(False)


@pytest.fixture
def pairs():
    """Two supports, and the features of the two RoIs that they are paired with."""
    return torch.randn(2, 3, ROI_SIZE, ROI_SIZE), torch.randn(2, 3, ROI_SIZE, ROI_SIZE)


def compute_reference_matching(matching, supports, roi_features):
    """Compute Conv3(Cat(X, Y)) + Cat(Conv1(X), Conv2(Y)) bin by bin, from two (R, C, k, k)."""
    roi_count, _, size, _ = roi_features.shape
    matched = torch.zeros(roi_count, matching.joint_conv.out_channels, size, size)
    for index, row, column in product(range(roi_count), range(size), range(size)):
        x, y = (features[index, :, row, column].tolist() for features in (supports, roi_features))
        joint = apply_affine_layer(matching.joint_conv, [*x, *y])
        separate = [
            *apply_affine_layer(matching.support_conv, x),
            *apply_affine_layer(matching.query_conv, y),
        ]
        matched[index, :, row, column] = torch.tensor(joint) + torch.tensor(separate)
    return matched


def halve_resolution(features):
    return sum(features[..., row::2, column::2] for row, column in product((0, 1), (0, 1))) / 4


def project_without_bias(layer, matched):
    return matched.clamp_min(0).flatten(1) @ layer.weight.T


def test_matching_adds_the_joint_convolution_to_the_concatenated_separate_ones():
    matching = SupportQueryMatching(channels=1, matched_channels=2).requires_grad_(False)
    for parameter in matching.parameters():
        parameter.zero_()
    matching.support_conv.weight[:], matching.query_conv.weight[:] = 100, 1000
    matching.joint_conv.weight[..., 0, 0] = torch.tensor([[1, 10], [-1, 5]])

    output = matching(torch.full((1, 1, 1, 1), 2.0), torch.full((1, 1, 1, 1), 3.0))

    # X is 2 and Y is 3: (2 + 30, -2 + 15) + (200, 3000).
    assert output.flatten().tolist() == [232, 3013]


def test_matching_pairs_corresponding_bins_of_each_roi_and_support(aggregation, pairs):
    expected = compute_reference_matching(aggregation.matching, *pairs)

    assert_close(aggregation.matching(*pairs), expected)


def test_aggregation_coarse_branch_equals_matching_pooled_inputs(aggregation, pairs):
    for parameter in aggregation.fine_projection.parameters():
        parameter.zero_()

    coarse = compute_reference_matching(aggregation.matching, *map(halve_resolution, pairs))

    assert_close(aggregation(*pairs), project_without_bias(aggregation.coarse_projection, coarse))


def test_aggregation_sums_both_branches(aggregation, pairs):
    fine = project_without_bias(
        aggregation.fine_projection, compute_reference_matching(aggregation.matching, *pairs)
    )
    coarse = project_without_bias(
        aggregation.coarse_projection,
        compute_reference_matching(aggregation.matching, *map(halve_resolution, pairs)),
    )

    assert min(fine.norm(), coarse.norm()) > 0.01
    assert_close(aggregation(*pairs), fine + coarse + aggregation.fine_projection.bias)


def test_aggregation_accepts_zero_rois(aggregation, pairs):
    assert aggregation(*(features[:0] for features in pairs)).shape == (0, 5)
