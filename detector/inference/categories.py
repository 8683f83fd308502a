"""Correction of a detector's categories and scores by the category classifier."""

import torch
from torch import Tensor

from detector.config.inference import InferenceConfig
from detector.config.model import ANIMAL, BACKGROUND, PERSON, VEHICLE
from detector.models.category_classifier import CategoryPredictions
from detector.structures import Detections


def apply_category_predictions(
    detections: Detections,
    indices: Tensor,
    predictions: CategoryPredictions,
    species_mask: Tensor,
    threshold: float,
    config: InferenceConfig,
) -> Detections:
    """Return `detections`, in the same order, with corrected categories and both kinds of score.

    Args:
        indices: (C,) the classified boxes. Every other box gets a person score of 0.
        predictions: for those C boxes.
        species_mask: (C,) those that the species classifier accepts. If the detector found an
            animal there, only its person score can change.
        threshold: the score from which a box counts as detected.
    """
    classified = detections[indices]
    probabilities = predictions.probabilities
    is_trained_species = species_mask & (classified.categories == ANIMAL)
    categories = _select_categories(classified.categories, probabilities, config)
    categories[is_trained_species] = ANIMAL

    # A driver is seldom recognizable in the crop of a vehicle, so a vehicle keeps its person score.
    person_evidence = predictions.person_probabilities.maximum(probabilities[:, VEHICLE])
    person_factors = (person_evidence / config.full_person_probability).clamp_max(1)
    is_person = (categories == PERSON) | (
        probabilities[:, PERSON] >= config.min_category_probability
    )
    person_scores = torch.maximum(
        person_factors * classified.person_scores,
        classified.scores * (is_person & (classified.scores >= threshold)),
    )

    is_background = (
        (probabilities[:, BACKGROUND] >= config.min_background_probability)
        & (classified.scores >= threshold)
        & (classified.scores < config.max_background_score)
        & ~is_trained_species
    )
    # The box stays just below `threshold`, so that a lower threshold still finds it.
    demoted_scores = classified.scores * threshold / max(config.max_background_score, threshold)
    return Detections(
        detections.boxes,
        detections.scores.index_put(
            (indices,), torch.where(is_background, demoted_scores, classified.scores)
        ),
        detections.categories.index_put((indices,), categories),
        torch.zeros_like(detections.person_scores).index_put((indices,), person_scores),
    )


def _select_categories(detected: Tensor, probabilities: Tensor, config: InferenceConfig) -> Tensor:
    """Combine the `detected` categories (C,) with the classifier's `probabilities` (C, 4).

    An animal filed under another category is lost to the survey, so a box becomes an animal on
    weaker evidence than it needs to become a person or a vehicle.
    """
    detected_probabilities = probabilities.gather(1, detected[:, None])[:, 0]
    categories = torch.where(probabilities[:, ANIMAL] > detected_probabilities, ANIMAL, detected)
    top_probabilities, top_categories = probabilities[:, :BACKGROUND].max(dim=1)
    return torch.where(
        top_probabilities >= config.min_category_probability, top_categories, categories
    )
