"""The networks of a model, prepared for a runtime: fused, cast to fp16, or compiled."""

from collections.abc import Sequence
from importlib.resources import files
from itertools import batched, chain

import torch
from safetensors.torch import load
from torch import Tensor, nn

from detector.backbones.base import FeatureMaps
from detector.backbones.dinov2 import Dinov2Backbone, Dinov2Encoder
from detector.backbones.registry import PRETRAINED_WEIGHTS, load_pretrained_state_dict
from detector.config.inference import InferenceConfig, Precision
from detector.config.model import DINOV2
from detector.errors import DetectorError
from detector.models.checkpoint import compute_state_digest
from detector.models.few_shot_model import FewShotModel
from detector.models.two_stage import RoiForward, TwoStageDetector
from detector.runtime.devices import Runtime
from detector.runtime.openvino_backend import (
    CompiledNetwork,
    ForwardFunction,
    Graph,
    convert_to_graph,
    get_or_create_graph,
    probe_max_int8_weight,
)
from detector.runtime.quantization import quantize_linear_layers
from detector.structures import Detections
from detector.utils.progress import ProgressCallback, ignore_progress

INT8_RANGES_FILENAME = "dinov2-small-ranges.safetensors"
# These 8 of DINOv2's 48 linear layers would cause most quantization error, above all in dim images.
UNQUANTIZED_LAYERS = (
    "0.attn.proj",
    "0.mlp.fc1",
    "0.mlp.fc2",
    "1.attn.proj",
    "1.mlp.fc2",
    "10.mlp.fc2",
    "11.attn.qkv",
    "11.attn.proj",
)
# The rows and columns of the tracing input. Odd sizes keep the trace from specializing on them.
TRACE_GRID_SIZE = (7, 11)


class _DenseNetwork(nn.Module):
    """The layers that run at every location: the neck and each detector's proposal head."""

    def __init__(self, neck: nn.Module, heads: list[TwoStageDetector]) -> None:
        super().__init__()
        self.neck, self.heads = neck, heads
        self._weights = nn.ModuleList(heads)  # exposes them to the tracer and to the cache key

    def forward(self, *features: Tensor) -> list[Tensor]:
        """Map `features` (B, C, h, w) to the levels, then each head's (B, 5, h, w) per level."""
        levels = self.neck([*features])
        return [
            *levels,
            *chain(*(head.run_proposal_head(levels, head.supports[None]) for head in self.heads)),
        ]


