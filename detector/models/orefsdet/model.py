"""Faster OreFSDet: mined supports guide CenterNet proposals and a lightweight RoI head.

A support vector is the flattened concatenation of a 3 x 3 prototype per level and an 8 x 8 region.
B is the image count, R the total box count, S the support count and D the support vector size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.backbones.base import FeatureMaps, FeatureSpec
from detector.config.model import BACKGROUND, OreFsDetConfig
from detector.layers.roi_align import align_regions
from detector.models.orefsdet.heads import (
    PROTOTYPE_KERNEL_SIZE,
    ROI_SIZE,
    DualScaleAggregation,
    RelationshipGuidance,
    SupportMining,
    build_single_scale_head,
)
from detector.models.orefsdet.loss import calibrate_heatmap_logits, heatmap_loss
from detector.models.orefsdet.neck import NECK_CHANNELS, SeparableNeck
from detector.models.proposals import ProposalHead, Proposals
from detector.models.two_stage import TwoStageDetector
from detector.structures import Targets

# The RoIAlign output size of a support at each level.
SUPPORT_ROI_SIZES = (32, 16, 8)
PROTOTYPE_SIZE = len(SUPPORT_ROI_SIZES) * NECK_CHANNELS * PROTOTYPE_KERNEL_SIZE**2
REGION_SIZE = NECK_CHANNELS * ROI_SIZE**2
# In training, this fraction of the boxes is paired with a random support, usually a negative.
RANDOM_SUPPORT_FRACTION = 0.5


class OreFsDet(TwoStageDetector):
    FROZEN_MODULES = ("neck", "miners")

    def __init__(
        self, config: OreFsDetConfig, feature_spec: FeatureSpec, heads_only: bool = False
    ) -> None:
        super().__init__(config, feature_spec)
        self.strides = [*map(float, feature_spec.strides)]
        self.uses_supports = config.guidance or config.dual_scale
        self.guidance = RelationshipGuidance(NECK_CHANNELS) if config.guidance else None
        separable_conv = nn.Sequential(
            nn.Conv2d(
                NECK_CHANNELS,
                NECK_CHANNELS,
                kernel_size=3,
                padding=1,
                groups=NECK_CHANNELS,
                bias=False,
            ),
            nn.Conv2d(NECK_CHANNELS, NECK_CHANNELS, kernel_size=1),
        )
        self.proposal_head = ProposalHead(separable_conv, NECK_CHANNELS, self.strides)
        self.aggregation = (DualScaleAggregation if config.dual_scale else build_single_scale_head)(
            NECK_CHANNELS, NECK_CHANNELS
        )
        self.hidden = nn.Sequential(
            nn.LayerNorm(NECK_CHANNELS),
            nn.ReLU(),
            nn.Linear(NECK_CHANNELS, NECK_CHANNELS),
            nn.ReLU(),
        )
        # Logits for the categories and background, four box deltas, and the match logit.
        self.output = nn.Linear(NECK_CHANNELS, BACKGROUND + 1 + 4 + 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.initialize_supports(config, PROTOTYPE_SIZE + REGION_SIZE)
        if not heads_only:
            self.neck = SeparableNeck(feature_spec.channels)
            uses_mining = config.support_mining and self.uses_supports
            self.miners = nn.ModuleList(
                SupportMining(NECK_CHANNELS) if uses_mining else nn.Identity()
                for _ in SUPPORT_ROI_SIZES
            )

    def extract_support_features(self, levels: list[Tensor], boxes: list[Tensor]) -> Tensor:
        """Mine `boxes`, one (N, 4) tensor per image, in `levels` (B, C, h, w) to vectors (R, D)."""
        mined_levels = []
        for level, stride, roi_size, miner in zip(
            levels, self.strides, SUPPORT_ROI_SIZES, self.miners, strict=True
        ):
            pooled = align_regions([level], [stride], boxes, roi_size)
            mined_levels.append(miner(pooled.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        prototypes, regions = (
            torch.stack([functional.adaptive_avg_pool2d(mined, size) for mined in mined_levels], 1)
            for size in (PROTOTYPE_KERNEL_SIZE, ROI_SIZE)
        )
        mean_region = regions.mean(dim=1).permute(0, 2, 3, 1)
        return torch.cat([prototypes.flatten(1), mean_region.flatten(1)], dim=1)

    def compute_support_vectors(self, support_features: Tensor) -> Tensor:
        """Normalize `support_features` (R, D) to unit length."""
        return functional.normalize(support_features)

    def run_proposal_head(self, levels: list[Tensor], supports: Tensor) -> list[Tensor]:
        """Guide `levels` (B, C, h, w) by `supports` (B, S, D), and return outputs (B, 5, h, w)."""
        if self.guidance is not None:
            prototypes, _ = _unpack_supports(supports)
            levels = [*map(self.guidance, levels, prototypes.unbind(dim=2), strict=True)]
        return self.proposal_head(levels)

    def proposal_loss(self, proposals: Proposals, targets: list[Targets]) -> Tensor:
        return heatmap_loss(proposals, targets)

    def compute_objectness(self, logits: Tensor) -> Tensor:
        """Convert heat map `logits` (N,) to calibrated foreground probabilities (N,)."""
        return calibrate_heatmap_logits(logits).sigmoid()

    def extract_roi_inputs(
        self, features: FeatureMaps, levels: list[Tensor], boxes: list[Tensor], supports: Tensor
    ) -> tuple[list[Tensor], Tensor | None]:
        """Return each box's region (R, C, 8, 8), preceded by its support's with `dual_scale`."""
        regions = align_regions(levels, self.strides, boxes, ROI_SIZE)
        if not isinstance(self.aggregation, DualScaleAggregation):
            return [regions], None
        support_regions = _unpack_supports(supports)[1].expand(len(boxes), -1, -1, -1, -1)
        regions_by_image = regions.split([*map(len, boxes)])
        indices = [*map(self._select_supports, regions_by_image, support_regions, strict=True)]
        paired_regions = torch.cat([*map(_gather_supports, support_regions, indices, strict=True)])
        return [paired_regions, regions], torch.cat(indices)

    def compute_roi_outputs(self, *roi_inputs: Tensor) -> list[Tensor]:
        """Map regions (R, C, 8, 8) to logits (R, 4), deltas (R, 4) and any match logits (R,)."""
        outputs = self.output(self.hidden(self.aggregation(*roi_inputs))).float()
        # The match logit exists only if a support region is among the inputs.
        return [outputs[:, :4], outputs[:, 4:8], outputs[:, 8]][: len(roi_inputs) + 1]

    @torch.no_grad()
    def _select_supports(self, regions: Tensor, supports: Tensor) -> Tensor:
        """Match each of `regions` (N, C, 8, 8) to the nearest of `supports` (S, C, 8, 8).

        Returns the indices (N,). The RoI head then runs once per box, whatever the value of S.
        """
        similarity = regions.mean(dim=(2, 3)) @ functional.normalize(supports.mean(dim=(2, 3))).T
        if self.training:
            is_random = torch.rand_like(similarity[:, :1]) < RANDOM_SUPPORT_FRACTION
            similarity = torch.where(is_random, torch.rand_like(similarity), similarity)
        # Exclude the classes that are absent from an episode, whose rows are copies of row 0.
        similarity[:, 1:] -= 1e4 * (supports[1:] == supports[0]).flatten(1).all(dim=1)
        return similarity.argmax(dim=1)


def _gather_supports(supports: Tensor, indices: Tensor) -> Tensor:
    """Index `supports` (S, C, 8, 8) by `indices` (N,), in channels-last memory.

    Unlike that of `supports[indices]`, the gradient is deterministic.
    """
    return supports.permute(0, 2, 3, 1).index_select(0, indices).permute(0, 3, 1, 2)


def _unpack_supports(supports: Tensor) -> tuple[Tensor, Tensor]:
    """Split `supports` (B, S, D) into prototypes (B, S, L, C, 3, 3) and regions (B, S, C, 8, 8).

    L is the level count. The unit vectors are rescaled to a root mean square of 1.
    """
    prototypes, regions = (supports * supports.shape[2] ** 0.5).split(
        [PROTOTYPE_SIZE, REGION_SIZE], dim=2
    )
    return (
        prototypes.unflatten(2, (-1, NECK_CHANNELS, PROTOTYPE_KERNEL_SIZE, PROTOTYPE_KERNEL_SIZE)),
        regions.unflatten(2, (ROI_SIZE, ROI_SIZE, NECK_CHANNELS)).permute(0, 1, 4, 2, 3),
    )
