"""AR-FSOD's heads: support attention before the proposals, and the RoI head.

Equation numbers refer to the AR-FSOD paper.
Shapes: B images, S supports (one unit vector per class), and R RoIs of all images, in image order.
"""

import torch
from timm.layers.cbam import CbamModule
from torch import Tensor, nn
from torch.nn import functional

from detector.config.model import BACKGROUND
from detector.layers.similarity import COSINE_LOGIT_SCALE, CosineClassifier

ROI_SIZE = 7
HIDDEN_SIZE = 256


def correlate_supports(query: Tensor, supports: Tensor) -> Tensor:
    """Scale the query's channels by each support and take the maximum over supports (equation 1).

    The maximum comes from the highest support value where the query is positive and the lowest
    where it is negative, so the cost does not grow with S.

    Args:
        query: (B, C, H, W).
        supports: (B or 1, S, C).

    Returns:
        The correlation (B, C, H, W).
    """
    highest, lowest = supports.amax(1)[..., None, None], supports.amin(1)[..., None, None]
    return torch.addcmul(query * lowest, query.relu(), highest - lowest)


def compute_spatial_gate(correlation: Tensor) -> Tensor:
    """Return each channel's spatial softmax, rescaled to a mean of 1 (equation 2).

    Both `correlation` and the result are (B, C, H, W).
    """
    # This axis order preserves the channels-last memory format.
    locations = correlation.flatten(2).transpose(1, 2)
    gate = locations.softmax(dim=1) * locations.shape[1]
    return gate.transpose(1, 2).unflatten(2, correlation.shape[2:])


class SupportAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cbam = CbamModule(channels)
        # A plain convolution, as in the paper. timm adds a batch norm, whose statistics cannot fit
        # both whole images and support crops.
        self.cbam.spatial.conv = nn.Conv2d(2, 1, kernel_size=7, padding=3)  # type: ignore[assignment]

    def compute_support_vectors(self, support_features: Tensor) -> Tensor:
        """Reduce `support_features` (N, C, k, k) to unit vectors (N, C)."""
        return functional.normalize(self.cbam(support_features).mean(dim=(2, 3)))

    def forward(self, query: Tensor, supports: Tensor) -> Tensor:
        """Return `query` (B, C, H, W) plus its attention to `supports` (B or 1, S, C)."""
        attended = self.cbam(query)
        return query + attended * compute_spatial_gate(correlate_supports(attended, supports))


class RoiHead(nn.Module):
    def __init__(self, channels: int, backbone_channels: int) -> None:
        super().__init__()
        self.region_projection = nn.Linear(channels * ROI_SIZE * ROI_SIZE, HIDDEN_SIZE)
        self.backbone_projection = nn.Linear(backbone_channels, HIDDEN_SIZE)
        self.hidden = nn.Sequential(
            nn.LayerNorm(HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        )
        self.classifier = CosineClassifier(HIDDEN_SIZE, BACKGROUND + 1)
        self.regressor = nn.Linear(HIDDEN_SIZE, 4)
        nn.init.zeros_(self.regressor.weight)
        nn.init.zeros_(self.regressor.bias)

    def forward(self, roi_features: Tensor, backbone_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Classify each RoI and regress its box.

        Args:
            roi_features: (R, channels, ROI_SIZE, ROI_SIZE), aligned from the neck's levels.
            backbone_vectors: (R, backbone_channels), pooled from the backbone's last feature map.

        Returns:
            Logits (R, 4) over the categories and background, and box deltas (R, 4).
        """
        hidden = self.hidden(
            self.region_projection(roi_features.flatten(1))
            + self.backbone_projection(backbone_vectors)
        )
        return COSINE_LOGIT_SCALE * self.classifier(hidden).float(), self.regressor(
            hidden.relu()
        ).float()
