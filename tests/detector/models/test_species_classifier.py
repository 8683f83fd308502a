import math

import pytest
import torch
from torch.testing import assert_close

from detector.config.training import DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig
from detector.models.species_classifier import SpeciesClassifier
from tests.support.factories.training_data import (
    fit_synthetic_classifier,
    make_positive_image,
    make_species_sampler,
)

# Neighboring supports are close enough for the sigma of equation 3 to affect the result.
SUPPORTS = [[1, 0, 0], [0, 0.6, 0.8], [0.96, 0.28, 0], [0, 0.8, 0.6], [0.8, 0, 0.6]]
SPECIES = [0, 1, 0, 1, 0]
CLASS_WEIGHTS = [[2.0, 0.5, 0.0], [0.0, 1.0, 1.0]]
QUERIES = [[3.0, 1.0, 0.5], [-0.2, 0.5, 0.4], [1.0, 1.0, 1.0]]


def make_classifier(uses_prototypes=True, config=DEFAULT_CLASSIFIER_CONFIG):
    classifier = SpeciesClassifier(3, 2, uses_prototypes, config)
    classifier.supports, classifier.support_species = torch.tensor(SUPPORTS), torch.tensor(SPECIES)
    classifier.classifier.weight.data = torch.tensor(CLASS_WEIGHTS)
    classifier.similarity_thresholds.fill_(0.5)
    return classifier


def compute_cosine(first, second):
    dot = sum(a * b for a, b in zip(first, second, strict=True))
    return dot / (math.hypot(*first) * math.hypot(*second))


def project_vector(vector, feature_scale):
    scaled = [value * factor for value, factor in zip(vector, feature_scale, strict=True)]
    return [value / math.hypot(*scaled) for value in scaled]


def compute_reference_similarity(query, supports, sigma):
    """Evaluate equations 3 to 5 on lists."""
    weights = [math.exp(-(math.dist(query, support) ** 2) / (2 * sigma**2)) for support in supports]
    prototype = [
        sum(weight * support[axis] for weight, support in zip(weights, supports, strict=True))
        / sum(weights)
        for axis in range(3)
    ]
    return compute_cosine(query, prototype)


@pytest.mark.parametrize(
    "config",
    [DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig(prototype_sigma=0.2, classifier_weight=0.8)],
    ids=["default", "custom"],
)
@pytest.mark.parametrize("feature_scale", [[1, 1, 1], [0.5, 2, 1]], ids=["untrained", "trained"])
def test_compute_branch_similarities_matches_equations_3_to_6(feature_scale, config):
    classifier = make_classifier(config=config)
    classifier.log_feature_scale.data = torch.tensor(feature_scale).log()

    mixed, similarity = classifier.compute_branch_similarities(
        torch.tensor(QUERIES), classifier.get_support_mask()
    )

    for species_index, class_vector in enumerate(CLASS_WEIGHTS):
        supports = [
            project_vector(support, feature_scale)
            for support, support_species in zip(SUPPORTS, SPECIES, strict=True)
            if support_species == species_index
        ]
        for row, raw_query in enumerate(QUERIES):
            query = project_vector(raw_query, feature_scale)
            expected = compute_reference_similarity(query, supports, config.prototype_sigma)
            weight = config.classifier_weight
            expected_mix = weight * compute_cosine(query, class_vector) + (1 - weight) * expected
            assert similarity[row, species_index].item() == pytest.approx(expected, abs=1e-5)
            assert mixed[row, species_index].item() == pytest.approx(expected_mix, abs=1e-5)


def test_compute_branch_similarities_returns_only_class_cosines_without_prototypes():
    classifier = make_classifier(uses_prototypes=False)

    cosines, similarity = classifier.compute_branch_similarities(
        torch.tensor(QUERIES), classifier.get_support_mask()
    )

    expected = [[compute_cosine(query, vector) for vector in CLASS_WEIGHTS] for query in QUERIES]
    assert_close(cosines, torch.tensor(expected))
    assert similarity is None


def test_compute_branch_similarities_equals_explicit_projection(cpu_runtime):
    samplers = [make_species_sampler(0), make_species_sampler(1)]
    images = [
        make_positive_image(sample(), index)
        for index, sample in enumerate(samplers)
        for _ in range(3)
    ]
    classifier = fit_synthetic_classifier(images, 2, cpu_runtime)
    classifier.uses_prototypes = False
    embeddings = torch.stack([*(sample() for sample in samplers), classifier.supports[0]])

    cosines, _ = classifier.compute_branch_similarities(embeddings, classifier.get_support_mask())

    assert_close(cosines, classifier.classifier(classifier.project_embeddings(embeddings)))


@pytest.mark.parametrize("uses_prototypes", [True, False])
def test_classifier_predicts_the_species_of_float16_supports(uses_prototypes):
    predictions = make_classifier(uses_prototypes)(torch.tensor(SUPPORTS).half())

    assert predictions.species_indices.tolist() == SPECIES


def test_predict_probabilities_sums_to_at_most_one():
    probabilities = make_classifier().predict_probabilities(torch.tensor(QUERIES + SUPPORTS))

    assert (probabilities >= 0).all()
    assert (probabilities.sum(dim=1) <= 1 + 1e-6).all()


@pytest.mark.parametrize("uses_prototypes", [True, False])
def test_single_species_classifier_rejects_an_orthogonal_embedding(uses_prototypes):
    classifier = SpeciesClassifier(2, 1, uses_prototypes)
    classifier.supports, classifier.support_species = torch.tensor([[1.0, 0.0]]), torch.tensor([0])
    classifier.classifier.weight.data = classifier.supports.clone()
    classifier.similarity_thresholds.fill_(0.5)

    assert classifier(torch.eye(2)).accepted_mask.tolist() == [True, False]


def test_classifier_applies_a_separate_similarity_threshold_per_species():
    classifier = make_classifier()
    embeddings = torch.tensor(SUPPORTS[:2])
    similarity = classifier.compute_raw_similarity(embeddings, classifier.get_support_mask())
    classifier.similarity_thresholds = similarity.diag() + torch.tensor([-0.01, 0.01])

    assert classifier(embeddings).accepted_mask.tolist() == [True, False]


def test_classifier_accepts_an_empty_batch():
    predictions = make_classifier()(torch.zeros(0, 3))

    assert predictions.species_indices.shape == (0,)
    assert predictions.scores.shape == predictions.accepted_mask.shape == (0,)
