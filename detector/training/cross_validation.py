"""Cross-validation of the species classifier, with folds grouped by burst."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from detector.models.species_classifier import SpeciesClassifier
from detector.training.support_set import EncodedImage, assign_burst_ids
from detector.utils.progress import ProgressCallback


@dataclass
class CrossValidationResult:
    box_count: int = 0
    # A box that was confirmed in review counts as neither, since its image is not decoded.
    night_count: int = 0
    day_count: int = 0
    burst_ids: set[int] = field(default_factory=set)
    # Held-out boxes that the base model does not detect.
    missed_count: int = 0
    # The other held-out boxes, by predicted species index. None means the correct species with a
    # score below the threshold. A wrong species counts as that species whatever its score.
    prediction_counts: Counter[int | None] = field(default_factory=Counter)


def cross_validate_classifier(
    images: Sequence[EncodedImage],
    species_count: int,
    fit_fold: Callable[[list[EncodedImage]], SpeciesClassifier],
    max_folds: int,
    progress: ProgressCallback,
) -> list[CrossValidationResult]:
    """Classify each burst's boxes with a classifier that `fit_fold` fitted without that burst.

    Detection recall is that of the base model, which has seen none of `images` and detects no more
    than the fine-tuned model. The result has one entry per species.
    """
    images_with_bursts = list(zip(images, assign_burst_ids(images).tolist(), strict=True))
    results = [CrossValidationResult() for _ in range(species_count)]
    for image, burst_id in images_with_bursts:
        for species_index in image.labels.species.tolist():
            results[species_index].box_count += 1
            results[species_index].night_count += image.is_night is True
            results[species_index].day_count += image.is_night is False
            results[species_index].burst_ids.add(burst_id)
    folds = _assign_folds([result.burst_ids for result in results], max_folds)
    for fold_index, fold in enumerate(folds):
        progress("Checking", fold_index, len(folds))
        classifier = fit_fold(
            [image for image, burst_id in images_with_bursts if burst_id not in fold]
        )
        for image in (image for image, burst_id in images_with_bursts if burst_id in fold):
            predictions = classifier(image.embeddings[:, 0])
            for species_index, predicted_index, is_accepted, is_detected in zip(
                image.labels.species.tolist(),
                predictions.species_indices.tolist(),
                predictions.accepted_mask.tolist(),
                image.detected_mask.tolist(),
                strict=True,
            ):
                if is_detected:
                    results[species_index].prediction_counts[
                        predicted_index if is_accepted or predicted_index != species_index else None
                    ] += 1
                else:
                    results[species_index].missed_count += 1
    return results


def _assign_folds(bursts_by_species: list[set[int]], max_folds: int) -> list[set[int]]:
    """Distribute burst ids evenly over folds, so that no fold holds all bursts of a species."""
    folds: list[set[int]] = [set() for _ in range(max_folds)]
    for species_bursts in sorted(bursts_by_species, key=len):
        for burst_id in sorted(species_bursts.difference(*folds)):
            if eligible_folds := [
                fold
                for fold in folds
                if not any(bursts <= fold | {burst_id} for bursts in bursts_by_species)
            ]:
                min(eligible_folds, key=lambda fold: len(fold & species_bursts)).add(burst_id)
    return [fold for fold in folds if fold]
