import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.domain.records import Box
from tests.support.helpers import create_property_settings

COORDINATES = st.floats(-500, 5000)
LENGTHS = st.floats(0.5, 5000)
BOXES = st.builds(Box, COORDINATES, COORDINATES, LENGTHS, LENGTHS)
INTEGER_BOXES = st.builds(Box, *2 * [st.integers(0, 12)], *2 * [st.integers(1, 12)])
SCALE_FACTORS = st.floats(0.01, 100)
BOX = Box(0, 0, 100, 100)
AT_THRESHOLD = Box(0, 0, 100, 50)
BELOW_THRESHOLD = Box(0, 0, 100, 49)


@create_property_settings()
@given(BOXES)
def test_box_from_corners_accepts_any_opposite_corners(box):
    left, top, right, bottom = box.corners
    expected = pytest.approx(box.xywh, abs=1e-6)
    assert Box.from_corners(right, top, left, bottom).xywh == expected
    assert Box.from_corners(right, bottom, left, top).xywh == expected


@create_property_settings()
@given(BOXES, LENGTHS, LENGTHS)
def test_box_clip_to_size_stays_in_bounds_and_is_idempotent(box, width, height):
    clipped_box = box.clip_to_size(width, height)
    left, top, right, bottom = clipped_box.corners
    assert 0 <= left <= right <= width + 1e-6
    assert 0 <= top <= bottom <= height + 1e-6
    assert clipped_box.clip_to_size(width, height).xywh == pytest.approx(clipped_box.xywh, abs=1e-6)


@create_property_settings()
@given(INTEGER_BOXES, INTEGER_BOXES)
def test_box_compute_iou_matches_pixel_count(first_box, second_box):
    first_pixels, second_pixels = (
        {(box.x + x, box.y + y) for x in range(box.width) for y in range(box.height)}
        for box in (first_box, second_box)
    )
    expected = len(first_pixels & second_pixels) / len(first_pixels | second_pixels)
    assert first_box.compute_iou(second_box) == second_box.compute_iou(first_box) == expected


@create_property_settings()
@given(BOXES, BOXES, SCALE_FACTORS, SCALE_FACTORS)
def test_box_scaling_preserves_iou_and_is_invertible(box, other_box, scale_x, scale_y):
    scaled_box = box.scale_coordinates(scale_x, scale_y)
    iou = scaled_box.compute_iou(other_box.scale_coordinates(scale_x, scale_y))
    assert iou == pytest.approx(box.compute_iou(other_box), abs=1e-6)
    restored_box = scaled_box.scale_coordinates(1 / scale_x, 1 / scale_y)
    assert restored_box.xywh == pytest.approx(box.xywh, abs=1e-6)


@create_property_settings()
@given(BOXES, st.floats(0, 2))
def test_box_add_margin_preserves_center(box, fraction):
    padded_box = box.add_margin(fraction)
    assert padded_box.x + padded_box.width / 2 == pytest.approx(box.x + box.width / 2, abs=1e-6)
    assert padded_box.compute_iou(box) == pytest.approx(1 / (1 + 2 * fraction) ** 2, abs=1e-6)


def test_is_same_object_includes_iou_threshold():
    assert BOX.is_same_object(AT_THRESHOLD)
    assert not BOX.is_same_object(BELOW_THRESHOLD)


def test_find_same_object_returns_first_best_match_or_none():
    assert BOX.find_same_object([BELOW_THRESHOLD, AT_THRESHOLD, BOX, BOX]) == 2
    assert BOX.find_same_object([BELOW_THRESHOLD]) is None
    assert BOX.find_same_object([]) is None
