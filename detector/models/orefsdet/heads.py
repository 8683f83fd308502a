"""Faster OreFSDet's support-conditioned blocks.

- Support mining (SM) takes a per-channel weighted mean of height-mixed and width-mixed features.
- Relationship guidance (RG) correlates the query depthwise with the class prototypes.
- Dual-scale aggregation (DSA) matches each RoI with its support at 8 x 8 and at 4 x 4.

Shapes: B images, N support boxes, S classes, and R RoIs, each paired with one support.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

REDUCTION_RATIO = 4
PROTOTYPE_KERNEL_SIZE = 3
ROI_SIZE = 8
# The paper keeps all 128 channels, which would make this block over a quarter of the model's size.
MATCHED_CHANNELS = 32


def mix_along_axis(supports: Tensor, axis: int, layer: nn.Linear) -> Tensor:
    """Mix features across the positions of one spatial axis.

    The channels are split into one segment per position, and the segment and position axes are
    swapped, so that `layer` receives the same segment of every position.

    Args:
        supports: (N, H, W, C), channels last.
        axis: 1 for the height or 2 for the width. Its length must divide C.
        layer: A linear map from C to C.

    Returns:
        (N, H, W, C).
    """
    segments = supports.unflatten(3, (supports.shape[axis], -1))
    mixed = layer(segments.transpose(axis, 3).flatten(3))
    return mixed.view(segments.shape).transpose(axis, 3).flatten(3)


class SupportMining(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.height_mixer = nn.Linear(channels, channels, bias=False)
        self.width_mixer = nn.Linear(channels, channels, bias=False)
        self.reweighting = nn.Sequential(
            nn.Linear(channels, channels // REDUCTION_RATIO),
            nn.GELU(),
            nn.Linear(channels // REDUCTION_RATIO, 2 * channels),
        )
        self.projection = nn.Linear(channels, channels)

    def forward(self, supports: Tensor) -> Tensor:
        """Map `supports` (N, H, W, C), channels last, to the same shape."""
        height_mixed = mix_along_axis(supports, 1, self.height_mixer)
        width_mixed = mix_along_axis(supports, 2, self.width_mixer)
        logits = self.reweighting((height_mixed + width_mixed).mean(dim=(1, 2)))
        height_weights = logits.unflatten(1, (2, 1, 1, -1)).softmax(dim=1)[:, 0].to(width_mixed)
        return self.projection(torch.lerp(width_mixed, height_mixed, height_weights))


def compute_spatial_correlation(query: Tensor, prototypes: Tensor) -> Tensor:
    """Add to `query` its response to the tap-wise maximum of all classes' kernels.

    Since the query is non-negative, that response is an upper bound of every class's response, and
    its cost does not grow with S.

    Args:
        query: (B, C, H, W), non-negative.
        prototypes: (B or 1, S, C, 3, 3).

    Returns:
        (B, C, H, W).
    """
    # Composing the paper's 1 x 3 and 3 x 1 strip kernels equals their outer product, so one kernel
    # gives both that response and the 1 x 1 kernel's.
    strips = prototypes.mean(dim=-1, keepdim=True) * prototypes.mean(dim=-2, keepdim=True)
    point = functional.pad(prototypes.mean(dim=(-2, -1), keepdim=True), (1, 1, 1, 1))
    # Without the division, the strips' nine taps would dominate the single one.
    kernels = (strips / PROTOTYPE_KERNEL_SIZE**2 + point).amax(dim=1)[:, :, None]
    responses = [
        functional.conv2d(features, kernel, padding=1, groups=query.shape[1])
        for features, kernel in zip(query.chunk(len(kernels)), kernels, strict=True)
    ]
    return query + (responses[0] if len(responses) == 1 else torch.cat(responses))


class RelationshipGuidance(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel_correlation = nn.Conv2d(2 * channels, channels, kernel_size=1)

    def forward(self, query: Tensor, prototypes: Tensor) -> Tensor:
        """Return `query` (B, C, H, W) conditioned on `prototypes` (B or 1, S, C, 3, 3)."""
        return self.channel_correlation(
            torch.cat([compute_spatial_correlation(query, prototypes), query], dim=1)
        ).relu_()


class SupportQueryMatching(nn.Module):
    """Conv3(Cat(X, Y)) + Cat(Conv1(X), Conv2(Y)), where X is the support and Y the query."""

    def __init__(self, channels: int, matched_channels: int) -> None:
        super().__init__()
        self.support_conv = nn.Conv2d(channels, matched_channels // 2, kernel_size=1)
        self.query_conv = nn.Conv2d(channels, matched_channels // 2, kernel_size=1)
        self.joint_conv = nn.Conv2d(2 * channels, matched_channels, kernel_size=1)

    def forward(self, supports: Tensor, roi_features: Tensor) -> Tensor:
        """Map `supports` and `roi_features`, both (R, C, k, k), to (R, matched_channels, k, k)."""
        separate = torch.cat([self.support_conv(supports), self.query_conv(roi_features)], dim=1)
        # Conv3 is applied in two halves, since Cat(X, Y) would be the largest tensor in inference.
        support_weight, query_weight = self.joint_conv.weight.chunk(2, dim=1)
        return (
            functional.conv2d(supports, support_weight, self.joint_conv.bias)
            + functional.conv2d(roi_features, query_weight)
            + separate
        )


class DualScaleAggregation(nn.Module):
    def __init__(
        self, channels: int, output_size: int, matched_channels: int = MATCHED_CHANNELS
    ) -> None:
        super().__init__()
        self.matching = SupportQueryMatching(channels, matched_channels)
        self.fine_projection = nn.Linear(matched_channels * ROI_SIZE**2, output_size)
        self.coarse_projection = nn.Linear(
            matched_channels * (ROI_SIZE // 2) ** 2, output_size, bias=False
        )

    def forward(self, supports: Tensor, roi_features: Tensor) -> Tensor:
        """Map `supports` and `roi_features`, both (R, C, 8, 8), to (R, output_size)."""
        fine = self.matching(supports, roi_features)
        # The matching is linear, so pooling its output equals matching pooled inputs.
        coarse = functional.avg_pool2d(fine, 2)
        fine_term = self.fine_projection(fine.relu().flatten(1))
        return fine_term + self.coarse_projection(coarse.relu().flatten(1))


def build_single_scale_head(channels: int, output_size: int) -> nn.Module:
    """Build the ablation of `DualScaleAggregation`, which reads 8 x 8 RoI features only."""
    return nn.Sequential(
        nn.Conv2d(channels, MATCHED_CHANNELS, kernel_size=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(MATCHED_CHANNELS * ROI_SIZE**2, output_size),
    )
