import pytest
import torch

from detector.backbones.base import FeatureSpec
from detector.config.model import ArFsodConfig
from detector.models.ar_fsod.model import ArFsod
from detector.models.ar_fsod.neck import NECK_CHANNELS, SingleScaleNeck


@pytest.fixture(scope="module")
def neck():
    torch.manual_seed(0)
    return SingleScaleNeck(backbone_channels=6, se_res2net=True).eval()


def test_level_strides_are_half_one_and_two_backbone_strides():
    feature_spec = FeatureSpec(channels=(6,), strides=(14,), grid_stride=14, embedding_channels=6)

    assert ArFsod(ArFsodConfig(), feature_spec, heads_only=True).strides == [7, 14, 28]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((4, 6), [(8, 12), (4, 6), (2, 3)]),
        ((5, 3), [(10, 6), (5, 3), (3, 2)]),
        ((2, 7), [(4, 14), (2, 7), (1, 4)]),
        ((1, 1), [(2, 2), (1, 1), (1, 1)]),
    ],
)
def test_neck_levels_cover_feature_maps_of_odd_sizes(neck, size, expected):
    levels = neck([torch.ones(2, 6, *size)])

    assert [level.shape for level in levels] == [(2, NECK_CHANNELS, *shape) for shape in expected]


def test_finest_level_depends_on_the_coarse_stage(neck):
    finest = neck([torch.ones(1, 6, 3, 3)])[0]

    gradients = torch.autograd.grad(finest.sum(), list(neck.coarse.parameters()))

    assert any(gradient.any() for gradient in gradients)
