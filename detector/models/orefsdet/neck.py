"""Faster OreFSDet's feature pyramid, P3 to P5, built from depthwise-separable convolutions.

Shapes: each feature map (B, C, h, w) gives a level (B, NECK_CHANNELS, h, w). Levels are
non-negative, as `RelationshipGuidance` requires.
"""

from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from detector.backbones.base import FeatureMaps

NECK_CHANNELS = 128
# Residual blocks per level, finest first. Any on the finest level would be too slow.
DEPTHS = (0, 2, 2)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Conv2dNormActivation(
                channels, channels, kernel_size=5, groups=channels, activation_layer=None
            ),
            nn.Conv2d(channels, 2 * channels, kernel_size=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(2 * channels, channels, kernel_size=1),
        )

    def forward(self, level: Tensor) -> Tensor:
        """Refine `level` (B, C, h, w), keeping its shape."""
        return level + self.layers(level)


class SeparableNeck(nn.Module):
    def __init__(self, backbone_channels: tuple[int, ...]) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            Conv2dNormActivation(channels, NECK_CHANNELS, kernel_size=1, activation_layer=None)
            for channels in backbone_channels
        )
        self.stages = nn.ModuleList(
            nn.Sequential(*(_ResidualBlock(NECK_CHANNELS) for _ in range(depth)))
            for depth in DEPTHS
        )
        self.outputs = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(
                    NECK_CHANNELS, NECK_CHANNELS, 3, padding=1, groups=NECK_CHANNELS, bias=False
                ),
                Conv2dNormActivation(NECK_CHANNELS, NECK_CHANNELS, kernel_size=1),
            )
            for _ in DEPTHS
        )

    def forward(self, features: FeatureMaps) -> list[Tensor]:
        """Map three `features` (B, C_i, h, w) to levels (B, `NECK_CHANNELS`, h, w)."""
        levels: list[Tensor] = []
        top_down = None
        for index in reversed(range(len(features))):
            level = self.laterals[index](features[index])
            if top_down is not None:
                level = level + functional.interpolate(top_down, level.shape[2:])
            top_down = self.stages[index](level)
            levels.insert(0, self.outputs[index](top_down))
        return levels
