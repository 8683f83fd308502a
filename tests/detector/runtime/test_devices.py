import gc
import subprocess
import sys
import threading
from importlib.util import find_spec
from itertools import count

import pytest
import torch
from torchvision.ops import box_iou

from detector.config.inference import PRECISION_ENV_VAR, Precision
from detector.errors import InvalidPrecisionError
from detector.inference.predictor import Predictor
from detector.runtime.devices import CPU_BATCH_SIZE, PREFETCH_PER_WORKER, Runtime
from detector.utils.progress import CpuFallback
from tests.support.factories.detector_inputs import load_animal_image, load_shipped_model
from tests.support.fake_cuda import CUDA_DEVICE
from tests.support.helpers import PROJECT_ROOT, requires_cuda

pytestmark = pytest.mark.usefixtures("unmodified_networks")


@pytest.mark.skipif(not find_spec("openvino"), reason="requires OpenVINO")
def test_select_device_prefers_argument_then_environment_then_automatic_precision(monkeypatch):
    monkeypatch.delenv(PRECISION_ENV_VAR, raising=False)
    assert Runtime.select_device("cpu").is_compiled
    monkeypatch.setenv(PRECISION_ENV_VAR, "no-bf16")
    assert Runtime.select_device("cpu").precision is Precision.INT8
    assert Runtime.select_device("cpu", "fp32").precision is Precision.FP32


def test_select_device_rejects_unknown_precision(monkeypatch):
    monkeypatch.setenv(PRECISION_ENV_VAR, "int4")
    with pytest.raises(InvalidPrecisionError, match=r"'int4'.*auto or no-bf16 or fp32"):
        Runtime.select_device("cpu")


def test_select_device_falls_back_to_fp32_without_openvino():
    script = """
import sys
sys.modules["openvino"] = None
from detector.runtime.devices import Runtime
print(Runtime.select_device("cpu").precision, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT) == b"fp32"


def test_batch_by_shape_groups_equal_shapes_up_to_batch_size(cpu_runtime):
    shapes = ["wide", "tall", *["wide"] * CPU_BATCH_SIZE]

    batches = [*cpu_runtime.batch_indices_by_shape(shapes)]

    assert batches == [(0, *range(2, CPU_BATCH_SIZE + 1)), (CPU_BATCH_SIZE + 1,), (1,)]


def test_map_in_parallel_preserves_order_and_restores_thread_count(cpu_runtime):
    original_count = torch.get_num_threads()

    results = [
        *cpu_runtime.map_in_parallel(lambda index: (index, torch.get_num_threads()), range(40))
    ]

    assert results == [(index, 1) for index in range(40)]
    new_thread_counts = []
    thread = threading.Thread(target=lambda: new_thread_counts.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert new_thread_counts == [original_count]


def test_map_in_parallel_consumes_bounded_number_of_items(cpu_runtime):
    items = count()
    results = cpu_runtime.map_in_parallel(str, items)

    assert next(results) == "0"
    results.close()

    assert next(items) == PREFETCH_PER_WORKER * cpu_runtime.worker_count + 1


def test_map_in_parallel_raises_in_item_order_and_stops_its_workers(cpu_runtime):
    worker_threads = set()

    def compute_reciprocal(value):
        worker_threads.add(threading.current_thread())
        return 1 / value

    results = cpu_runtime.map_in_parallel(compute_reciprocal, count(-2))

    assert [next(results), next(results)] == [-0.5, -1]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert not any(thread.is_alive() for thread in worker_threads)


def test_retry_on_out_of_memory_halves_batch_and_then_falls_back_to_cpu(cpu_runtime):
    attempts = []
    stages = []

    def fail_on_gpu(runtime):
        attempts.append((runtime.device.type, runtime.batch_size))
        if runtime.is_cuda:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")
        return runtime

    gpu = Runtime(CUDA_DEVICE, Precision.FP16, batch_size=4)
    assert (
        gpu.retry_on_out_of_memory(fail_on_gpu, lambda stage, *_: stages.append(stage))
        == cpu_runtime
    )
    assert attempts == [("cuda", 4), ("cuda", 2), ("cuda", 1), ("cpu", 1)]
    assert stages == [CpuFallback()]
    assert str(stages[0]) == "The GPU is full, so the CPU takes over"
    with pytest.raises(RuntimeError, match="size"):
        gpu.retry_on_out_of_memory(lambda _: torch.zeros(2) + torch.zeros(3))


@requires_cuda
def test_retry_on_out_of_memory_falls_back_from_real_gpu():
    image, gt_box = load_animal_image("rhino")
    gpu = Runtime.select_device("cuda")
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        (detections,) = gpu.retry_on_out_of_memory(
            lambda runtime: Predictor(load_shipped_model(), runtime).detect_objects([image])
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert box_iou(detections.boxes[:1], gt_box) > 0.7
