import math
from itertools import product

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from detector.layers.boxes import (
    apply_box_deltas,
    compute_grid_centers,
    compute_ioa,
    compute_side_lengths,
    contains_points,
    encode_box_deltas,
    flip_boxes,
    jitter_boxes,
    pool_box_features,
    rescale_boxes,
)

property_settings = settings(
    max_examples=15, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
# Integer coordinates on a small grid make overlaps frequent and areas countable.
origins, lengths = st.integers(0, 6), st.integers(1, 6)
box_strategy = st.builds(
    lambda x, y, w, h: [x, y, x + w, y + h], origins, origins, lengths, lengths
)
boxes_strategy = st.lists(box_strategy, min_size=1, max_size=3)

BOX = torch.tensor([[10.0, 20, 40, 80]])


def to_tensor(boxes):
    return torch.tensor(boxes, dtype=torch.float)


def get_pixel_set(box):
    left, top, right, bottom = box
    return set(product(range(left, right), range(top, bottom)))


def test_side_lengths_give_width_or_height_per_coordinate():
    assert compute_side_lengths(BOX).tolist() == [[30, 60, 30, 60]]


def test_box_deltas_are_tenths_of_side_and_round_trip():
    target_box = torch.tensor([[13.0, 8, 40, 83]])

    box_deltas = encode_box_deltas(BOX, target_box)

    assert_close(box_deltas, torch.tensor([[1, -2, 0, 0.5]]))
    assert_close(apply_box_deltas(BOX, box_deltas), target_box)


def test_rescale_boxes_reads_height_and_width_from_last_dimensions():
    assert rescale_boxes(BOX, (3, 100, 50), (25, 100)).tolist() == [[20, 5, 80, 20]]


@property_settings
@given(box_strategy)
def test_flip_boxes_covers_flipped_pixels(box):
    flipped_box = flip_boxes(to_tensor([box]), width=12)[0].int().tolist()

    assert get_pixel_set(flipped_box) == {(11 - x, y) for x, y in get_pixel_set(box)}


@property_settings
@given(boxes_strategy, boxes_strategy)
def test_ioa_matches_pixel_count(boxes, other_boxes):
    expected = [
        [len(pixels & get_pixel_set(other_box)) / len(pixels) for other_box in other_boxes]
        for pixels in map(get_pixel_set, boxes)
    ]

    assert_close(compute_ioa(to_tensor(boxes), to_tensor(other_boxes)), torch.tensor(expected))


def test_ioa_is_zero_for_zero_area_box():
    assert compute_ioa(to_tensor([[20, 30, 20, 30]]), BOX).item() == 0


@property_settings
@given(boxes_strategy)
def test_contains_points_selects_exactly_the_pixel_centers_inside_box(boxes):
    grid = list(product(range(12), repeat=2))

    mask = contains_points(to_tensor(boxes), torch.tensor(grid) + 0.5)

    expected = [[point in pixels for point in grid] for pixels in map(get_pixel_set, boxes)]
    assert mask.tolist() == expected


def test_contains_points_includes_corners():
    assert contains_points(BOX, BOX.view(2, 2)).tolist() == [[True, True]]


def test_jitter_boxes_moves_edges_both_ways_up_to_max_fraction():
    torch.manual_seed(0)

    offsets = jitter_boxes(BOX.repeat(1000, 1), max_fraction=0.1) - BOX

    assert offsets.amax(dim=0).tolist() == pytest.approx([3, 6, 3, 6], rel=0.03)
    assert offsets.amin(dim=0).tolist() == pytest.approx([-3, -6, -3, -6], rel=0.03)


def test_grid_centers_are_xy_in_row_major_order():
    centers = compute_grid_centers(rows=2, columns=3, stride=10, device=torch.device("cpu"))

    assert centers.tolist() == [[5, 5], [15, 5], [25, 5], [5, 15], [15, 15], [25, 15]]


def test_pool_box_features_uses_gaussian_with_sigma_of_quarter_side():
    # The features are one-hot per location, so the result equals the weights.
    features = torch.eye(6).view(6, 2, 3)

    pooled = pool_box_features(features, to_tensor([[-5, -5, 35, 15]]), stride=10)

    # From the center (15, 5), the columns are (1, 0, 1) sigmas of 10 away, and rows (0, 2) of 5.
    weights = [math.exp(-(x**2 + y**2) / 2) for y in (0, 2) for x in (1, 0, 1)]
    assert_close(pooled, torch.tensor([weights]) / sum(weights))


def test_pool_box_features_uses_containing_location_for_zero_area_box():
    pooled = pool_box_features(torch.eye(6).view(6, 2, 3), to_tensor([[25, 5, 25, 5]]), stride=10)

    assert pooled[0, 2] > 0.9


@property_settings
@given(boxes_strategy)
def test_pool_box_features_preserves_constant_map_for_out_of_bounds_boxes(boxes):
    features = torch.tensor([3.0, -2.0]).view(2, 1, 1).expand(2, 4, 5)

    pooled = pool_box_features(features, to_tensor(boxes), stride=1)

    assert_close(pooled, torch.tensor([[3.0, -2.0]] * len(boxes)))
