"""Fitting a `SpeciesClassifier`: whitening, threshold calibration and a few gradient steps.

Shapes: S support embeddings of size D, K species, and U unlabeled embeddings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.model import ModelConfig
from detector.config.training import ClassifierConfig
from detector.layers.similarity import COSINE_LOGIT_SCALE, prototype_loss
from detector.models.species_classifier import SpeciesClassifier
from detector.runtime.devices import Runtime
from detector.training.episodes import compute_class_means
from detector.training.losses import Losses, contrastive_loss
from detector.training.optimization import OptimizationLoop
from detector.training.support_set import EncodedImage, assign_burst_ids


@dataclass(frozen=True)
class SupportEmbeddings:
    embeddings: Tensor  # (S, D)
    species: Tensor  # (S,)
    box_indices: Tensor  # (S,); a box has consecutive rows, the unaugmented embedding first

    @classmethod
    def from_images(cls, images: Sequence[EncodedImage]) -> SupportEmbeddings:
        embeddings = torch.cat([image.embeddings.flatten(0, 1) for image in images])
        box_species = torch.cat([image.labels.species for image in images]).to(embeddings.device)
        box_indices = torch.repeat_interleave(
            torch.tensor(
                [len(variants) for image in images for variants in image.embeddings],
                device=embeddings.device,
            )
        )
        return cls(embeddings, box_species[box_indices], box_indices)

    def get_unaugmented_mask(self) -> Tensor:
        """Return a mask (S,) of the first row of each box."""
        return functional.pad(self.box_indices.diff(), (1, 0), value=1) > 0

    def count_boxes_per_species(self) -> Tensor:
        return self.species[self.get_unaugmented_mask()].bincount()


@dataclass(frozen=True)
class BaseClassStatistics:
    """Embedding statistics of B base-training classes, for fine-tuning in the same image domain."""

    species_indices: Tensor  # (B,) each class's index among the fine-tuned species
    means: Tensor  # (B, D)
    # (R, D) a factor F such that F.T @ F is the second moment that carries no class information:
    # the within-class covariance plus the outer product of the global mean.
    covariance_factor: Tensor

    @classmethod
    def from_embeddings(cls, embeddings: Tensor, species: Tensor) -> BaseClassStatistics:
        """Compute the statistics of `embeddings` (N, D) with the species indices `species` (N,)."""
        species_indices, inverse, counts = species.unique(return_inverse=True, return_counts=True)
        means = functional.one_hot(inverse).T.float() @ embeddings / counts[:, None]
        # Classes are weighted equally, although a third of VOC's boxes are people.
        weights = (len(species_indices) * counts[inverse, None]).rsqrt()
        rows = torch.cat([(embeddings - means[inverse]) * weights, means.mean(dim=0, keepdim=True)])
        return cls(species_indices, means, torch.linalg.qr(rows, mode="r").R)


def fit_classifier(
    images: Sequence[EncodedImage],
    unlabeled_embeddings: Tensor,
    model_config: ModelConfig,
    config: ClassifierConfig,
    runtime: Runtime,
    base_classes: BaseClassStatistics | None = None,
) -> SpeciesClassifier:
    """Fit a classifier for `model_config.species` to the boxes and negative labels of `images`.

    Further negatives are mined from `unlabeled_embeddings` (U, D), which may be empty.
    """
    supports = SupportEmbeddings.from_images(images)
    species_count = len(model_config.species)
    classifier = SpeciesClassifier(
        supports.embeddings.shape[1], species_count, model_config.prototypes, config
    ).to(runtime.device)
    with torch.no_grad():
        classifier.supports, classifier.support_species = supports.embeddings, supports.species
        classifier.whitening_basis = compute_whitening_basis(supports, config, base_classes)
        means = compute_class_means(
            classifier.project_embeddings(supports.embeddings), supports.species, species_count
        )
        if base_classes is not None:
            means[base_classes.species_indices] = classifier.project_embeddings(base_classes.means)
        classifier.classifier.weight.copy_(means)
        calibrate_classifier(classifier, supports, images, unlabeled_embeddings)
    loop = OptimizationLoop(
        [
            {"params": [classifier.classifier.weight], "lr": config.classifier_learning_rate},
            {"params": [classifier.log_feature_scale], "lr": config.feature_scale_learning_rate},
        ],
        config.step_count,
        runtime,
    )
    for _ in range(config.step_count):
        loop.run_step(partial(compute_classifier_losses, classifier, supports))
    return classifier


def compute_whitening_basis(
    supports: SupportEmbeddings,
    config: ClassifierConfig,
    base_classes: BaseClassStatistics | None = None,
) -> Tensor:
    """Return a basis W (R, D) such that `x - x @ W.T @ W` whitens the within-species variance.

    That variance comes from pose, lighting and background. Unless attenuated, it outweighs the
    markings that separate similar species.
    """
    membership = functional.one_hot(supports.species).float()
    means = membership.T @ supports.embeddings / membership.sum(dim=0)[:, None]
    residuals = supports.embeddings - means[supports.species]
    support_count = len(residuals)
    max_rank = config.max_whitening_rank
    if base_classes is not None:
        base_factor = config.base_class_weight * base_classes.covariance_factor
        residuals = torch.cat([residuals, support_count**0.5 * base_factor])
        max_rank = residuals.shape[1]
    _, singular_values, directions = torch.linalg.svd(residuals, full_matrices=False)
    variances = singular_values.square() / support_count
    shrinkage = 1 - (1 + variances / config.whitening_variance).rsqrt()
    return (shrinkage.sqrt()[:, None] * directions)[:max_rank]


def compute_classifier_losses(classifier: SpeciesClassifier, supports: SupportEmbeddings) -> Losses:
    """Return the classification loss and the metric loss on a class-balanced sample of `supports`.

    The metric loss is the prototype loss or, without prototypes, the contrastive loss.
    """
    config = classifier.config
    query_indices = torch.multinomial(
        1 / supports.species.bincount()[supports.species], config.batch_size, replacement=True
    )
    species = supports.species[query_indices]
    # A query's box is excluded from its prototypes. If that is the only box of its species, just
    # the query's row is excluded, and the box's other variants remain.
    same_box = supports.box_indices[query_indices, None] == supports.box_indices
    same_row = functional.one_hot(query_indices, len(supports.species)).bool()
    excluded_mask = torch.where(
        supports.count_boxes_per_species()[species, None] > 1, same_box, same_row
    )
    cosines, prototype_similarity = classifier.compute_branch_similarities(
        supports.embeddings[query_indices], classifier.get_support_mask() & ~excluded_mask[:, None]
    )
    classification = functional.cross_entropy(COSINE_LOGIT_SCALE * cosines, species)
    if prototype_similarity is not None:
        return Losses(
            classification=classification,
            prototype=config.prototype_loss_weight
            * prototype_loss(prototype_similarity, species, config.triplet_margin),
        )
    unique_indices = query_indices.unique()
    loss = contrastive_loss(
        classifier.project_embeddings(supports.embeddings[unique_indices]),
        supports.species[unique_indices],
        config.contrastive_temperature,
    )
    return Losses(classification=classification, contrastive=config.contrastive_loss_weight * loss)


def calibrate_classifier(
    classifier: SpeciesClassifier,
    supports: SupportEmbeddings,
    images: Sequence[EncodedImage],
    unlabeled_embeddings: Tensor,
) -> None:
    """Set the open-set thresholds, margins, temperatures and negatives of `classifier` in place.

    `supports` come from `images`. Negatives come from the negative labels of `images`, and from the
    rows of `unlabeled_embeddings` (U, D) that are far from a species' supports.
    """
    config = classifier.config
    burst_ids = (
        assign_burst_ids(images)
        .repeat_interleave(torch.tensor([len(image.embeddings) for image in images]))
        .to(unlabeled_embeddings.device)[supports.box_indices]
    )
    burst_counts = torch.stack([supports.species, burst_ids]).unique(dim=1)[0].bincount()
    deficit = _estimate_similarity_deficit(classifier, supports, burst_ids, burst_counts)
    # Nine boxes from one burst are about as informative as three from separate bursts.
    effective_shots = (burst_counts * supports.count_boxes_per_species()).sqrt()
    offsets = config.one_shot_offset * effective_shots.rsqrt() + deficit
    classifier.negative_margins = config.negative_margin / effective_shots
    negative_mask = (
        classifier.compute_raw_similarity(unlabeled_embeddings, classifier.get_support_mask())
        < config.negative_similarity_threshold - offsets
    )
    mined_indices = negative_mask.any(dim=1).nonzero()[: config.max_mined_negatives, 0]
    negative_counts = negative_mask[mined_indices].sum(dim=0)
    coverage = negative_counts / (negative_counts + config.prior_negative_count)
    classifier.similarity_thresholds = (
        config.similarity_threshold - offsets - config.known_negatives_offset * coverage
    )
    classifier.temperatures = config.base_temperature + deficit
    classifier.negative_embeddings = torch.cat(
        [unlabeled_embeddings[mined_indices], *(image.negative_embeddings for image in images)]
    )
    labeled_masks = [
        negative_mask.new_tensor(
            [
                image.labels.is_blank or species_index in image.labels.absent_species
                for species_index in range(negative_mask.shape[1])
            ]
        ).expand(len(image.negative_embeddings), -1)
        for image in images
    ]
    classifier.negative_mask = torch.cat([negative_mask[mined_indices], *labeled_masks])


def _estimate_similarity_deficit(
    classifier: SpeciesClassifier,
    supports: SupportEmbeddings,
    burst_ids: Tensor,
    burst_counts: Tensor,
) -> Tensor:
    """Estimate how far each species' similarity between bursts is below the typical similarity.

    A similarity above the typical one gives 0, since those bursts may all show one individual.

    Args:
        classifier: Computes the similarities.
        supports: The classifier's supports.
        burst_ids: (S,), the burst of each support.
        burst_counts: (K,), the number of bursts of each species.

    Returns:
        Non-negative deficits (K,), shrunk towards 0 for species with few bursts.
    """
    config = classifier.config
    query_mask = supports.get_unaugmented_mask()
    similarity = classifier.compute_raw_similarity(
        supports.embeddings[query_mask],
        classifier.get_support_mask() & (burst_ids[query_mask, None, None] != burst_ids),
    )
    target_mask = functional.one_hot(supports.species[query_mask]).bool()
    medians = similarity.where(target_mask, torch.nan).nanquantile(0.5, dim=0)
    other_bursts = burst_counts - 1
    expected = (
        config.typical_similarity - config.one_shot_offset * other_bursts.clamp_min(1).rsqrt()
    )
    deficit = (expected - medians).nan_to_num().relu()
    return deficit * other_bursts / (other_bursts + config.prior_burst_count)
