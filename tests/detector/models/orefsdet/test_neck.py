import pytest
import torch

from detector.models.orefsdet.neck import NECK_CHANNELS, SeparableNeck

CHANNELS = (3, 5, 7)
ODD_SIZES = [(9, 5), (5, 3), (3, 2)]


@pytest.fixture
def neck():
    torch.manual_seed(0)
    return SeparableNeck(CHANNELS).eval()


def make_random_features(sizes):
    shapes = zip(CHANNELS, sizes, strict=True)
    return [torch.randn(2, channels, *size, requires_grad=True) for channels, size in shapes]


@pytest.mark.parametrize(
    "sizes", [[(8, 12), (4, 6), (2, 3)], ODD_SIZES, [(2, 14), (1, 7), (1, 4)], [(1, 1)] * 3]
)
def test_neck_preserves_even_and_odd_feature_map_sizes(neck, sizes):
    levels = neck(make_random_features(sizes))

    assert [level.shape for level in levels] == [(2, NECK_CHANNELS, *size) for size in sizes]


@pytest.mark.parametrize("is_training", [True, False])
def test_neck_outputs_are_non_negative(neck, is_training):
    # Relationship guidance relies on this to merge all classes into one kernel.
    for level in neck.train(is_training)(make_random_features(ODD_SIZES)):
        assert level.min() >= 0
        assert level.max() > 0


@pytest.mark.parametrize("index", range(3))
def test_neck_level_depends_only_on_its_stage_and_coarser_stages(neck, index):
    features = make_random_features(ODD_SIZES)

    gradients = torch.autograd.grad(neck(features)[index].sum(), features, materialize_grads=True)

    expected = [False] * index + [True] * (3 - index)
    assert [bool(gradient.any()) for gradient in gradients] == expected
