"""The base class of the two-stage detectors, and the scoring of their outputs.

Shapes: for B images, `features` are the backbone's maps and `levels` the neck's, each
(B, C, h, w). `boxes` has one (N, 4) tensor per image, in the pixels of the backbone's input, and R
boxes in total. `supports` (B or 1, S, D) has a unit vector per category, then one per class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import clip_boxes_to_image

from detector.backbones.base import FeatureMaps, FeatureSpec
from detector.config.inference import InferenceConfig
from detector.config.model import ANIMAL, BACKGROUND, CATEGORIES, PERSON, ModelConfig
from detector.errors import DetectorError
from detector.layers.boxes import apply_box_deltas, compute_side_lengths
from detector.models.proposals import ProposalHead, Proposals
from detector.structures import Detections, Targets

# `TwoStageDetector.compute_roi_outputs`, or a compiled equivalent.
type RoiForward = Callable[..., list[Tensor]]


@dataclass(frozen=True)
class RoiHeadOutput:
    """The second stage's predictions for R boxes, ordered by image."""

    logits: Tensor  # (R, 4) over the categories and background
    box_deltas: Tensor  # (R, 4)
    # Set only by a head that compares each box with one support.
    support_indices: Tensor | None = None  # (R,)
    match_logits: Tensor | None = None  # (R,) for the box having that support's class


class TwoStageDetector(nn.Module, ABC):
    """A neck, a proposal head and an RoI head on top of backbone features."""

    # The submodules that fine-tuning does not update. `heads_only=True` omits them.
    FROZEN_MODULES: ClassVar[tuple[str, ...]] = ("neck",)

    neck: nn.Module
    proposal_head: ProposalHead
    supports: Tensor  # (S, D): one row per category, then one per species
    uses_supports: bool

    def __init__(
        self, config: ModelConfig, feature_spec: FeatureSpec, heads_only: bool = False
    ) -> None:
        super().__init__()
        self.feature_spec = feature_spec

    def initialize_supports(self, config: ModelConfig, support_size: int) -> None:
        self.supports = nn.Buffer(
            functional.normalize(torch.randn(len(CATEGORIES) + len(config.species), support_size))
        )

    @abstractmethod
    def extract_support_features(self, levels: list[Tensor], boxes: list[Tensor]) -> Tensor:
        """Pool support features (R, ...) for `boxes` from `levels`, using only frozen modules."""

    @abstractmethod
    def compute_support_vectors(self, support_features: Tensor) -> Tensor:
        """Reduce `support_features` (R, ...) to unit vectors (R, D)."""

    @abstractmethod
    def run_proposal_head(self, levels: list[Tensor], supports: Tensor) -> list[Tensor]:
        """Return the raw output (B, 5, h, w) for each of `levels`, conditioned on `supports`."""

    @abstractmethod
    def proposal_loss(self, proposals: Proposals, targets: list[Targets]) -> Tensor: ...

    @abstractmethod
    def extract_roi_inputs(
        self, features: FeatureMaps, levels: list[Tensor], boxes: list[Tensor], supports: Tensor
    ) -> tuple[list[Tensor], Tensor | None]:
        """Pool the inputs of `compute_roi_outputs` for `boxes`.

        Returns:
            The inputs, each (R, ...), and the index (R,) of the support that each box is compared
            with, or None if the head compares none.
        """

    @abstractmethod
    def compute_roi_outputs(self, *roi_inputs: Tensor) -> list[Tensor]:
        """Map `roi_inputs` (R, ...) to logits (R, 4), deltas (R, 4) and any match logits (R,)."""

    def generate_proposals(self, levels: list[Tensor], supports: Tensor) -> Proposals:
        """Return a proposal per location of `levels` (B, C, h, w), given `supports` (B, S, D)."""
        return self.proposal_head.decode_proposals(self.run_proposal_head(levels, supports))

    def run_roi_head(
        self,
        features: FeatureMaps,
        levels: list[Tensor],
        boxes: list[Tensor],
        supports: Tensor,
        roi_forward: RoiForward | None = None,
    ) -> RoiHeadOutput:
        """Classify and regress `boxes`, one (N, 4) tensor per image, given `supports` (B, S, D)."""
        roi_inputs, support_indices = self.extract_roi_inputs(features, levels, boxes, supports)
        logits, box_deltas, *match_logits = (roi_forward or self.compute_roi_outputs)(*roi_inputs)
        return RoiHeadOutput(logits, box_deltas, support_indices, *match_logits)

    def compute_objectness(self, logits: Tensor) -> Tensor:
        """Convert proposal `logits` (N,) to foreground probabilities (N,)."""
        return logits.sigmoid()

    def forward(
        self,
        features: FeatureMaps,
        levels: list[Tensor],
        config: InferenceConfig,
        proposal_outputs: list[Tensor] | None = None,
        roi_forward: RoiForward | None = None,
    ) -> list[Detections]:
        """Detect objects. Boxes are selected on the CPU, since a GPU would synchronize per image.

        Args:
            features: the backbone's maps, each (B, C, h, w).
            levels: the neck's maps, each (B, C, h, w).
            proposal_outputs: a precomputed result of `run_proposal_head`.
            roi_forward: a compiled replacement for `compute_roi_outputs`.

        Returns:
            The detections of each image, on the CPU.
        """
        image_size = self.feature_spec.get_input_size(features)
        supports = self.supports[None]
        proposal_outputs = proposal_outputs or self.run_proposal_head(levels, supports)
        proposals = self.proposal_head.decode_proposals([level.cpu() for level in proposal_outputs])
        top_proposals = [
            proposals.select_top_proposals(
                index, image_size, config.max_proposals, config.min_objectness
            )
            for index in range(len(levels[0]))
        ]
        counts = [len(boxes) for boxes, _ in top_proposals]
        rois = torch.cat([boxes for boxes, _ in top_proposals]).to(
            levels[0].device, non_blocking=True
        )
        output = self.run_roi_head(features, levels, [*rois.split(counts)], supports, roi_forward)
        logits, deltas = torch.stack([_add_match_logits(output), output.box_deltas]).cpu()
        # NaN fails every threshold comparison, so the image would otherwise be reported as blank.
        if not (proposals.logits.sum() + logits.sum()).isfinite():
            raise DetectorError("The model gave invalid numbers (NaN or infinity). Train it again.")
        return [
            postprocess_detections(
                clip_boxes_to_image(apply_box_deltas(boxes, image_deltas), image_size),
                self.compute_objectness(proposal_logits[indices]),
                image_logits,
                config,
            )
            for (boxes, indices), proposal_logits, image_logits, image_deltas in zip(
                top_proposals,
                proposals.logits,
                logits.split(counts),
                deltas.split(counts),
                strict=True,
            )
        ]


