import pytest
import timm
import torch
from timm.models.res2net import Bottle2neck
from torch import nn

from detector.backbones.convolutional import MobileNetBackbone, SeRes2NetBackbone, VoVNetBackbone
from detector.errors import IncompatibleWeightsError


@pytest.mark.parametrize("backbone_type", [MobileNetBackbone, SeRes2NetBackbone, VoVNetBackbone])
def test_backbone_matches_timm_features_with_and_without_fused_batch_norms(backbone_type):
    torch.manual_seed(0)
    reference = timm.create_model(backbone_type.TIMM_NAME)
    backbone = backbone_type().eval()
    images = torch.randint(256, (2, 3, 80, 112)).byte()
    with torch.no_grad():
        for module in reference.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1
                nn.init.uniform_(module.weight, 0.2, 0.6)  # makes the residual branches nonzero
        reference(backbone.normalize_images(images))  # sets the running statistics
        expected = reference.eval().forward_intermediates(backbone.normalize_images(images), 3)[1]
        backbone.load_pretrained_weights(reference.state_dict())
        for features in (backbone(images), backbone.fuse_batch_norms()(images)):
            torch.testing.assert_close(features, expected, atol=2e-3, rtol=1e-3)
    feature_spec = backbone_type.FEATURE_SPEC
    assert tuple(feature_map.shape[1] for feature_map in features) == feature_spec.channels
    assert feature_spec.get_input_size(features) == (80, 112)


def test_se_res2net_has_trainable_se_layer_in_every_block():
    torch.manual_seed(0)
    backbone = SeRes2NetBackbone()
    reference = timm.create_model(SeRes2NetBackbone.TIMM_NAME, zero_init_last=False)
    backbone.load_pretrained_weights(reference.state_dict())

    backbone(torch.randint(256, (2, 3, 64, 64)).byte())[-1].square().sum().backward()

    se_layers = [module.se for module in backbone.modules() if isinstance(module, Bottle2neck)]
    assert len(se_layers) == 16
    assert all(layer.fc1.in_channels == 16 * layer.fc1.out_channels for layer in se_layers)
    assert all(layer.fc2.weight.grad.any() for layer in se_layers)


@pytest.mark.parametrize("backbone_type", [SeRes2NetBackbone, VoVNetBackbone])
def test_load_pretrained_weights_rejects_other_network(backbone_type):
    state_dict = timm.create_model(MobileNetBackbone.TIMM_NAME).state_dict()

    with pytest.raises(IncompatibleWeightsError, match=f"do not fit {backbone_type.TIMM_NAME}"):
        backbone_type().load_pretrained_weights(state_dict)
