import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import roi_align

from detector.layers.roi_align import ROI_MARGIN, align_regions

ROI_SIZE = 7
STRIDES = [4, 8, 16]
IMAGE_SIDE = 256
NO_BOXES = torch.zeros(0, 4)


def make_coordinate_levels(image_count):
    """Return levels whose four channels hold each location's x, y, stride and image index."""
    levels = []
    for stride in STRIDES:
        centers = torch.arange(stride / 2, IMAGE_SIDE, stride)
        level = torch.empty(image_count, 4, len(centers), len(centers))
        level[:, 0], level[:, 1], level[:, 2] = centers, centers[:, None], stride
        level[:, 3] = torch.arange(image_count)[:, None, None]
        levels.append(level)
    return levels


def add_margin(left, top, right, bottom):
    x_margin, y_margin = ROI_MARGIN * (right - left), ROI_MARGIN * (bottom - top)
    return [left - x_margin, top - y_margin, right + x_margin, bottom + y_margin]


def make_centered_square(side):
    return [128 - side / 2] * 2 + [128 + side / 2] * 2


@pytest.mark.parametrize(
    "box",
    [[21, 50, 51, 70], [40, 90, 90, 160], [50, 50, 210, 200]],
    ids=["fine", "middle", "coarse"],
)
def test_align_regions_bins_tile_box_and_margin(box):
    boxes = [torch.tensor([box]).float()]

    (region,) = align_regions(make_coordinate_levels(1), STRIDES, boxes, ROI_SIZE)

    left, top, right, bottom = add_margin(*box)
    x = [left + (right - left) * (index + 0.5) / ROI_SIZE for index in range(ROI_SIZE)]
    y = [top + (bottom - top) * (index + 0.5) / ROI_SIZE for index in range(ROI_SIZE)]
    assert_close(region[0], torch.tensor([x] * ROI_SIZE))
    assert_close(region[1], torch.tensor([y] * ROI_SIZE).T)


@pytest.mark.parametrize("output_size", [4, 7, 8])
def test_align_regions_selects_level_whose_stride_matches_bin_size(output_size):
    sides = [16 * output_size, 2, 8 * output_size, 200, 4 * output_size]
    boxes = torch.tensor([*map(make_centered_square, sides)])

    regions = align_regions(make_coordinate_levels(1), STRIDES, [boxes], output_size)

    assert regions[:, 2].mean(dim=(1, 2)).tolist() == pytest.approx([16, 4, 8, 16, 4])


def test_align_regions_keeps_image_index_after_image_without_boxes():
    large_box, small_box = make_centered_square(200), make_centered_square(20)
    boxes = [torch.tensor([large_box, small_box]), NO_BOXES, torch.tensor([small_box])]

    regions = align_regions(make_coordinate_levels(3), STRIDES, boxes, ROI_SIZE)

    assert regions[:, 3].mean(dim=(1, 2)).tolist() == pytest.approx([0, 0, 2])


def test_align_regions_returns_empty_tensor_without_boxes():
    regions = align_regions(make_coordinate_levels(1), STRIDES, [NO_BOXES], ROI_SIZE)

    assert regions.shape == (0, 4, ROI_SIZE, ROI_SIZE)


@pytest.mark.parametrize("output_size", [4, 7, 8])
def test_align_regions_matches_torchvision_values_and_gradients(output_size):
    torch.manual_seed(0)
    height, width = 80, 112
    levels = [
        torch.randn(2, 3, height // stride, width // stride, requires_grad=True)
        for stride in STRIDES
    ]
    # Inside the image, across its top-left and bottom-right corners, and outside it.
    centers = [(53.3, 41.7), (2.1, 3.4), (width - 3.2, height - 1.3), (400, 40)]
    boxes = [[], []]
    expected_regions = []
    for image_index in range(2):
        for level, stride in zip(levels, STRIDES, strict=True):
            # About one location per bin, which selects this level.
            half_width, half_height = 0.57 * output_size * stride, 0.44 * output_size * stride
            for x, y in centers[image_index:]:
                box = [x - half_width, y - half_height, x + half_width, y + half_height]
                boxes[image_index].append(box)
                roi = torch.tensor([[image_index, *add_margin(*box)]])
                expected_regions.append(
                    roi_align(level, roi, output_size, 1 / stride, sampling_ratio=1, aligned=True)
                )
    expected = torch.cat(expected_regions)

    regions = align_regions(levels, STRIDES, [*map(torch.tensor, boxes)], output_size)

    output_gradients = torch.randn_like(expected)
    gradients, expected_gradients = (
        torch.autograd.grad(output, levels, output_gradients) for output in (regions, expected)
    )
    assert_close(regions, expected, atol=1e-4, rtol=0)
    assert_close(gradients, expected_gradients, atol=1e-4, rtol=0)
