import torch
from torch.testing import assert_close

from detector.models.box_refiner import CROP_GRID_SIZE, BoxRefiner


def test_box_refiner_puts_each_edge_at_the_outermost_location_with_a_high_logit():
    refiner = BoxRefiner(channels=1).eval().requires_grad_(False)
    # The input becomes the logit of all four edges, and every offset is 0.
    for layer in (refiner.squeeze[1], *refiner.layers[::2]):
        layer.weight.zero_()
        layer.bias.zero_()
        center = layer.kernel_size[0] // 2
        layer.weight[:4, 0, center, center] = 1
    features = torch.zeros(2, 1, CROP_GRID_SIZE, CROP_GRID_SIZE)
    features[0, 0, 2, 9] = features[1, 0, 1, 1] = features[1, 0, 10, 10] = 10

    boxes = refiner(features)

    expected = torch.tensor([[9.5, 2.5, 9.5, 2.5], [1.5, 1.5, 10.5, 10.5]]) / CROP_GRID_SIZE
    assert_close(boxes, expected, atol=0.005, rtol=0)
