"""Fitting a model's `SurveyClassifier` from descriptors alone, without any image or network.

Shapes: a descriptor has size D + E, there are K species, and U unlabeled groups of the survey.
"""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.model import CROP_EMBEDDING_SIZE
from detector.config.survey import MAX_ANSWERS, SURVEY_CONFIG
from detector.inference.bursts import find_segment_maxima
from detector.models.few_shot_model import FewShotModel
from detector.models.species_classifier import SpeciesClassifier
from detector.models.survey_classifier import Answers, SurveyClassifier
from detector.models.survey_head import SurveyHead
from detector.training.support_set import EMBEDDINGS_PER_BOX, EncodedImage, assign_burst_ids
from detector.training.survey_labels import fit_labels, train_feature_scale
from detector.training.survey_statistics import fit_survey_statistics, take_evenly


@torch.no_grad()
def fit_to_survey(
    model: FewShotModel,
    survey_descriptors: Tensor,
    answers: Answers | None = None,
    detection_scores: Tensor | None = None,
) -> FewShotModel:
    """Return a copy of `model` that is fitted to a survey. It shares the detector with `model`.

    Args:
        model: A fine-tuned model, on the CPU.
        survey_descriptors: (U, D + E), of a uniform sample of the survey's bursts.
        answers: They replace those of `model`. None keeps those.
        detection_scores: (U,), the highest in each group's burst. By default all are equal.
    """
    config, size = SURVEY_CONFIG, model.embedding_size
    fallback = _get_species_classifier(model)
    examples, stored_answers = _get_labeled_groups(model)
    classifier = model.create_survey_classifier()
    classifier.examples.set_answers(examples)
    classifier.answers.set_answers(
        stored_answers if answers is None else _assign_labels_to_groups(model, answers)
    )
    classifier.sample_count.fill_(len(survey_descriptors))
    if len(survey_descriptors) < config.min_statistics_size:
        return _replace_survey_classifier(model, classifier)

    predictions = fallback(take_evenly(survey_descriptors, config.max_landmarks)[:, :size])
    accepted_counts = predictions.species_indices[predictions.accepted_mask].bincount(
        minlength=len(model.config.species)
    )
    labeled = Answers.concatenate(examples, classifier.answers.get_answers())
    if detection_scores is None:
        detection_scores = torch.ones(len(survey_descriptors))
    crop_weights = functional.pad(
        torch.full((size,), config.stored_embedding_weight), (0, CROP_EMBEDDING_SIZE), value=1
    )
    for head, weights in (
        (classifier.stored_head, torch.ones(size)),
        (classifier.crop_head, crop_weights),
    ):
        input_mask = classifier.get_input_mask(head, survey_descriptors)
        sample = survey_descriptors[input_mask]
        if len(sample) >= config.min_statistics_size:
            positives = _select_inputs(classifier, head, labeled[(labeled.labels > 0).any(dim=1)])
            fit_survey_statistics(
                head,
                sample[:, : len(weights)],
                detection_scores[input_mask],
                positives.descriptors,
                positives.labels > 0,
                weights,
            )
            train_feature_scale(head, _select_inputs(classifier, head, examples))
            head.accepted_fractions = accepted_counts / len(predictions.scores)
    _fit_heads_to_labels(classifier, fallback)
    return _replace_survey_classifier(model, classifier)


@torch.no_grad()
def update_with_answers(model: FewShotModel, answers: Answers) -> FewShotModel:
    """Return a copy of `model` with `answers` in place of its own, and the same survey statistics.

    A model without survey statistics is returned unchanged.
    """
    if model.survey_classifier is None or not model.survey_classifier.stored_head.is_fitted:
        return model
    classifier = deepcopy(model.survey_classifier)
    classifier.answers.set_answers(_assign_labels_to_groups(model, answers))
    _fit_heads_to_labels(classifier, _get_species_classifier(model))
    return _replace_survey_classifier(model, classifier)


def merge_survey_examples(
    model: FewShotModel, sources: Sequence[tuple[FewShotModel, Sequence[int | None]]]
) -> None:
    """Give `model` an unfitted survey classifier, with the examples and answers of `sources`.

    Each source has a model, and for each of its species the index in `model`, or None to omit it.
    The sources' answers become examples, since `fit_to_survey` replaces a model's answers.
    """
    species_count = len(model.config.species)
    parts = []
    for source, species_map in sources:
        mapping = torch.tensor(
            [[index == target for target in range(species_count)] for index in species_map]
        ).float()
        examples, answers = _get_labeled_groups(source)
        for part in (examples, answers):
            positive_mask = (part.labels > 0).float() @ mapping > 0
            # If two species became one, a negative must be a negative of both.
            counts = (part.labels < 0).float() @ mapping
            negative_mask = (counts > 0) & (counts == mapping.sum(dim=0))
            if part is examples:
                negative_mask |= positive_mask.any(dim=1, keepdim=True)
            labels = torch.where(positive_mask, 1, -negative_mask.long())
            parts.append(replace(part, labels=labels)[labels.any(dim=1)])
    merged = Answers.concatenate(*parts)
    # A descriptor that several sources have keeps the labels of the first.
    first_indices: dict[bytes, int] = {}
    for index, descriptor in enumerate(merged.descriptors.numpy()):
        first_indices.setdefault(descriptor.tobytes(), index)
    model.survey_classifier = model.create_survey_classifier()
    model.survey_classifier.examples.set_answers(
        merged[torch.tensor([*first_indices.values()], dtype=torch.long)]
    )


