"""Inference time of the peer pipelines' networks, with random weights and no file I/O.

MegaDetector v6-compact is YOLOv10n and v5 is YOLOv5x6, both at 1280. SpeciesNet is
EfficientNetV2-M at 480, run on each animal.
"""

import math
import os
import tempfile
import time
from collections import Counter
from statistics import median

import timm
import torch

from detector.runtime.devices import Runtime

# (Ultralytics config, input stride, repeat count) by detector name.
DETECTORS = {"v6-compact": ("yolov10n.yaml", 32, 7), "v5": ("yolov5x6.yaml", 64, 2)}
LONG_SIDE = 1280
CROP_SIZE = 480


class YoloNetwork(torch.nn.Module):
    def __init__(self, config_name):
        # Stop Ultralytics from using the network and writing settings to the home directory.
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
        os.environ["YOLO_CONFIG_DIR"] = tempfile.gettempdir()
        from ultralytics.nn.tasks import DetectionModel

        super().__init__()
        self.network = DetectionModel(config_name, nc=3, verbose=False).eval().fuse(verbose=False)

    def forward(self, pixels):
        """Return the raw predictions for `pixels` (B, 3, H, W)."""
        return self.network(pixels)[0]


def compute_letterbox_shape(size, stride):
    width, height = size
    return 1, 3, math.ceil(LONG_SIDE * height / width / stride) * stride, LONG_SIDE


def time_torch_network(network, shape, repeat_count):
    """Return the median seconds per input of `shape` in torch fp32, using all cores."""
    pixels = torch.rand(shape)
    seconds = []
    with torch.inference_mode():
        for _ in range(repeat_count + 1):
            start = time.perf_counter()
            network(pixels)
            seconds.append(time.perf_counter() - start)
    return median(seconds[1:])


def time_openvino_network(network, shape, repeat_count, runtime):
    """Return the mean seconds per input of `shape` in OpenVINO, with one input per core."""
    from detector.runtime.openvino_backend import CompiledNetwork, trace_graph

    pixels = torch.rand(shape)
    graph = trace_graph(network, lambda x: [network(x)], [pixels], [[1, *shape[2:], 3]])
    compiled_network = CompiledNetwork(graph, runtime.core_count, runtime.uses_bf16)
    list(runtime.map_in_parallel(compiled_network, [pixels] * runtime.core_count))
    start = time.perf_counter()
    list(runtime.map_in_parallel(compiled_network, [pixels] * runtime.core_count * repeat_count))
    return (time.perf_counter() - start) / (runtime.core_count * repeat_count)


def time_pipelines(sizes, animals_per_image, precision=None):
    """Return each pipeline's mean seconds per image of `sizes`. `precision` selects OpenVINO."""
    torch.manual_seed(0)

    def time_network(network, shape, repeat_count):
        if precision is None:
            return time_torch_network(network, shape, repeat_count)
        return time_openvino_network(
            network, shape, repeat_count, Runtime.select_device("cpu", precision)
        )

    classifier = timm.create_model("tf_efficientnetv2_m", num_classes=2498).eval()
    classifier_seconds = animals_per_image * time_network(
        classifier, (1, 3, CROP_SIZE, CROP_SIZE), 7
    )
    seconds = {}
    for name, (config_name, stride, repeat_count) in DETECTORS.items():
        network = YoloNetwork(config_name)
        shapes = Counter(compute_letterbox_shape(size, stride) for size in sizes)
        detector_seconds = sum(
            count * time_network(network, shape, repeat_count) for shape, count in shapes.items()
        )
        seconds[name] = detector_seconds / len(sizes) + classifier_seconds
    return seconds
