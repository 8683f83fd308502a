"""AR-FSOD's three-level feature pyramid.

`MultiScaleNeck` is the paper's top-down FPN over three backbone stages. `SingleScaleNeck` first
builds those stages from a backbone's only feature map.
"""

from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork

from detector.backbones.base import FeatureMaps
from detector.layers.se_res2net import create_residual_block

NECK_CHANNELS = 64
STAGE_CHANNELS = 192
FINE_CHANNELS = 48
# The levels' strides, as multiples of the backbone's `grid_stride`.
RELATIVE_STRIDES = (0.5, 1, 2)


class MultiScaleNeck(FeaturePyramidNetwork):  # type: ignore[misc]
    def __init__(self, backbone_channels: tuple[int, ...]) -> None:
        super().__init__([*backbone_channels], NECK_CHANNELS, norm_layer=nn.BatchNorm2d)

    def forward(self, features: FeatureMaps) -> list[Tensor]:
        """Map each of `features` (B, C, h, w) to a level (B, NECK_CHANNELS, h, w)."""
        return list(super().forward(dict(enumerate(features))).values())


class SingleScaleNeck(nn.Module):
    def __init__(self, backbone_channels: int, se_res2net: bool) -> None:
        super().__init__()
        self.middle = nn.Sequential(
            nn.Dropout2d(0.1),
            Conv2dNormActivation(backbone_channels, STAGE_CHANNELS, kernel_size=1),
            *(create_residual_block(STAGE_CHANNELS, se_res2net) for _ in range(3)),
        )
        self.fine = nn.Sequential(
            Conv2dNormActivation(STAGE_CHANNELS, 4 * FINE_CHANNELS, kernel_size=1),
            nn.PixelShuffle(2),
        )
        self.coarse = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True),
            *(create_residual_block(STAGE_CHANNELS, se_res2net) for _ in range(3)),
        )
        self.top_down = FeaturePyramidNetwork(
            [FINE_CHANNELS, STAGE_CHANNELS, STAGE_CHANNELS],
            NECK_CHANNELS,
            norm_layer=nn.BatchNorm2d,
        )

    def forward(self, features: FeatureMaps) -> list[Tensor]:
        """Map the last of `features` (B, C, h, w) to three levels with `NECK_CHANNELS` channels.

        Their sizes are (2h, 2w), (h, w) and (ceil(h / 2), ceil(w / 2)).
        """
        middle = self.middle(features[-1])
        stages = {"fine": self.fine(middle), "middle": middle, "coarse": self.coarse(middle)}
        return list(self.top_down(stages).values())
