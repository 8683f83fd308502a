"""Tests of the CUDA code path. Those without `requires_cuda` use a simulated device."""

import threading
import warnings
from dataclasses import replace

import pytest
import torch
from torchvision.ops import box_iou

from detector.config.inference import Precision
from detector.config.model import MODEL_CONFIG_TYPES
from detector.config.training import FINE_TUNE_CONFIGS
from detector.inference.grad_cam import SpeciesTarget, compute_grad_cam
from detector.inference.predictor import Predictor
from detector.layers.boxes import rescale_boxes
from detector.runtime.devices import GPU_BATCH_SIZE, Runtime
from detector.training.fine_tune import fine_tune
from detector.training.support_set import LabeledImage
from tests.support.factories.detector_inputs import load_animal_image, load_shipped_model
from tests.support.fake_cuda import CUDA_DEVICE, FakeCudaMode
from tests.support.helpers import requires_cuda

pytestmark = pytest.mark.usefixtures("unmodified_networks")

GPU_RUNTIME = Runtime(CUDA_DEVICE, Precision.FP32, GPU_BATCH_SIZE)


@pytest.fixture
def fake_cuda(monkeypatch):
    """The simulated device. It is thread-local, so all work is moved to the calling thread."""
    monkeypatch.setattr(
        Runtime, "map_in_parallel", lambda _, function, items: (function(item) for item in items)
    )
    monkeypatch.setattr(Runtime, "run_on_device_thread", lambda _, function: function())
    with FakeCudaMode() as mode:
        yield mode


@pytest.fixture
def zebra_images():
    """Two images of equal shape: one with nine small zebras, and one with a large zebra."""
    image, _ = load_animal_image("zebra")
    tiled_image = image[:, ::3, ::3].repeat(1, 3, 3)[:, : image.shape[1], : image.shape[2]]
    return tiled_image, image


def test_fake_cuda_rejects_mixed_devices_and_counts_synchronizations(fake_cuda):
    layer = torch.nn.Linear(2, 2).to(CUDA_DEVICE)
    with pytest.raises(AssertionError, match="two devices"):
        layer(torch.ones(1, 2))
    layer(torch.ones(1, 2, device=CUDA_DEVICE)).tolist()
    assert fake_cuda.sync_count == 1


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_gpu_batch_matches_per_image_cpu_results(
    cpu_runtime, zebra_images, architecture, fake_cuda
):
    images = [*zebra_images, load_animal_image("rhino")[0], torch.zeros_like(zebra_images[0])]
    cpu_predictor = Predictor(load_shipped_model(architecture), cpu_runtime.to_fp32())

    results = Predictor(load_shipped_model(architecture), GPU_RUNTIME).detect_objects(images)

    for image, detections in zip(images, results, strict=True):
        (expected,) = cpu_predictor.detect_objects([image])
        assert not any(map(fake_cuda.is_on_cuda, vars(detections).values()))
        torch.testing.assert_close(vars(detections), vars(expected), atol=0.02, rtol=0)
    assert fake_cuda.unpinned_image_count == 0


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_synchronization_count_is_independent_of_image_and_box_count(
    zebra_images, architecture, fake_cuda
):
    model = load_shipped_model(architecture)
    predictor = Predictor(model, GPU_RUNTIME)
    assert not any(map(fake_cuda.is_on_cuda, model.parameters()))

    def count_syncs_and_boxes(images):
        fake_cuda.sync_count = 0
        results = predictor.detect_objects(images)
        return fake_cuda.sync_count, sum(len(result.embedded_indices) for result in results)

    single_sync_count, single_box_count = count_syncs_and_boxes(zebra_images[:1])
    batch_sync_count, batch_box_count = count_syncs_and_boxes(2 * zebra_images)
    assert batch_box_count > 2 * single_box_count > 10
    assert 0 < batch_sync_count == single_sync_count < 12


@pytest.mark.usefixtures("fake_cuda")
@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_fine_tune_and_grad_cam_do_not_mix_devices(architecture, monkeypatch):
    image, box = load_animal_image("zebra")
    labeled_images = [
        LabeledImage(lambda: image, rescale_boxes(box, image.shape, (1, 1)), torch.tensor([0])),
        LabeledImage(lambda: 255 - image, box[:0], torch.zeros(0).long(), is_blank=True),
    ]
    base_predictor = Predictor(load_shipped_model(architecture), GPU_RUNTIME)
    # The fused optimizer kernel requires a real GPU.
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)
    config = replace(FINE_TUNE_CONFIGS[architecture], step_count=2)

    model = fine_tune(base_predictor, labeled_images, ["zebra"], config=config).model

    predictor = Predictor(model, GPU_RUNTIME)
    (detections,) = predictor.detect_objects([image])
    assert box_iou(detections.boxes[:1], box) > 0.7
    assert model.species_classifier(detections.embeddings).accepted_mask[0]
    target = SpeciesTarget(model.species_classifier, 0)
    assert compute_grad_cam(predictor, image, box[0], target).max() == 1


def test_workers_share_one_gpu_thread_and_keep_their_autograd_modes():
    def get_thread_and_modes():
        return threading.get_ident(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    def run_in_mode(mode):
        with mode():
            return GPU_RUNTIME.run_on_device_thread(
                lambda: GPU_RUNTIME.run_on_device_thread(get_thread_and_modes)
            )

    modes = [torch.inference_mode, torch.no_grad, torch.enable_grad]
    results = [*GPU_RUNTIME.map_in_parallel(run_in_mode, modes)]
    assert len({thread_id for thread_id, *_ in results}) == 1
    assert [flags for _, *flags in results] == [[False, True], [False, False], [True, False]]
    with pytest.raises(ZeroDivisionError):
        GPU_RUNTIME.run_on_device_thread(lambda: 1 / 0)


def test_gpu_thread_does_not_inherit_worker_thread_count(cpu_runtime):
    (thread_count,) = cpu_runtime.map_in_parallel(
        GPU_RUNTIME.run_on_device_thread, [torch.get_num_threads]
    )

    assert thread_count == torch.get_num_threads()


@requires_cuda
@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_real_gpu_uses_under_3_gb_and_does_not_synchronize_per_box(zebra_images, architecture):
    runtime = Runtime.select_device("cuda")
    predictor = Predictor(load_shipped_model(architecture), runtime)
    image = torch.nn.functional.interpolate(zebra_images[0][None], (1536, 2048))[0]
    batch = [image] * GPU_BATCH_SIZE
    torch.cuda.reset_peak_memory_stats()
    list(runtime.map_in_parallel(predictor.detect_objects, [batch] * runtime.worker_count))
    assert torch.cuda.max_memory_reserved() < 2.5e9  # the driver uses the remainder
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as sync_warnings:
            results = predictor.detect_objects(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(sync_warnings) < sum(len(result.embedded_indices) for result in results) / 2
