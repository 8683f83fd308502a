"""Ablations of Faster OreFSDet's three blocks, and its cost as the species count grows."""

from dataclasses import replace
from itertools import combinations

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from detector.backbones.base import FeatureSpec
from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import ANIMAL, CATEGORIES, OREFSDET, OreFsDetConfig
from detector.config.training import FINE_TUNE_CONFIGS
from detector.models.orefsdet.heads import DualScaleAggregation, RelationshipGuidance, SupportMining
from detector.models.orefsdet.model import OreFsDet
from detector.structures import Targets
from detector.training.losses import compute_detection_losses

BLOCK_TYPES = {
    "support_mining": SupportMining,
    "guidance": RelationshipGuidance,
    "dual_scale": DualScaleAggregation,
}
FEATURE_SPEC = FeatureSpec(
    channels=(4, 6, 8), strides=(8, 16, 32), grid_stride=16, embedding_channels=8
)
BOX = torch.tensor([[10.0, 8, 50, 44]])
CONFIG = INFERENCE_CONFIGS[OREFSDET]
# The scores of an untrained network are below the default thresholds.
UNFILTERED_CONFIG = replace(CONFIG, min_objectness=0, min_score=0)

parametrize_ablations = pytest.mark.parametrize(
    "disabled",
    [names for count in range(len(BLOCK_TYPES) + 1) for names in combinations(BLOCK_TYPES, count)],
    ids=lambda disabled: "without-" + ("-".join(disabled) or "nothing"),
)


@pytest.fixture(autouse=True)
def _set_seed():
    torch.manual_seed(0)


def create_detector(disabled=(), species_count=2):
    species = tuple(map(str, range(species_count)))
    config = OreFsDetConfig(species=species, **dict.fromkeys(disabled, False))
    return OreFsDet(config, FEATURE_SPEC).eval()