class InferenceEngine:
    """Holds the backbone, neck and heads of `model` in the fastest form that `runtime` supports."""

    def __init__(
        self,
        model: FewShotModel,
        runtime: Runtime,
        config: InferenceConfig,
        progress: ProgressCallback,
    ) -> None:
        # A compiled ReLU maps NaN to 0, so every image would be reported as blank.
        if name := model.find_non_finite_weight():
            raise DetectorError(f"The model has invalid numbers in {name}. Train it again.")
        needs_dinov2 = model.backbone is None or model.config.crop_pass
        self.dinov2 = load_dinov2(runtime, progress) if needs_dinov2 else None
        backbone = self.dinov2 if model.backbone is None else model.backbone.fuse_batch_norms()
        assert backbone is not None
        self.backbone: nn.Module = backbone
        self._config = config
        self._heads = [head for head in (model.base_heads, model.detector) if head is not None]
        self._dense: nn.Module = _DenseNetwork(model.detector.neck, self._heads)
        self._roi_forwards: list[RoiForward] = [head.compute_roi_outputs for head in self._heads]
        if runtime.is_compiled:
            self._compile_networks(backbone.FEATURE_SPEC.grid_stride, runtime, progress)

    def run_heads(self, features: FeatureMaps) -> list[list[Detections]]:
        """Return the detections in `features` (B, C, h, w), indexed by head and then by image.

        The base model's heads come first, followed by the fine-tuned heads if there are any.
        """
        levels, *outputs_by_head = self._run_dense_network(features)
        return [
            head(features, levels, self._config, proposal_outputs, roi_forward)
            for head, proposal_outputs, roi_forward in zip(
                self._heads, outputs_by_head, self._roi_forwards, strict=True
            )
        ]

    def _run_dense_network(self, features: FeatureMaps) -> list[list[Tensor]]:
        """Return the levels of `features` (B, C, h, w), then each head's proposal outputs."""
        outputs = self._dense(*features)
        level_count = len(outputs) // (1 + len(self._heads))
        return [[*group] for group in batched(outputs, level_count, strict=True)]

    @torch.no_grad()
    def _compile_networks(
        self, grid_stride: int, runtime: Runtime, progress: ProgressCallback
    ) -> None:
        def compile_network(
            module: nn.Module,
            function: ForwardFunction,
            examples: Sequence[Tensor],
            is_row_wise: bool = False,
        ) -> CompiledNetwork:
            graph = get_or_create_graph(
                compute_state_digest(
                    {"layers": repr(module), "is_row_wise": is_row_wise}, module.state_dict()
                ),
                lambda: convert_to_graph(module, function, examples, is_row_wise),
                progress,
            )
            return CompiledNetwork(graph, runtime.core_count, runtime.uses_bf16, is_row_wise)

        images = _create_trace_input(grid_stride)
        if self.backbone is not self.dinov2:
            self.backbone = compile_network(self.backbone, self.backbone, [images])
        features = self.backbone(images)
        self._dense = compile_network(self._dense, self._dense, features)
        levels = self._run_dense_network(features)[0]
        boxes = torch.tensor([[0.0, 0.0, 9.0, 9.0]] * 3)
        for index, head in enumerate(self._heads):
            roi_inputs, _ = head.extract_roi_inputs(features, levels, [boxes], head.supports[None])
            self._roi_forwards[index] = compile_network(
                head, head.compute_roi_outputs, roi_inputs, is_row_wise=True
            )


def load_dinov2(runtime: Runtime, progress: ProgressCallback = ignore_progress) -> Dinov2Backbone:
    backbone = Dinov2Backbone(load_pretrained_state_dict(DINOV2, progress))
    if runtime.is_compiled:
        backbone.encoder = _compile_encoder(backbone, runtime, progress)
    return move_to_device(backbone, runtime)


def move_to_device(backbone: Dinov2Backbone, runtime: Runtime) -> Dinov2Backbone:
    if runtime.precision is Precision.FP16:
        # Autocast would otherwise cast these weights again for every batch.
        for layer in backbone.modules():
            if isinstance(layer, nn.Linear):
                layer.half()
    return backbone.to(runtime.device)


def _compile_encoder(
    backbone: Dinov2Backbone, runtime: Runtime, progress: ProgressCallback
) -> nn.Module:
    encoder = backbone.encoder
    assert isinstance(encoder, Dinov2Encoder)
    max_weight = probe_max_int8_weight()

    def create_graph() -> Graph:
        input_ranges = load((files("detector.backbones") / INT8_RANGES_FILENAME).read_bytes())
        for name in UNQUANTIZED_LAYERS:
            del input_ranges[f"vit.blocks.{name}"]
        quantize_linear_layers(encoder, input_ranges, max_weight)
        images = _create_trace_input(backbone.FEATURE_SPEC.grid_stride)
        return convert_to_graph(
            encoder, encoder, [images, backbone.get_position_embeddings(images)], is_row_wise=False
        )

    return CompiledNetwork(
        get_or_create_graph(
            f"{PRETRAINED_WEIGHTS[DINOV2].sha256} {max_weight}", create_graph, progress
        ),
        runtime.core_count,
        runtime.uses_bf16,
    )


def _create_trace_input(grid_stride: int) -> Tensor:
    return torch.zeros(1, 3, *(grid_stride * size for size in TRACE_GRID_SIZE), dtype=torch.uint8)
