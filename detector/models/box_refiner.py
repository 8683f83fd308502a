"""Box regression from the patch features that the crop pass has already computed."""

import torch
from torch import Tensor, nn

from detector.layers.boxes import compute_grid_centers

# The height and width to which a crop's patch features are resized.
CROP_GRID_SIZE = 12
HIDDEN_CHANNELS = 24
# Biases each edge's attention towards the locations on that side of the crop.
EDGE_PRIOR_WEIGHT = 8.0
SIMILARITY_GAIN = 4
EDGE_LOGIT_GAIN = 4


class BoxRefiner(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Sequential(
            nn.Dropout2d(0.1), nn.Conv2d(channels, HIDDEN_CHANNELS, kernel_size=1)
        )
        self.layers = nn.Sequential(
            nn.Conv2d(HIDDEN_CHANNELS + 3, HIDDEN_CHANNELS, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(HIDDEN_CHANNELS, HIDDEN_CHANNELS, kernel_size=3, padding=2, dilation=2),
            nn.ReLU(),
            nn.Conv2d(HIDDEN_CHANNELS, 8, kernel_size=3, padding=1),
        )

    def forward(self, patch_features: Tensor) -> Tensor:
        """Return boxes (N, 4), as fractions of each crop, from `patch_features` (N, C, 12, 12).

        Each edge is a soft argmax: every location predicts a logit for being the outermost, and
        the edge's offset from the location's center.
        """
        size = CROP_GRID_SIZE
        centers = compute_grid_centers(size, size, 1 / size, patch_features.device).T
        central = slice(size // 3, -size // 3)
        central_mean = patch_features[..., central, central].mean((2, 3), keepdim=True)
        similarity = torch.cosine_similarity(patch_features, central_mean)[:, None]
        inputs = torch.cat(
            [
                self.squeeze(patch_features).relu(),
                SIMILARITY_GAIN * similarity,
                2 * centers.view(2, size, size).expand(len(patch_features), -1, -1, -1) - 1,
            ],
            dim=1,
        )
        logits, offsets = self.layers(inputs).float().flatten(2).chunk(2, dim=1)
        weights = torch.softmax(
            EDGE_LOGIT_GAIN * logits + EDGE_PRIOR_WEIGHT * torch.cat([-centers, centers]), dim=2
        )
        return (weights * (centers.repeat(2, 1) + offsets / size)).sum(dim=2)