def sample_features(image_count=1, height=64, width=96):
    return [
        torch.randn(image_count, channels, height // stride, width // stride)
        for channels, stride in zip(FEATURE_SPEC.channels, FEATURE_SPEC.strides, strict=True)
    ]


def sample_supports(detector):
    return functional.normalize(torch.randn_like(detector.supports))[None]


def get_active_blocks(disabled):
    # Support mining is removed when no remaining block uses supports.
    if {"guidance", "dual_scale"} <= set(disabled):
        return set()
    return set(BLOCK_TYPES) - set(disabled)


@parametrize_ablations
def test_block_exists_only_if_enabled(disabled):
    module_types = {type(module) for module in create_detector(disabled).modules()}

    blocks = {name for name, block_type in BLOCK_TYPES.items() if block_type in module_types}
    assert blocks == get_active_blocks(disabled)


@parametrize_ablations
def test_disabling_block_preserves_other_parameters(disabled):
    prefixes = {"support_mining": "miners.", "guidance": "guidance.", "dual_scale": "aggregation."}
    removed_prefixes = tuple(
        prefix for name, prefix in prefixes.items() if name not in get_active_blocks(disabled)
    )

    full_shapes, ablated_shapes = (
        {
            name: parameter.shape
            for name, parameter in detector.named_parameters()
            if not name.startswith(removed_prefixes)
        }
        for detector in (create_detector(), create_detector(disabled))
    )

    assert ablated_shapes == full_shapes


@parametrize_ablations
@torch.no_grad()
def test_supports_affect_proposals_only_with_guidance_and_roi_head_only_with_dual_scale(disabled):
    detector, features = create_detector(disabled), sample_features()
    levels = detector.neck(features)
    support_sets = [sample_supports(detector) for _ in range(2)]

    proposals = [detector.generate_proposals(levels, supports) for supports in support_sets]
    outputs = [
        detector.run_roi_head(features, levels, [BOX], supports) for supports in support_sets
    ]

    assert torch.equal(proposals[0].logits, proposals[1].logits) == ("guidance" in disabled)
    assert torch.equal(outputs[0].logits, outputs[1].logits) == ("dual_scale" in disabled)
    assert (outputs[0].match_logits is None) == ("dual_scale" in disabled)


@parametrize_ablations
@torch.no_grad()
def test_support_features_are_average_pooled_only_without_mining(disabled):
    detector = create_detector(disabled)
    levels = [torch.full_like(level, 3) for level in detector.neck(sample_features())]

    support_features = detector.extract_support_features(levels, [BOX])

    is_average = torch.allclose(support_features, torch.tensor(3.0))
    assert is_average == ("support_mining" not in get_active_blocks(disabled))


@parametrize_ablations
def test_every_parameter_receives_gradient(disabled):
    detector, features = create_detector(disabled).train(), sample_features(2)
    labels = torch.tensor([ANIMAL])
    targets = [
        Targets(BOX, labels, labels, BOX[:0]),
        Targets(BOX[:0], labels[:0], labels[:0], BOX[:0]),
    ]
    levels = detector.neck(features)
    # Support mining receives gradients only through supports that are computed in the same step.
    boxes = [BOX + 4 * torch.arange(len(CATEGORIES) + 1)[:, None], BOX[:0]]
    supports = detector.compute_support_vectors(detector.extract_support_features(levels, boxes))

    losses = compute_detection_losses(
        detector, features, levels, supports[None], targets, FINE_TUNE_CONFIGS[OREFSDET].loss
    )
    losses.compute_total().backward()

    names_without_gradient = [
        name
        for name, parameter in detector.named_parameters()
        if parameter.grad is None or not (parameter.grad.any() and parameter.grad.isfinite().all())
    ]
    assert names_without_gradient == []


@parametrize_ablations
@torch.no_grad()
def test_forward_returns_clipped_boxes_sorted_by_score(disabled):
    detector, features = create_detector(disabled), sample_features(2)

    results = detector(features, detector.neck(features), UNFILTERED_CONFIG)

    assert len(results) == 2
    for detections in results:
        boxes = detections.boxes
        assert len(boxes) > 0
        assert ((boxes >= 0) & (boxes <= torch.tensor([96, 64, 96, 64]))).all()
        assert (detections.scores.diff() <= 0).all()


@parametrize_ablations
@torch.no_grad()
def test_forward_returns_no_boxes_without_proposals(disabled):
    detector, features = create_detector(disabled), sample_features(2)
    detector.proposal_head.output.bias[0] = -100

    results = detector(features, detector.neck(features), CONFIG)

    assert [len(detections.boxes) for detections in results] == [0, 0]


@torch.no_grad()
def test_roi_head_runs_once_on_at_most_256_proposals():
    detector = create_detector(species_count=20)
    features = sample_features(1, 224, 256)  # over 1,000 locations, each with a proposal
    row_counts = []
    detector.aggregation.register_forward_hook(
        lambda _, inputs, output: row_counts.append(len(output))
    )

    detector(features, detector.neck(features), UNFILTERED_CONFIG)

    assert row_counts == [CONFIG.max_proposals]
    assert CONFIG.max_proposals <= 256


@torch.no_grad()
def test_flops_grow_under_5_percent_from_1_to_20_species():
    features = sample_features(1, 224, 256)

    def count_flops(species_count):
        # The backbone and the neck are excluded, because their fixed cost would mask an increase.
        detector = create_detector(species_count=species_count)
        levels = detector.neck(features)
        with FlopCounterMode(display=False) as counter:
            detector(features, levels, UNFILTERED_CONFIG)
        return counter.get_total_flops()

    assert 0 < count_flops(20) < 1.05 * count_flops(1)


@torch.no_grad()
def test_support_vectors_are_empty_without_boxes():
    detector = create_detector()

    features = detector.extract_support_features(detector.neck(sample_features()), [BOX[:0]])

    assert detector.compute_support_vectors(features).shape == (0, detector.supports.shape[1])
