import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from detector.config.training import ClassifierConfig
from detector.models.species_classifier import SpeciesClassifier
from detector.training.classifier_fit import (
    BaseClassStatistics,
    SupportEmbeddings,
    compute_classifier_losses,
    compute_whitening_basis,
)
from tests.support.factories.training_data import (
    EMBEDDING_SIZE,
    fit_synthetic_classifier,
    make_negative_image,
    make_positive_image,
    make_species_sampler,
)


def measure_acceptance_rate(classifier, sample_embedding):
    embeddings = torch.stack([sample_embedding() for _ in range(100)])
    return classifier(embeddings).accepted_mask.float().mean()


@pytest.fixture
def sample_okapi():
    return make_species_sampler(0)


@pytest.fixture
def sample_similar_species(sample_okapi):
    return make_species_sampler(1, sample_okapi, similarity=0.85)


def test_whitening_attenuates_only_directions_of_within_species_variance():
    embeddings = torch.tensor([[1, 0.3, 0], [1, -0.3, 0], [0, 0.3, 1], [0, -0.3, 1]])
    supports = SupportEmbeddings(embeddings, torch.tensor([0, 0, 1, 1]), torch.arange(4))

    basis = compute_whitening_basis(supports, ClassifierConfig(whitening_variance=0.03))

    # The variance is three times `whitening_variance`, which halves that direction.
    assert_close(torch.eye(3) - basis.T @ basis, torch.diag(torch.tensor([1, 0.5, 1])))


def test_whitening_scales_base_class_variance_by_the_squared_weight():
    supports = SupportEmbeddings(torch.eye(2), torch.arange(2), torch.arange(2))
    base_classes = BaseClassStatistics(torch.arange(2), torch.eye(2), torch.tensor([[0, 0.1]]))

    basis = compute_whitening_basis(
        supports, ClassifierConfig(whitening_variance=0.03), base_classes
    )

    # With the default weight of 3 the variance is 0.09, which halves that direction.
    assert_close(torch.eye(2) - basis.T @ basis, torch.diag(torch.tensor([1, 0.5])))


@pytest.mark.parametrize("box_count", [1, 5, 30])
def test_single_species_classifier_accepts_only_that_species(sample_okapi, cpu_runtime, box_count):
    images = [make_positive_image(sample_okapi(), 0) for _ in range(box_count)]

    classifier = fit_synthetic_classifier(images, 1, cpu_runtime)

    assert measure_acceptance_rate(classifier, sample_okapi) > 0.9
    sample_other = make_species_sampler(1, sample_okapi, similarity=0.5)
    assert measure_acceptance_rate(classifier, sample_other) < 0.1


def test_negative_labels_reject_a_similar_species(
    sample_okapi, sample_similar_species, cpu_runtime
):
    images = [make_positive_image(sample_okapi(), 0) for _ in range(5)]
    baseline = fit_synthetic_classifier(images, 1, cpu_runtime)
    assert measure_acceptance_rate(baseline, sample_similar_species) > 0.5
    images += [make_negative_image(sample_similar_species(), absent_species=(0,)) for _ in range(5)]

    classifier = fit_synthetic_classifier(images, 1, cpu_runtime)

    assert measure_acceptance_rate(classifier, sample_similar_species) < 0.1
    assert measure_acceptance_rate(classifier, sample_okapi) > 0.9


def test_negative_label_applies_only_to_its_species(
    sample_okapi, sample_similar_species, cpu_runtime
):
    images = [make_positive_image(sample_okapi(), 0) for _ in range(3)]
    images += [make_positive_image(sample_similar_species(), 1) for _ in range(3)]
    images += [
        make_negative_image(sample_similar_species(), absent_species=(0,)) for _ in range(20)
    ]

    classifier = fit_synthetic_classifier(images, 2, cpu_runtime)

    assert measure_acceptance_rate(classifier, sample_similar_species) > 0.9


