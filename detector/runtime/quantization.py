"""Static int8 quantization of linear layers, which OpenVINO compiles to integer kernels."""

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional

MAX_LEVEL = 255
# Clipping harms accuracy far more than rounding, so each end of a range gains this fraction.
HEADROOM = 0.1


class Int8Linear(nn.Module):
    """A frozen linear layer with weights quantized per row and inputs quantized per channel.

    The scales are static, so the output for an image does not depend on the rest of its batch.
    """

    def __init__(self, linear: nn.Linear, input_ranges: Tensor, max_weight: int) -> None:
        """Quantize `linear` to integer weights of at most `max_weight` in magnitude.

        `input_ranges` (2, C) holds the minimum and the maximum of each input channel.
        """
        super().__init__()
        weight = linear.weight.detach()
        low, high = input_ranges
        scales = (1 + 2 * HEADROOM) * (high - low).clamp_min(1e-3) / MAX_LEVEL
        # The weights of a channel with a small range would round to 0, so its scale is raised.
        relative_weight = weight / weight.abs().amax(dim=1, keepdim=True)
        importance = relative_weight.abs().amax(dim=0).clamp_min(1e-4)
        scales = scales.maximum((scales * importance).median() / importance)
        zero_points = (MAX_LEVEL / 2 - (low + high) / 2 / scales).round()
        weight_scales = (weight * scales).abs().amax(dim=1, keepdim=True) / max_weight
        quantized = (weight * scales / weight_scales).round()
        self.inverse_scales, self.zero_points = nn.Buffer(1 / scales), nn.Buffer(zero_points)
        self.weight = nn.Buffer(quantized.to(torch.int8))
        self.weight_scales = nn.Buffer(weight_scales)
        self.bias = nn.Buffer(linear.bias.detach() - (quantized * weight_scales) @ zero_points)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` (..., C) to (..., C_out)."""
        return self.compute_output_chunks(inputs, 1)[0]

    def compute_output_chunks(self, inputs: Tensor, count: int) -> list[Tensor]:
        """Map `inputs` (..., C) to `count` chunks (..., C_out / count), with one matmul each."""
        quantized_inputs = torch.fake_quantize_per_tensor_affine(
            inputs * self.inverse_scales + self.zero_points, 1.0, 0, 0, MAX_LEVEL
        )
        chunks = (tensor.chunk(count) for tensor in (self.weight, self.weight_scales, self.bias))
        return [
            functional.linear(quantized_inputs, weight.float() * scales, bias)
            for weight, scales, bias in zip(*chunks, strict=True)
        ]


class _Int8Attention(nn.Module):
    """timm's attention with separate Q, K and V matmuls: splitting a fused one costs 7% more."""

    def __init__(self, qkv: Int8Linear, proj: nn.Module, head_count: int) -> None:
        super().__init__()
        self.qkv, self.proj = qkv, proj
        self.head_count = head_count
        self.head_dim = len(qkv.zero_points) // head_count

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        """Apply self-attention to the `tokens` (1, T, C) of a single image."""
        query, key, value = self.qkv.compute_output_chunks(tokens, 3)
        query, key, value = (
            tensor.reshape(1, -1, self.head_count, self.head_dim).permute(0, 2, 1, 3)
            for tensor in (query * self.head_dim**-0.5, key, value)
        )
        output = (query @ key.transpose(2, 3)).softmax(dim=-1) @ value
        return self.proj(output.permute(0, 2, 1, 3).reshape(1, -1, self.head_count * self.head_dim))


def quantize_linear_layers(
    module: nn.Module, input_ranges: dict[str, Tensor], max_weight: int
) -> None:
    """Replace each linear layer of `module` that has a range (2, C) in `input_ranges`, in place."""
    for name, layer_ranges in input_ranges.items():
        linear = module.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        module.set_submodule(name, Int8Linear(linear, layer_ranges, max_weight))
    for name, layer in [*module.named_modules()]:
        if isinstance(layer, Attention) and isinstance(layer.qkv, Int8Linear):
            module.set_submodule(name, _Int8Attention(layer.qkv, layer.proj, layer.num_heads))