def postprocess_detections(
    boxes: Tensor, objectness: Tensor, logits: Tensor, config: InferenceConfig
) -> Detections:
    """Score boxes by the geometric mean of both stages, filter them and apply class-agnostic NMS.

    Args:
        boxes: (N, 4) regressed boxes of one image.
        objectness: (N,) first-stage probabilities.
        logits: (N, 4) second-stage logits over the categories and background.
    """
    # The categories are summed, so that ambiguity between them does not lower the score.
    category_logits = logits[:, :BACKGROUND]
    foreground_logits = category_logits.logsumexp(dim=1) - logits[:, BACKGROUND]
    mean = (objectness * (foreground_logits / config.presence_temperature).sigmoid()).sqrt()
    scores = config.score_odds_scale * mean / (1 + (config.score_odds_scale - 1) * mean)
    person_scores = scores * category_logits.softmax(dim=1)[:, PERSON].sqrt()
    is_valid = (scores >= config.min_score) & (compute_side_lengths(boxes).amin(dim=1) >= 1)
    is_animal = torch.arange(BACKGROUND, device=logits.device) == ANIMAL
    categories = (category_logits + config.animal_logit_bias * is_animal).argmax(dim=1)
    return Detections(boxes, scores, categories, person_scores)[is_valid].apply_nms(
        config.nms_iou_threshold
    )


def _add_match_logits(output: RoiHeadOutput) -> Tensor:
    """Return the logits (R, 4), with the odds of matching a species added to the animal odds."""
    if output.support_indices is None or output.match_logits is None:
        return output.logits
    logits = output.logits.clone()
    animal_logits = output.logits[:, ANIMAL]
    logits[:, ANIMAL] = torch.where(
        output.support_indices >= len(CATEGORIES),
        animal_logits.logaddexp(output.logits[:, BACKGROUND] + output.match_logits),
        animal_logits,
    )
    return logits