@pytest.mark.parametrize("unlabeled_okapi_count", [2, 300])
def test_mined_negatives_improve_recall_for_rare_and_common_species(
    sample_okapi, cpu_runtime, unlabeled_okapi_count
):
    sample_other = make_species_sampler(1, sample_okapi, similarity=0.68)
    images = [make_positive_image(sample_okapi(), 0) for _ in range(5)]
    unlabeled = [sample_okapi() for _ in range(unlabeled_okapi_count)]
    unlabeled += [sample_other() for _ in range(300)]
    baseline = fit_synthetic_classifier(images, 1, cpu_runtime)
    classifier = fit_synthetic_classifier(images, 1, cpu_runtime, unlabeled)
    sample_noise = make_species_sampler(2)

    def sample_occluded_okapi():
        """Sample an okapi that is no closer to the supports than the other species is."""
        return functional.normalize(sample_okapi() + sample_noise() - sample_noise(), dim=0)

    recall = measure_acceptance_rate(classifier, sample_occluded_okapi)
    assert recall > measure_acceptance_rate(baseline, sample_occluded_okapi) + 0.2
    assert measure_acceptance_rate(classifier, sample_other) < 0.05
    assert measure_acceptance_rate(classifier, sample_okapi) > 0.95


@pytest.mark.parametrize(
    ("axes", "box_indices"),
    [([0, 0, 1, 1, 2, 2, 3, 3], [0, 0, 1, 1, 2, 2, 3, 3]), (range(8), [0, 0, 0, 0, 1, 1, 1, 1])],
    ids=["whole box", "one row of the only box"],
)
def test_classifier_losses_exclude_the_query_from_its_prototype(axes, box_indices):
    embeddings = torch.eye(8)[list(axes)]
    species = torch.tensor([0] * 4 + [1] * 4)
    classifier = SpeciesClassifier(embedding_size=8, species_count=2, uses_prototypes=True)
    classifier.supports, classifier.support_species = embeddings, species
    classifier.classifier.weight.data.fill_(1)

    losses = compute_classifier_losses(
        classifier, SupportEmbeddings(embeddings, species, torch.tensor(box_indices))
    )

    # The remaining supports are orthogonal to the query, so the two species tie. Equation 7 gives
    # the prototype loss a weight of a fifth.
    assert losses.prototype.item() == pytest.approx(classifier.config.triplet_margin / 5)
    assert losses.classification.item() == pytest.approx(math.log(2))


def test_base_class_statistics_weight_classes_equally():
    common, rare = [[1, 0.2, 0], [1, -0.2, 0]] * 50, [[-1, 0, 0.4], [-1, 0, -0.4]]

    statistics = BaseClassStatistics.from_embeddings(
        torch.tensor(common + rare), torch.tensor([7] * 100 + [3] * 2)
    )

    assert statistics.species_indices.tolist() == [3, 7]
    assert_close(statistics.means, torch.tensor([[-1.0, 0, 0], [1, 0, 0]]))
    variances = torch.tensor([0, 0.2**2 / 2, 0.4**2 / 2])
    assert_close(statistics.covariance_factor.T @ statistics.covariance_factor, variances.diag())


def test_base_class_statistics_remove_a_lighting_confound_from_one_shot(cpu_runtime):
    samplers = [make_species_sampler(seed) for seed in range(4)]
    night_offset = 2 * functional.normalize(torch.ones(EMBEDDING_SIZE), dim=0)

    def sample_embedding(species_index, is_night):
        return functional.normalize(samplers[species_index]() + is_night * night_offset, dim=0)

    base_labels = [(species_index, row % 2) for species_index in (0, 1) for row in range(200)]
    statistics = BaseClassStatistics.from_embeddings(
        torch.stack([sample_embedding(*label) for label in base_labels]),
        torch.tensor(base_labels)[:, 0],
    )
    # Only the shot of species 2 is a night image.
    images = [make_positive_image(sample_embedding(index, index == 2), index) for index in range(4)]
    queries = torch.stack([sample_embedding(3, is_night=True) for _ in range(50)])

    baseline = fit_synthetic_classifier(images, 4, cpu_runtime)
    classifier = fit_synthetic_classifier(images, 4, cpu_runtime, base_classes=statistics)

    assert (baseline(queries).species_indices == 2).all()
    assert (classifier(queries).species_indices == 3).all()
