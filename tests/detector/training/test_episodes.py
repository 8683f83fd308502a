import pytest
import torch
from torch.testing import assert_close

from detector.training.episodes import compute_class_means, sample_episode_supports

# Every category support and box is a different basis vector, so a mean reveals its inputs.
BASIS = torch.eye(6)
CATEGORY_SUPPORTS, VECTORS = BASIS[:2], BASIS[2:]
# View 0 has boxes on axes 2 and 3, view 1 has none, view 2 has axis 4 and view 3 has axis 5.
BOX_COUNTS = [2, 0, 1, 1]
CLASSES = torch.tensor([0, 2, 0, 0])


def sample_episodes(vectors):
    """Return 60 seeded episodes (60, views, supports, axes) for `vectors` (4, axes)."""
    torch.manual_seed(0)
    return torch.stack(
        [
            sample_episode_supports(CATEGORY_SUPPORTS, vectors, CLASSES, BOX_COUNTS)
            for _ in range(60)
        ]
    )


@pytest.fixture(scope="module")
def episodes():
    return sample_episodes(VECTORS)


def collect_nonzero_axes(supports):
    return {
        tuple(axis for axis, value in enumerate(support) if value)
        for support in supports.flatten(0, -2).tolist()
    }


def test_compute_class_means_returns_unit_vectors_and_zeros_for_absent_classes():
    vectors = torch.tensor([[3.0, 0], [0, -2], [0, 4]])

    means = compute_class_means(vectors, torch.tensor([0, 2, 0]), class_count=4)

    assert_close(means, torch.tensor([[0.6, 0.8], [0, 0], [0, -1], [0, 0]]))


@pytest.mark.parametrize(
    ("view_index", "expected_axes"),
    [(0, {(4, 5)}), (1, {(2, 4, 5), (3,)}), (2, {(2, 5), (3,)}), (3, {(2, 4), (3,)})],
)
def test_episode_class_supports_come_only_from_other_views(episodes, view_index, expected_axes):
    assert collect_nonzero_axes(episodes[:, view_index]) == {(0,), (1,)} | expected_axes


def test_episode_always_includes_the_category_supports(episodes):
    assert (episodes[:, :, :2] == CATEGORY_SUPPORTS).all()


def test_episode_supports_are_unit_vectors(episodes):
    # Zero padding for an absent class would affect the maximum over supports.
    assert_close(episodes.norm(dim=3), torch.ones(episodes.shape[:3]))


def test_episode_sometimes_drops_all_available_classes(episodes):
    assert any(collect_nonzero_axes(supports) == {(0,), (1,)} for supports in episodes[:, 1])


@pytest.mark.parametrize("box_counts", [[4], [0, 0]], ids=["single view", "no boxes"])
def test_episode_has_only_category_supports_when_other_views_have_no_boxes(box_counts):
    total = sum(box_counts)

    episode = sample_episode_supports(
        CATEGORY_SUPPORTS, VECTORS[:total], CLASSES[:total], box_counts
    )

    expected = [{(0,), (1,)}] * len(box_counts)
    assert [collect_nonzero_axes(supports) for supports in episode] == expected


def test_episode_supports_backpropagate_only_to_other_views():
    vectors = VECTORS.clone().requires_grad_()

    first_view_supports = sample_episodes(vectors)[:, 0]
    first_view_supports[..., 0].sum().backward()

    assert vectors.grad.any(dim=1).tolist() == [False, False, True, True]
