"""Inference with the models of a trained project, whose AR-FSOD model is fine-tuned."""

from functools import cache

import pytest
import torch
from torchvision.ops import box_iou
from torchvision.transforms.v2.functional import rgb_to_grayscale

from app.workflows.models.loading import load_current_model
from app.workflows.project.lifecycle import open_project
from detector import Predictor, Runtime, SpeciesTarget, compute_grad_cam
from detector.config.model import MODEL_CONFIG_TYPES
from tests.support.factories.detector_inputs import (
    load_animal_image,
    load_animal_pair,
    read_image_tensor,
)
from tests.support.helpers import require_dataset, requires_cuda

pytestmark = pytest.mark.usefixtures("unmodified_networks")


@pytest.fixture(scope="module")
def images():
    """Images of several shapes, none of which is the shape that networks are traced with."""
    directory = require_dataset("serengeti") / "pool"
    return [
        read_image_tensor(directory / "0001.jpg"),
        read_image_tensor(directory / "0002.jpg"),
        rgb_to_grayscale(load_animal_image("buffalo")[0], 3) // 3,  # simulates a night image
        load_animal_image("rhino")[0],
        load_animal_image("zebra")[0][:, ::3, ::3].repeat(1, 3, 1),
    ]


@pytest.fixture(scope="module")
def get_fp32_reference(trained_project_directory, images, cpu_runtime):
    """A function that returns an architecture's model and its fp32 detections in `images`."""

    @cache
    def run_fp32_model(architecture):
        model = load_current_model(open_project(trained_project_directory), architecture).model
        return model, Predictor(model, cpu_runtime.to_fp32()).detect_objects(images)

    return run_fp32_model


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "auto"), ("cpu", "no-bf16"), pytest.param("cuda", "auto", marks=requires_cuda)],
)
def test_reduced_precision_matches_fp32(
    get_fp32_reference, images, architecture, device, precision
):
    model, expected_results = get_fp32_reference(architecture)

    results = Predictor(model, Runtime.select_device(device, precision)).detect_objects(images)

    ious, score_errors, cosines = [], [], []
    for actual, expected in zip(results, expected_results, strict=True):
        confident_mask = expected.scores >= 0.4
        best_ious, match_indices = box_iou(expected.boxes[confident_mask], actual.boxes).max(dim=1)
        ious += best_ious.tolist()
        score_errors += (expected.scores[confident_mask] - actual.scores[match_indices]).tolist()
        embeddings = actual.embeddings[torch.searchsorted(actual.embedded_indices, match_indices)]
        expected_embeddings = expected.embeddings[confident_mask[expected.embedded_indices]]
        cosines += (expected_embeddings.float() * embeddings.float()).sum(dim=1).tolist()
    ious, score_errors, cosines = map(torch.tensor, (ious, score_errors, cosines))
    assert len(ious) >= len(images)
    assert ious.min() > 0.8
    assert ious.median() > 0.97
    assert score_errors.abs().mean() < 0.025
    assert cosines.median() > 0.98


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_grad_cam_peaks_inside_requested_box(trained_project, cpu_runtime, architecture):
    predictor = Predictor(
        load_current_model(trained_project, architecture).model, cpu_runtime.to_fp32()
    )
    classifier = load_current_model(trained_project).get_classifier(predictor)
    image, boxes = load_animal_pair(("zebra", -1), ("elephant", -1))
    for species_index, box in enumerate(boxes):
        heatmap = compute_grad_cam(predictor, image, box, SpeciesTarget(classifier, species_index))
        assert heatmap.shape == image.shape[1:]
        y, x = divmod(int(heatmap.argmax()), heatmap.shape[1])
        assert box[0] <= x <= box[2]
        assert box[1] <= y <= box[3]
