import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from torchvision.ops import box_iou

from detector.config.inference import Precision
from detector.config.model import MODEL_CONFIG_TYPES
from detector.errors import DetectorError
from detector.inference.engine import load_dinov2
from detector.inference.predictor import Predictor
from detector.runtime.openvino_backend import import_openvino
from tests.support.factories.detector_inputs import load_animal_image, load_shipped_model
from tests.support.helpers import PROJECT_ROOT, require_dataset

pytestmark = pytest.mark.usefixtures("unmodified_networks")

requires_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="requires OpenVINO")


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_nan_features_or_weights_raise_instead_of_reporting_blank(cpu_runtime, architecture):
    model = load_shipped_model(architecture)
    engine = Predictor(model, cpu_runtime.to_fp32()).engine
    features = engine.backbone(torch.zeros(1, 3, 112, 112).byte())
    with pytest.raises(DetectorError, match="invalid numbers"):
        engine.run_heads([torch.nan * feature_map for feature_map in features])
    next(model.detector.neck.parameters()).data.fill_(torch.nan)
    with pytest.raises(DetectorError, match=r"invalid numbers in detector\.neck"):
        Predictor(model, cpu_runtime)


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_fp16_matches_fp32(cpu_runtime, architecture):
    image = load_animal_image("rhino")[0][:, ::3, ::3]

    fp32_result, fp16_result = (
        Predictor(load_shipped_model(architecture), runtime).detect_objects([image])[0]
        for runtime in (cpu_runtime.to_fp32(), replace(cpu_runtime, precision=Precision.FP16))
    )

    assert box_iou(fp32_result.boxes[:1], fp16_result.boxes[:1]) > 0.98
    assert fp16_result.embeddings[0].float() @ fp32_result.embeddings[0].float() > 0.995


@requires_openvino
@pytest.mark.parametrize("max_isa", ["AVX2", "ALL"])
def test_int8_tokens_match_fp32_with_and_without_vnni_and_without_network_access(
    cpu_runtime, max_isa
):
    script = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and 1 / 0)
from torchvision.io import decode_image
from detector.inference.engine import load_dinov2
from detector.runtime.devices import Runtime
runtime = Runtime.select_device("cpu")
crops = decode_image(sys.argv[1])[None, :, :448:2, :448:2]
int8 = load_dinov2(runtime).encode_crops(crops, True)
fp32 = load_dinov2(runtime.to_fp32()).encode_crops(crops, True)
assert sys.modules["openvino_telemetry"] is None
print(float((int8 * fp32).sum() / int8.norm() / fp32.norm()))
"""
    load_dinov2(cpu_runtime.to_fp32())  # downloads the weights on first use
    command = [sys.executable, "-c", script, require_dataset("serengeti") / "pool" / "0001.jpg"]
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": max_isa}
    assert float(subprocess.check_output(command, cwd=PROJECT_ROOT, env=environment)) > 0.985


@requires_openvino
def test_compilation_failure_falls_back_to_torch(monkeypatch, cpu_runtime):
    monkeypatch.setattr(import_openvino().Core, "compile_model", None)
    image, gt_box = load_animal_image("rhino")
    stages = []

    predictor = Predictor(load_shipped_model(), cpu_runtime, lambda stage, *_: stages.append(stage))

    assert "will be slow" in stages[-1]
    assert box_iou(predictor.detect_objects([image])[0].boxes[:1], gt_box) > 0.7