def collect_examples(images: Sequence[EncodedImage], species_count: int) -> Answers:
    """Return the labeled boxes of the decoded `images`, and the detections in negative images."""
    parts = []
    for image, burst_id in zip(images, assign_burst_ids(images), strict=True):
        is_absent = [
            image.labels.is_blank or index in image.labels.absent_species
            for index in range(species_count)
        ]
        negative_count = len(image.crop_embeddings) - len(image.embeddings)
        labels = torch.cat(
            [
                _encode_species(image.labels.species, species_count),
                -torch.tensor(is_absent).long().expand(negative_count, -1),
            ]
        )
        embeddings = torch.cat([image.embeddings[:, 0], image.negative_embeddings[:negative_count]])
        descriptors = torch.cat([embeddings.cpu(), image.crop_embeddings], dim=1)
        parts.append((descriptors, burst_id.expand(len(labels)), labels))
    return Answers(*map(torch.cat, zip(*parts, strict=True)))


def _encode_species(species: Tensor, species_count: int) -> Tensor:
    """Return labels (S, K) that are 1 for `species` (S,) and -1 for the others."""
    return 2 * functional.one_hot(species.long(), species_count) - 1


def _get_labeled_groups(model: FewShotModel) -> tuple[Answers, Answers]:
    """Return the examples and the answers of `model`. Those of format 2 are its supports."""
    if (classifier := model.survey_classifier) is not None:
        return classifier.examples.get_answers(), classifier.answers.get_answers()
    fallback = _get_species_classifier(model)
    supports = fallback.supports
    examples = Answers(
        functional.pad(supports, (0, CROP_EMBEDDING_SIZE)),
        # Its bursts are unknown, but the variants of a box are consecutive.
        torch.arange(len(supports)) // EMBEDDINGS_PER_BOX,
        _encode_species(fallback.support_species, len(model.config.species)),
    )
    return examples, examples[:0]


def _get_species_classifier(model: FewShotModel) -> SpeciesClassifier:
    assert model.species_classifier is not None, "a base model has no species"
    return model.species_classifier


def _assign_labels_to_groups(model: FewShotModel, answers: Answers) -> Answers:
    """Return the latest `answers`, with each positive label only on its burst's likeliest group."""
    answers = answers[-MAX_ANSWERS:]
    labels = answers.labels.clamp_max(0)
    rows, species = (answers.labels > 0).nonzero().T
    if len(rows):
        fallback = _get_species_classifier(model)
        similarities = fallback.compute_raw_similarity(
            answers.descriptors[rows, : model.embedding_size].float(), fallback.get_support_mask()
        )
        best = find_segment_maxima(
            answers.burst_ids[rows].long() * labels.shape[1] + species,
            similarities.gather(1, species[:, None])[:, 0],
        )
        labels[rows[best], species[best]] = 1
    return replace(answers, labels=labels)


def _fit_heads_to_labels(classifier: SurveyClassifier, fallback: SpeciesClassifier) -> None:
    examples = classifier.examples.get_answers()
    labeled = Answers.concatenate(examples, classifier.answers.get_answers())
    example_mask = torch.arange(len(labeled.labels)) < len(examples.labels)
    # The crop head comes second, because it may fall back to the stored head.
    for head, compute_logits in (
        (classifier.stored_head, classifier.compute_fallback_logits),
        (classifier.crop_head, classifier.compute_stored_logits),
    ):
        if head.is_fitted:
            input_mask = classifier.get_input_mask(head, labeled.descriptors)
            fit_labels(
                head,
                _select_inputs(classifier, head, labeled),
                example_mask[input_mask],
                partial(compute_logits, labeled.descriptors[input_mask], fallback),
            )


def _select_inputs(classifier: SurveyClassifier, head: SurveyHead, groups: Answers) -> Answers:
    """Return the `groups` that `head` can take, with descriptors of its input size."""
    groups = groups[classifier.get_input_mask(head, groups.descriptors)]
    return replace(groups, descriptors=groups.descriptors[:, : head.basis.shape[1]])


def _replace_survey_classifier(model: FewShotModel, classifier: SurveyClassifier) -> FewShotModel:
    result = copy(model)
    result._modules = dict(model._modules)
    result.survey_classifier = classifier.eval()
    return result
