import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from detector.layers.se_res2net import create_residual_block

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4


@pytest.fixture
def block():
    """A block with 16 channels, four groups, zeroed convolutions and identity batch norms."""
    block = create_residual_block(16, se_res2net=True).eval().requires_grad_(False)
    for module in block.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.fill_(1)
            module.running_var.fill_(1 - module.eps)
        elif isinstance(module, nn.Conv2d):
            for parameter in module.parameters():
                parameter.zero_()
    return block


def capture_group_outputs(block, features):
    """Return the first channel of each group (4, H, W) at the input of the last convolution."""
    captured_inputs = []
    block.conv3.register_forward_pre_hook(lambda _, inputs: captured_inputs.append(inputs[0]))
    block(features)
    return captured_inputs[0][0, :: block.width]


def test_res2net_group_adds_previous_group_output_before_convolution(block):
    for group, value in enumerate([1, 10, 100, 1000]):
        block.conv1.weight[group * block.width, 0] = value
    for convolution, gain in zip(block.convs, [2, 3, 5], strict=True):
        convolution.weight[0, 0, 1, 1] = gain

    groups = capture_group_outputs(block, torch.ones(1, 16, 1, 1))

    # 2 * 1, then 3 * (10 + 2), then 5 * (100 + 36). The last group has no convolution.
    assert groups.flatten().tolist() == pytest.approx([2, 36, 680, 1000])


def test_res2net_groups_have_receptive_fields_of_3_5_7_and_1(block):
    for convolution in [block.conv1, *block.convs]:
        convolution.weight.fill_(1)
    impulse = torch.zeros(1, 16, 9, 9)
    impulse[..., 4, 4] = 1

    groups = capture_group_outputs(block, impulse)

    assert (groups > 0).sum(dim=(1, 2)).tolist() == [3 * 3, 5 * 5, 7 * 7, 1]


@pytest.mark.parametrize(("channels", "reduced_channels"), [(64, 4), (192, 12)])
def test_se_layer_reduces_channels_by_16(channels, reduced_channels):
    se_layer = create_residual_block(channels, se_res2net=True).se

    assert (se_layer.fc1.in_channels, se_layer.fc1.out_channels) == (channels, reduced_channels)


def test_se_layer_gates_residual_but_not_shortcut(block):
    # Through the last group, the residual on channels 0 and 1 is twice input channel 0.
    block.conv1.weight[3 * block.width, 0] = 1
    block.conv3.weight[:2, 3 * block.width] = 2
    block.se.fc1.weight[0, 0] = 1
    block.se.fc2.weight[0, 0], block.se.fc2.weight[1, 0] = LN3 / 4, -LN3 / 4
    features = torch.zeros(1, 16, 1, 2)
    features[0, :2, 0] = torch.tensor([[1.0, 3.0], [10.0, -20.0]])

    output = block(features)

    # The residual (2, 6) has a mean of 4, so the gates are 3/4 and 1/4.
    # Channel 0: (1 + 1.5, 3 + 4.5). Channel 1: (10 + 0.5, relu(-20 + 1.5)).
    assert_close(output[0, :2, 0], torch.tensor([[2.5, 7.5], [10.5, 0.0]]))


@pytest.mark.parametrize("se_res2net", [True, False])
def test_residual_block_is_identity_at_initialization(se_res2net):
    features = torch.arange(16.0 * 3 * 5).view(1, 16, 3, 5)

    assert_close(create_residual_block(16, se_res2net)(features), features)
