import pytest
import torch
from torch.testing import assert_close

from detector.inference.engine import load_dinov2

pytestmark = pytest.mark.usefixtures("unmodified_networks")


def test_encode_crops_matches_timm_forward_features(cpu_runtime):
    backbone = load_dinov2(cpu_runtime.to_fp32())
    crops = torch.randint(256, (1, 3, 518, 518), generator=torch.Generator().manual_seed(0)).byte()

    expected = backbone.encoder.vit.forward_features(backbone.normalize_images(crops))

    class_tokens = backbone.encode_crops(crops, with_patch_tokens=False)
    assert_close(class_tokens, expected[:, :1], atol=1e-3, rtol=0)
    assert_close(backbone.encode_crops(crops, with_patch_tokens=True), expected, atol=1e-3, rtol=0)
