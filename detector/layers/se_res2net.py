"""AR-FSOD's SE-Res2Net block: Res2Net with squeeze-and-excitation on the residual branch."""

from functools import partial

from timm.layers import SEModule
from timm.models.res2net import Bottle2neck
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

SE_RATIO = 16


class _DoubledSigmoid(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        """Map `logits` (B, C, 1, 1) to gates in (0, 2) of the same shape."""
        return 2 * logits.sigmoid()


_create_se_layer = partial(SEModule, rd_ratio=1 / SE_RATIO, rd_divisor=1)
# With its last layer zeroed this is the identity, so it can be inserted into a pretrained network.
create_doubled_se_layer = partial(_create_se_layer, gate_layer=_DoubledSigmoid)


def create_residual_block(channels: int, se_res2net: bool) -> nn.Module:
    """Return a shape-preserving SE-Res2Net block, or a ResNet block if `se_res2net` is false."""
    planes = channels // Bottle2neck.expansion
    block = (
        Bottle2neck(
            channels,
            planes,
            base_width=43,  # four groups that total two thirds of `channels`
            norm_layer=nn.BatchNorm2d,
            attn_layer=_create_se_layer,  # type: ignore[arg-type]
        )
        if se_res2net
        else Bottleneck(channels, planes, base_width=96)
    )
    block.zero_init_last()
    return block
