"""Ablations of AR-FSOD's three contributions: SE-Res2Net, attention and weighted prototypes."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from timm.layers import SEModule
from timm.models.res2net import Bottle2neck
from torch.nn import functional

from detector.backbones.dinov2 import Dinov2Backbone
from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import ANIMAL, AR_FSOD, ArFsodConfig
from detector.config.training import FINE_TUNE_CONFIGS
from detector.models.ar_fsod.neck import NECK_CHANNELS
from detector.models.few_shot_model import FewShotModel
from detector.structures import Targets
from detector.training.classifier_fit import SupportEmbeddings, compute_classifier_losses
from detector.training.losses import compute_detection_losses

BLOCK_NAMES = ("se_res2net", "attention", "prototypes")
SUPPORT_SPECIES = torch.tensor([0, 0, 1, 1])

# Each block is also disabled alone, which detects a flag that controls the wrong block.
parametrize_ablations = pytest.mark.parametrize(
    "disabled",
    [(), *((name,) for name in BLOCK_NAMES), BLOCK_NAMES],
    ids=lambda disabled: "without-" + ("-".join(disabled) or "nothing"),
)


@pytest.fixture(autouse=True)
def _set_seed():
    torch.manual_seed(0)


@cache
def create_model(disabled):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(1)
        config = ArFsodConfig(species=("okapi", "bongo"), **dict.fromkeys(disabled, False))
        model = FewShotModel(config)
        # Zero-initialized weights would block the first gradient to the preceding layers.
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.1)
        classifier = model.species_classifier
        classifier.supports = functional.normalize(torch.rand(len(SUPPORT_SPECIES), 768))
        classifier.support_species = SUPPORT_SPECIES
    return model


def sample_features():
    return [torch.randn(2, Dinov2Backbone.FEATURE_SPEC.channels[0], 3, 4)]


def compute_support_losses(classifier):
    box_indices = torch.arange(len(SUPPORT_SPECIES))
    embeddings = SupportEmbeddings(classifier.supports, SUPPORT_SPECIES, box_indices=box_indices)
    return compute_classifier_losses(classifier, embeddings)


@torch.no_grad()
def measure_support_effect(detector, support_norm):
    """Return how much new supports of `support_norm` change the proposal logits.

    The result is the standard deviation of the change, relative to that of the logits.
    """
    levels = [torch.randn(1, NECK_CHANNELS, 4, 4) for _ in detector.strides]
    support_sets = support_norm * functional.normalize(torch.randn(2, 1, 2, NECK_CHANNELS), dim=3)
    first, second = (
        detector.generate_proposals(levels, supports).logits for supports in support_sets
    )
    return (first - second).std() / first.std()


@parametrize_ablations
def test_res2net_and_se_layers_exist_only_if_enabled(disabled):
    module_types = {type(module) for module in create_model(disabled).modules()}

    expected_types = set() if "se_res2net" in disabled else {Bottle2neck, SEModule}
    assert module_types & {Bottle2neck, SEModule} == expected_types


@parametrize_ablations
def test_large_supports_change_proposal_logits_only_with_attention(disabled):
    detector = create_model(disabled).detector

    effect = measure_support_effect(detector, support_norm=100)

    assert effect == 0 if "attention" in disabled else effect > 0.2
    assert any("cbam" in name for name in detector.state_dict()) == ("attention" not in disabled)


def test_unit_supports_have_negligible_effect_on_proposal_logits():
    # Real supports have unit norm, which leaves the attention softmax almost uniform. This is the
    # limitation that docs/voc.md reports.
    assert 1e-4 < measure_support_effect(create_model(()).detector, support_norm=1) < 0.02


@parametrize_ablations
def test_support_labels_affect_species_scores_and_loss_only_with_prototypes(disabled):
    classifier = create_model(disabled).species_classifier
    support_mask = classifier.get_support_mask()

    scores, _ = classifier.compute_branch_similarities(classifier.supports, support_mask)
    swapped, _ = classifier.compute_branch_similarities(classifier.supports, support_mask.flip(1))

    assert torch.equal(scores, swapped) == ("prototypes" in disabled)
    losses = compute_support_losses(classifier)
    assert (losses.prototype == 0) == (losses.contrastive > 0) == ("prototypes" in disabled)


@parametrize_ablations
def test_every_parameter_receives_gradient(disabled):
    model, features = create_model(disabled).train(), sample_features()
    box, labels = torch.tensor([[10.0, 8, 40, 34]]), torch.tensor([ANIMAL])
    targets = [
        Targets(box, labels, labels, box[:0]),
        Targets(box[:0], labels[:0], labels[:0], box[:0]),
    ]
    levels = model.detector.neck(features)

    losses = compute_detection_losses(
        model.detector, features, levels, None, targets, FINE_TUNE_CONFIGS[AR_FSOD].loss
    )
    (losses + compute_support_losses(model.species_classifier)).compute_total().backward()

    names_without_gradient = [
        name
        for name, weight in model.named_parameters()
        if not name.startswith("base_heads.")
        and (weight.grad is None or not (weight.grad.any() and weight.grad.isfinite().all()))
    ]
    assert names_without_gradient == []


@parametrize_ablations
@torch.no_grad()
def test_forward_returns_clipped_boxes_sorted_by_score(disabled):
    # The scores of an untrained network are below the default thresholds.
    config = replace(INFERENCE_CONFIGS[AR_FSOD], min_objectness=0, min_score=0)
    limits = Dinov2Backbone.FEATURE_SPEC.strides[0] * torch.tensor([4, 3, 4, 3])
    detector, features = create_model(disabled).eval().detector, sample_features()

    results = detector(features, detector.neck(features), config)

    assert len(results) == 2
    for detections in results:
        assert len(detections.boxes) > 0
        assert ((detections.boxes >= 0) & (detections.boxes <= limits)).all()
        assert (detections.scores.diff() <= 0).all()
