"""Grad-CAM heatmaps of the regions that raise a detection's score or a species' probability.

Shapes: `image` is (3, H, W), and `box` is (4,) in its pixels. The detection score is explained for
any backbone. The crop pass is specific to DINOv2, and is explained at its last attention layer.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from detector.backbones.dinov2 import Dinov2Backbone, Dinov2Encoder, to_feature_map
from detector.errors import DetectorError
from detector.inference.embedding import (
    EmbeddingRequest,
    compute_crop_windows,
    extract_crops,
    pool_crop_tokens,
)
from detector.inference.multiscale import ViewFeatures
from detector.inference.predictor import Predictor
from detector.layers.boxes import crop_to_window
from detector.models.species_classifier import SpeciesClassifier

SAME_DETECTION_IOU = 0.3
_SMOOTHING_WEIGHTS = torch.tensor([0.25, 0.5, 0.25])
_DETAILED_MASK = torch.tensor([True])


class SpeciesTarget(NamedTuple):
    classifier: SpeciesClassifier
    species_index: int


def compute_activation_map(activations: Tensor, gradients: Tensor) -> Tensor:
    """Sum the channels of the centered `activations`, weighted by `gradients`; smooth; apply ReLU.

    Each location keeps its own gradients. Averaging them, as standard Grad-CAM does, highlights
    every animal in the image. Before smoothing, a value is the first-order loss of score from
    replacing that location's features by the mean features.

    Args:
        activations: (C, h, w).
        gradients: (C, h, w) of the score with respect to `activations`.

    Returns:
        (h, w) non-negative values, on the CPU.
    """
    deviations = activations - activations.mean(dim=(1, 2), keepdim=True)
    contributions = (gradients * deviations).sum(dim=0).cpu()
    kernel = _SMOOTHING_WEIGHTS.outer(_SMOOTHING_WEIGHTS)
    return functional.conv2d(contributions[None], kernel[None, None], padding=1)[0].relu()


def compute_grad_cam(
    predictor: Predictor, image: Tensor, box: Tensor, species: SpeciesTarget | None
) -> Tensor:
    """Return a heatmap (H, W) in [0, 1] over `image` (3, H, W) for the detection at `box` (4,).

    It explains the probability of `species`, or the detection score if `species` is None.
    `predictor` needs an fp32 runtime, because compiled networks have no gradients.
    """
    # Submitted as one task, since each step would otherwise queue behind a running scan.
    return predictor.runtime.run_on_device_thread(
        lambda: _compute_heatmap(predictor, image, box, species)
    )


def _compute_heatmap(
    predictor: Predictor, image: Tensor, box: Tensor, species: SpeciesTarget | None
) -> Tensor:
    """Return the heatmap (H, W) of `box` (4,) in `image` (3, H, W)."""
    score, views = (
        compute_detection_score(predictor, image, box)
        if species is None
        else _compute_species_probability(predictor, image, box, species)
    )
    return render_heatmap(score, views, image, compute_activation_map)


def render_heatmap(
    score: Tensor,
    views: list[ViewFeatures],
    image: Tensor,
    compute_map: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Add up `compute_map(activations, gradients)` of the scalar `score` over `views` of `image`.

    Returns:
        (H, W) in [0, 1].
    """
    windows = [view.window for view in views for _ in view.features]
    features = [feature_map for view in views for feature_map in view.features]
    gradients = torch.autograd.grad(score, features, materialize_grads=True)
    heatmap = torch.zeros(1, *image.shape[1:])
    for window, activations, gradient in zip(windows, features, gradients, strict=True):
        cam = compute_map(activations[0].detach(), gradient[0])
        region = crop_to_window(heatmap, window)
        # Normalized per pixel, so that a view with a finer grid does not contribute less.
        density = cam[None, None] * cam.numel() / region.numel()
        region += functional.interpolate(density, region.shape[1:], mode="bilinear")[0]
    return heatmap[0] / heatmap.max().clamp_min(torch.finfo(heatmap.dtype).tiny)


def compute_detection_score(
    predictor: Predictor, image: Tensor, box: Tensor
) -> tuple[Tensor, list[ViewFeatures]]:
    """Return the score of the detection at `box` (4,) in `image` (3, H, W), and its views."""
    (result,) = predictor.multiscale([image])
    iou = box_iou(box[None], result.detections.boxes.detach())[0]
    if not (iou >= SAME_DETECTION_IOU).any():
        raise DetectorError(
            f"There is no heatmap, because the model finds nothing in the box "
            f"{box.round().int().tolist()}. Choose a box that the model detected."
        )
    return result.detections.scores[iou.argmax()], result.views


def _compute_species_probability(
    predictor: Predictor, image: Tensor, box: Tensor, species: SpeciesTarget
) -> tuple[Tensor, list[ViewFeatures]]:
    """Return the probability of `species` in `box` (4,) of `image` (3, H, W), and its views."""
    features = predictor.multiscale.extract_full_view_features(
        predictor.engine.backbone, predictor.feature_spec.grid_stride, image
    )
    window = torch.tensor([0, 0, image.shape[2], image.shape[1]])
    views = [ViewFeatures(window, [feature_map.requires_grad_() for feature_map in features])]
    crop_vectors = None
    if backbone := predictor.embedder.crop_backbone:
        crop_view, crop_vectors = _encode_crop_view(predictor, backbone, image, box)
        views.append(crop_view)
    request = EmbeddingRequest(
        image, predictor.feature_spec.get_embedding_features(features), box[None], _DETAILED_MASK
    )
    embedding = predictor.embedder.combine_vectors([request], crop_vectors)
    return species.classifier.predict_probabilities(embedding)[0, species.species_index], views


def _encode_crop_view(
    predictor: Predictor, backbone: Dinov2Backbone, image: Tensor, box: Tensor
) -> tuple[ViewFeatures, Tensor]:
    """Encode the crop of `box` (4,) in `image` (3, H, W), with gradients from the last attention.

    The view is taken after that block's layer norm. The norm ignores a token's scale, so before it
    the product of a token and its gradient is always 0.

    Returns:
        The normalized patch tokens (1, D, h, w), and the crop's vectors (1, 1 or 2, D).
    """
    crops = predictor.runtime.stack_images(extract_crops(image, box[None], _DETAILED_MASK))
    encoder = backbone.encoder
    assert isinstance(encoder, Dinov2Encoder)
    tokens, normalized = encoder.run_until_last_attention(
        crops, backbone.get_position_embeddings(crops)
    )
    features = to_feature_map(normalized[:, 1:], crops).requires_grad_()
    tokens = encoder.run_from_last_attention(
        tokens, torch.cat([normalized[:, :1], features.flatten(2).mT], dim=1)
    )
    return (
        ViewFeatures(compute_crop_windows(image, box[None])[0], [features]),
        pool_crop_tokens(tokens if predictor.embedder.pools_crops else tokens[:, :1], crops),
    )
