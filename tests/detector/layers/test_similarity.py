import math

import pytest
import torch
from torch.testing import assert_close

from detector.layers.similarity import (
    ONEDNN_BLOCK_ROWS,
    CosineClassifier,
    compute_class_similarities,
    compute_dot_products,
    compute_prototype_similarity,
    compute_support_weights,
    mix_branches,
    prototype_loss,
)

PLUS_X, PLUS_Y, MINUS_X = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]
SUPPORTS = torch.tensor([PLUS_X, PLUS_Y, MINUS_X])
FULL_MASK = [[True, True, True]]
# With this sigma, a weight halves for every 2 of squared distance.
HALVING_SIGMA = 1 / math.sqrt(math.log(2))


@pytest.mark.parametrize("row_count", [0, 3, ONEDNN_BLOCK_ROWS, 2 * ONEDNN_BLOCK_ROWS + 5])
@pytest.mark.parametrize(("column_count", "vector_size"), [(7, 40), (0, 40), (7, 0)])
@torch.no_grad()
def test_dot_products_match_matmul(row_count, column_count, vector_size):
    generator = torch.Generator().manual_seed(0)
    first, second = (
        torch.randn(vector_size, count, generator=generator).T
        for count in (row_count, column_count)
    )

    assert_close(compute_dot_products(first, second), first @ second.T)


@pytest.fixture
def classifier():
    classifier = CosineClassifier(input_size=2, class_count=3)
    classifier.weight.data = torch.tensor([[2.0, 0.0], [0.0, -0.5], [5.0, 12.0]])
    return classifier


def test_cosine_classifier_is_invariant_to_vector_and_weight_norms(classifier):
    cosines = classifier(torch.tensor([[3.0, 4.0], [300.0, 400.0]]))

    # The last is (3 * 5 + 4 * 12) / (5 * 13).
    assert_close(cosines, torch.tensor([[3 / 5, -4 / 5, 63 / 65]] * 2))


def test_cosine_classifier_returns_zeros_for_zero_vector(classifier):
    assert classifier(torch.zeros(1, 2)).tolist() == [[0, 0, 0]]


def compute_query_weights(queries, support_mask, sigma=HALVING_SIGMA):
    cosines = torch.tensor(queries) @ SUPPORTS.T
    return compute_support_weights(cosines, torch.tensor(support_mask), sigma)


def test_support_weights_are_gaussian_in_distance_to_query():
    # Squared distances (0, 2, 4) give 1 : 1/2 : 1/4, and (2, 0, 2) give 1/2 : 1 : 1/2.
    expected = torch.tensor([[4 / 7, 2 / 7, 1 / 7], [1 / 4, 1 / 2, 1 / 4]])

    assert_close(compute_query_weights([PLUS_X, PLUS_Y], FULL_MASK), expected)


def test_support_weights_apply_mask_per_query():
    weights = compute_query_weights([PLUS_X, PLUS_X], [[False, True, True], [True, False, True]])

    assert_close(weights, torch.tensor([[0, 2 / 3, 1 / 3], [4 / 5, 0, 1 / 5]]))


def test_support_weights_select_nearest_support_without_underflow_at_small_sigma():
    # With the paper's sigma, exp(-3.2 / 0.02) and exp(-3.6 / 0.02) both underflow in float32.
    weights = compute_query_weights([[-0.6, -0.8]], [[True, True, False]], sigma=0.1)

    assert_close(weights, torch.tensor([[1.0, 0.0, 0.0]]))


def test_support_weights_are_uniform_at_infinite_sigma():
    assert_close(compute_query_weights([PLUS_X], FULL_MASK, math.inf), torch.full((1, 3), 1 / 3))


def test_prototype_similarity_is_cosine_with_weighted_mean_per_query():
    # The prototypes are (0.3, 0.4), (-0.5, 0) and the zero vector.
    weights = torch.tensor([[0.45, 0.4, 0.15], [0.25, 0, 0.75], [0.5, 0, 0.5]])
    cosines = torch.tensor([PLUS_Y, PLUS_X, PLUS_X]) @ SUPPORTS.T

    similarity = compute_prototype_similarity(weights, cosines, SUPPORTS @ SUPPORTS.T)

    assert_close(similarity, torch.tensor([4 / 5, -1, 0]))


def test_class_similarities_use_per_class_prototypes_and_are_zero_for_empty_class():
    support_mask = torch.tensor(
        [[[True, True, False], [False, False, True], [False, False, False]]]
    )
    cosines = torch.tensor([PLUS_X]) @ SUPPORTS.T

    similarities = compute_class_similarities(cosines, SUPPORTS, support_mask, HALVING_SIGMA)

    # The first prototype is (2/3, 1/3).
    assert_close(similarities, torch.tensor([[2 / 5**0.5, -1, 0]]))


@pytest.mark.parametrize(
    ("classifier_weight", "expected"),
    [(1, [0.8, -0.4]), (0.25, [0.2 + 0.3, -0.1 + 0.6]), (0, [0.4, 0.8])],
)
def test_mix_branches_returns_weighted_mean(classifier_weight, expected):
    mixed = mix_branches(torch.tensor([[0.8, -0.4]]), torch.tensor([[0.4, 0.8]]), classifier_weight)

    assert_close(mixed, torch.tensor([expected]))


def test_prototype_loss_is_mean_hinge_against_hardest_negative():
    similarity = torch.tensor([[0.6, 0.8, 0.0], [0.1, 0.7, 0.8], [0.0, 1.0, -1.0]])

    loss = prototype_loss(similarity, torch.tensor([0, 2, 1]), margin=0.5)

    # Squared distance is 2 - 2 cos: (0.8 - 0.4 + 0.5), (0.4 - 0.6 + 0.5), max(0, 0 - 2 + 0.5).
    assert loss.item() == pytest.approx((0.9 + 0.3 + 0) / 3)


def test_prototype_loss_has_gradient_only_for_target_and_hardest_negative_within_margin():
    similarity = torch.tensor([[0.6, 0.8, 0.7], [0.0, 1.0, -1.0]], requires_grad=True)

    prototype_loss(similarity, torch.tensor([0, 1]), margin=0.5).backward()

    # The derivative of 2 - 2 cos, averaged over two queries.
    assert similarity.grad.tolist() == [[-1, 1, 0], [0, 0, 0]]


def test_prototype_loss_and_gradient_are_zero_for_single_class():
    similarity = torch.tensor([[0.3], [-0.9]], requires_grad=True)

    loss = prototype_loss(similarity, torch.tensor([0, 0]), margin=0.5)
    loss.backward()

    assert loss.item() == 0
    assert similarity.grad.tolist() == [[0], [0]]
