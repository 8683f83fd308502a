from dataclasses import replace

import pytest
import torch
from torchvision.ops import box_iou
from torchvision.transforms.v2.functional import resize

from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import AR_FSOD
from detector.inference.grad_cam import compute_grad_cam
from detector.inference.multiscale import fuse_zoom_detections, select_zoom_windows
from detector.inference.predictor import Predictor
from detector.layers.boxes import compute_ioa, rescale_boxes
from tests.support.factories.detections import build_detections
from tests.support.factories.detector_inputs import (
    load_animal_image,
    load_shipped_model,
    read_image_tensor,
)
from tests.support.helpers import require_dataset

CONFIG = INFERENCE_CONFIGS[AR_FSOD]
IMAGE_SIZE = (960, 1280)
STRIDE = 40


def test_select_zoom_windows_returns_no_window_for_blank_image_or_large_box():
    for detections in (build_detections(), build_detections(([100, 100, 700, 500], 0.3))):
        assert select_zoom_windows(detections, IMAGE_SIZE, STRIDE, CONFIG).shape == (0, 4)


def test_select_zoom_windows_groups_nearby_boxes_and_stays_inside_image():
    detections = build_detections(
        ([600, 400, 640, 430], 0.5), ([1260, 0, 1280, 30], 0.4), ([700, 420, 730, 450], 0.1)
    )

    windows = select_zoom_windows(detections, IMAGE_SIZE, STRIDE, CONFIG)

    assert compute_ioa(detections.boxes, windows).tolist() == [[1, 0], [0, 1], [1, 0]]
    assert (compute_ioa(windows, torch.tensor([[0, 0, 1280, 960]])) == 1).all()


def test_select_zoom_windows_covers_top_boxes_up_to_max_windows():
    boxes = [[x, y, x + 30, y + 30] for y in (50, 450, 850) for x in (50, 450, 850, 1200)]
    detections = build_detections(*((box, 0.9 - rank / 20) for rank, box in enumerate(boxes)))

    windows = select_zoom_windows(detections, IMAGE_SIZE, STRIDE, CONFIG)

    covered_mask = compute_ioa(detections.boxes, windows).amax(dim=1) == 1
    assert covered_mask.tolist() == [rank < CONFIG.max_zoom_windows for rank in range(len(boxes))]


def test_fuse_zoom_detections_ignores_boxes_truncated_by_window():
    full_detections = build_detections(([250, 100, 600, 300], 0.9), ([100, 100, 130, 130], 0.2))
    truncated_row, image_edge_row = ([250, 100, 300, 280], 0.9), ([0, 200, 20, 230], 0.6)
    zoom_detections = [build_detections(truncated_row, image_edge_row)]
    windows = torch.tensor([[0, 0, 300, 300]])

    fused = fuse_zoom_detections(full_detections, zoom_detections, windows, IMAGE_SIZE, CONFIG)

    assert fused.boxes[:, 0].tolist() == [250, 0, 100]
    weight = CONFIG.zoom_weight
    assert fused.scores.tolist() == pytest.approx([0.9, 0.6 * weight, 0.2 * (1 - weight)])


def make_small_animal_image():
    """Return an empty part of a camera-trap image with a small zebra pasted in, and its box."""
    background = read_image_tensor(require_dataset("serengeti") / "pool" / "0021.jpg")[:, :500]
    image = resize(background.clone(), [*IMAGE_SIZE])
    zebra_image, box = load_animal_image("zebra")
    image[:, 700:760, 800:880] = resize(zebra_image, [60, 80])
    return image, rescale_boxes(box, zebra_image.shape, (60, 80)) + torch.tensor([800, 700] * 2)


def test_zoom_pass_improves_small_animal_detection_and_heatmap_peaks_on_it(cpu_runtime):
    image, gt_box = make_small_animal_image()
    model = load_shipped_model()
    predictor = Predictor(model, cpu_runtime.to_fp32())

    (zoomed,) = predictor.detect_objects([image])
    heatmap = compute_grad_cam(predictor, image, zoomed.boxes[0], None)
    model.config = replace(model.config, second_look=False)
    (unzoomed,) = predictor.detect_objects([image])

    assert box_iou(zoomed.boxes[:1], gt_box) > max(0.6, box_iou(unzoomed.boxes[:1], gt_box))
    assert zoomed.scores[0] > unzoomed.scores[0]
    y, x = divmod(int(heatmap.argmax()), IMAGE_SIZE[1])
    assert 800 <= x <= 880
    assert 700 <= y <= 760
