"""Species predictions for groups of boxes, from the best classifier that a model has for each.

Shapes: N boxes with stored embeddings of size D form M groups, and there are K species.
"""

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.survey import SURVEY_CONFIG
from detector.inference.bursts import BoxGroups
from detector.models.few_shot_model import FewShotModel
from detector.structures import SpeciesPredictions

# Bounds the memory of the similarity matrices.
_GROUPS_PER_BATCH = 2048


def uses_survey(model: FewShotModel) -> bool:
    """Return whether `model` has learned enough from a survey to classify whole groups."""
    return model.survey_classifier is not None and model.survey_classifier.is_active


@torch.no_grad()
def predict_probabilities(model: FewShotModel, descriptors: Tensor) -> Tensor:
    """Return species probabilities (M, K) for `descriptors` (M, D + E). A row sums to at most 1."""
    fallback = model.species_classifier
    assert fallback is not None, "a base model has no species"

    def predict_batch(batch: Tensor) -> Tensor:
        if model.survey_classifier is None or not model.survey_classifier.is_active:
            return fallback.predict_probabilities(batch[:, : model.embedding_size])
        # The last column is the logit of an unknown species.
        logits = functional.pad(model.survey_classifier(batch, fallback), (0, 1))
        return logits.softmax(dim=1)[:, :-1]

    return torch.cat([*map(predict_batch, descriptors.split(_GROUPS_PER_BATCH))])


def classify_boxes(
    model: FewShotModel, embeddings: Tensor, groups: BoxGroups
) -> SpeciesPredictions:
    """Return the most probable species of each box, given its `embeddings` (N, D) and `groups`."""
    assert model.species_classifier is not None, "a base model has no species"
    if not uses_survey(model):
        predictions: SpeciesPredictions = model.species_classifier(embeddings)
        return predictions
    probabilities, species_indices = predict_probabilities(model, groups.descriptors).max(dim=1)
    scores = probabilities[groups.group_indices] * groups.link_weights
    return SpeciesPredictions(
        species_indices[groups.group_indices],
        scores,
        accepted_mask=scores >= SURVEY_CONFIG.probability_threshold,
    )
