"""ImageNet networks from timm as backbones, with feature maps at strides 8, 16 and 32.

Base training updates their weights, so a checkpoint includes them. Tensor shapes are those of the
`Backbone` methods.
"""

from copy import deepcopy
from itertools import pairwise
from typing import Any, ClassVar, Self

import timm
import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from detector.backbones.base import Backbone, FeatureMaps, FeatureSpec
from detector.errors import IncompatibleWeightsError
from detector.layers.se_res2net import create_doubled_se_layer


def _create_feature_spec(*channels: int) -> FeatureSpec:
    return FeatureSpec(
        channels, strides=(8, 16, 32), grid_stride=16, embedding_channels=channels[-1]
    )


class ConvolutionalBackbone(Backbone):
    """A timm network without its classification head. All layers are trainable by default."""

    TIMM_NAME: ClassVar[str]
    TIMM_OPTIONS: ClassVar[dict[str, Any]] = {}

    def __init__(self) -> None:
        super().__init__()
        network: Any = timm.create_model(self.TIMM_NAME, **self.TIMM_OPTIONS)
        network.prune_intermediate_layers(prune_head=True)
        self.network = network

    def load_pretrained_weights(self, state_dict: dict[str, Tensor]) -> None:
        """Load the `state_dict` of timm's image classifier, ignoring its head."""
        for name, parameter in self.network.named_parameters():
            if name not in state_dict or state_dict[name].shape != parameter.shape:
                raise IncompatibleWeightsError(
                    f"The downloaded weights do not fit {self.TIMM_NAME}: they have no {name} "
                    f"of shape {tuple(parameter.shape)}."
                )
        self.network.load_state_dict(state_dict, strict=False)

    def run_frozen_layers(self, images: Tensor) -> FeatureMaps:
        """Return the uint8 `images` (B, 3, H, W) normalized: every layer is trainable."""
        return [self.normalize_images(images.contiguous(memory_format=torch.channels_last))]

    def run_trainable_layers(self, frozen_features: FeatureMaps) -> FeatureMaps:
        return self.network.forward_intermediates(
            *frozen_features, len(self.FEATURE_SPEC.channels), intermediates_only=True
        )

    def fuse_batch_norms(self) -> Self:
        """Return a faster copy for inference, with each batch norm fused into its convolution."""
        fused = deepcopy(self).eval()
        for parent in [*fused.modules()]:
            for (conv_name, conv), (norm_name, norm) in pairwise([*parent.named_children()]):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, norm.act)
        return fused.requires_grad_(False).to(memory_format=torch.channels_last)


class MobileNetBackbone(ConvolutionalBackbone):
    """MobileNetV3. Only its stride-32 stages are trained, since their features localize poorly."""

    TIMM_NAME = "mobilenetv3_large_100"
    FEATURE_SPEC = _create_feature_spec(40, 112, 960)

    def run_frozen_layers(self, images: Tensor) -> FeatureMaps:
        """Map uint8 `images` (B, 3, H, W) to feature maps (B, C, h, w) at strides 8 and 16."""
        stem_features = self.network.bn1(self.network.conv_stem(*super().run_frozen_layers(images)))
        stride_8_features = self.network.blocks[:3](stem_features)
        return [stride_8_features, self.network.blocks[3:5](stride_8_features)]

    def run_trainable_layers(self, frozen_features: FeatureMaps) -> FeatureMaps:
        return [*frozen_features, self.network.blocks[5:](frozen_features[-1])]


class SeRes2NetBackbone(ConvolutionalBackbone):
    """Res2Net-50 with an SE layer in every block, initialized to the identity."""

    TIMM_NAME = "res2net50_26w_4s"
    TIMM_OPTIONS: ClassVar = {"block_args": {"scale": 4, "attn_layer": create_doubled_se_layer}}
    FEATURE_SPEC = _create_feature_spec(512, 1024, 2048)

    def load_pretrained_weights(self, state_dict: dict[str, Tensor]) -> None:
        se_weights = {
            name: torch.zeros_like(tensor) if ".fc2." in name else tensor
            for name, tensor in self.network.state_dict().items()
            if ".se." in name
        }
        super().load_pretrained_weights(se_weights | state_dict)


class VoVNetBackbone(ConvolutionalBackbone):
    TIMM_NAME = "ese_vovnet19b_dw"
    FEATURE_SPEC = _create_feature_spec(512, 768, 1024)
