"""Calibration of the int8 activation scales, from the input ranges of DINOv2's linear layers.

Usage: python -m detector.training.int8_calibration VOC_TRAINVAL_DIRECTORY OUTPUT.safetensors
"""

import sys
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from detector.backbones.dinov2 import PATCH_SIZE
from detector.data.voc import read_voc
from detector.data.voc_dataset import VocDataset
from detector.inference.embedding import encode_crops, extract_crops
from detector.inference.engine import load_dinov2
from detector.runtime.devices import Runtime

CROPS_PER_VIEW = 3


def measure_input_ranges(dataset: VocDataset, view_count: int) -> dict[str, Tensor]:
    """Return the per-channel minimum and maximum (2, C) of each linear layer's input, by name.

    The inputs are the first `view_count` views of `dataset`, and crops of their boxes.
    """
    runtime = Runtime.select_device("cpu", "fp32")
    backbone = load_dinov2(runtime)
    ranges: dict[str, Tensor] = {}

    def update_range(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].flatten(0, 1)
        ranges[name] = torch.stack(torch.cat([ranges.get(name, values[:0]), values]).aminmax(dim=0))

    for name, layer in backbone.encoder.named_modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(partial(update_range, name))
    for index in range(view_count):
        image, target = dataset.generate_view(index)
        backbone(image[None])
        boxes = target.boxes[:CROPS_PER_VIEW]
        encode_crops(
            backbone,
            runtime,
            extract_crops(image, boxes, torch.arange(len(boxes)) == 0),
            with_patch_tokens=False,
        )
    return ranges


if __name__ == "__main__":
    voc = VocDataset(read_voc(Path(sys.argv[1]), "trainval"), seed=0, grid_stride=PATCH_SIZE)
    save_file(measure_input_ranges(voc, view_count=400), sys.argv[2])
