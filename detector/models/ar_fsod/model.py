"""AR-FSOD: an SE-Res2Net neck, support attention before the proposals, and a cosine RoI head.

B is the image count, R the total box count and S the support count.
"""

import torch
from torch import Tensor, nn

from detector.backbones.base import FeatureMaps, FeatureSpec
from detector.config.model import ArFsodConfig
from detector.layers.boxes import pool_box_features
from detector.layers.roi_align import align_regions
from detector.models.ar_fsod.heads import ROI_SIZE, RoiHead, SupportAttention
from detector.models.ar_fsod.loss import quality_loss
from detector.models.ar_fsod.neck import (
    NECK_CHANNELS,
    RELATIVE_STRIDES,
    MultiScaleNeck,
    SingleScaleNeck,
)
from detector.models.proposals import ProposalHead, Proposals
from detector.models.two_stage import TwoStageDetector
from detector.structures import Targets


class ArFsod(TwoStageDetector):
    def __init__(
        self, config: ArFsodConfig, feature_spec: FeatureSpec, heads_only: bool = False
    ) -> None:
        super().__init__(config, feature_spec)
        self.strides = [stride * feature_spec.grid_stride for stride in RELATIVE_STRIDES]
        self.uses_supports = config.attention
        self.attention = SupportAttention(NECK_CHANNELS) if config.attention else None
        self.proposal_head = ProposalHead(
            nn.Conv2d(NECK_CHANNELS, NECK_CHANNELS, kernel_size=3, padding=1),
            NECK_CHANNELS,
            self.strides,
        )
        self.roi_head = RoiHead(NECK_CHANNELS, feature_spec.channels[-1])
        self.initialize_supports(config, NECK_CHANNELS)
        if not heads_only:
            self.neck = (
                SingleScaleNeck(feature_spec.channels[0], config.se_res2net)
                if len(feature_spec.channels) == 1
                else MultiScaleNeck(feature_spec.channels)
            )

    def extract_support_features(self, levels: list[Tensor], boxes: list[Tensor]) -> Tensor:
        """Align `boxes`, one (N, 4) tensor per image, in `levels` (B, C, h, w) to (R, C, 7, 7)."""
        return align_regions(levels, self.strides, boxes, ROI_SIZE)

    def compute_support_vectors(self, support_features: Tensor) -> Tensor:
        """Reduce `support_features` (R, C, 7, 7) to unit vectors (R, C)."""
        assert self.attention is not None
        return self.attention.compute_support_vectors(support_features)

    def run_proposal_head(self, levels: list[Tensor], supports: Tensor) -> list[Tensor]:
        """Gate `levels` (B, C, h, w) by `supports` (B, S, C), and return outputs (B, 5, h, w)."""
        if self.attention is not None:
            levels = [self.attention(level, supports) for level in levels]
        return self.proposal_head(levels)

    def proposal_loss(self, proposals: Proposals, targets: list[Targets]) -> Tensor:
        return quality_loss(proposals, targets)

    def extract_roi_inputs(
        self, features: FeatureMaps, levels: list[Tensor], boxes: list[Tensor], supports: Tensor
    ) -> tuple[list[Tensor], None]:
        """Return aligned neck features (R, C, 7, 7) and pooled backbone features (R, C')."""
        pooled = [
            pool_box_features(image_features, image_boxes, self.feature_spec.strides[-1])
            for image_features, image_boxes in zip(features[-1], boxes, strict=True)
        ]
        return [align_regions(levels, self.strides, boxes, ROI_SIZE), torch.cat(pooled)], None

    def compute_roi_outputs(self, *roi_inputs: Tensor) -> list[Tensor]:
        """Map regions (R, C, 7, 7) and pooled features (R, C') to logits and deltas (R, 4)."""
        return [*self.roi_head(*roi_inputs)]
