"""If the GPU is unusable, a scan runs on the CPU and both frontends report the cause."""

import io
from contextlib import redirect_stderr
from types import SimpleNamespace

import pytest
import torch

from app.gui.common.runtime_loader import _create_runtime
from detector.runtime import cuda
from detector.utils.progress import CpuFallback
from tests.support.frontends import GuiFrontend
from tests.support.helpers import write_random_image


def scan_and_get_device_message(frontend, tmp_path):
    """Scan one image, and return the device label of the GUI or the stderr of the CLI."""
    _create_runtime.cache_clear()
    with redirect_stderr(io.StringIO()) as stderr:
        summary = frontend.scan_directory(write_random_image(tmp_path / "source" / "a.jpg").parent)
    assert "Scanned 1 photo" in summary
    if isinstance(frontend, GuiFrontend):
        return frontend.driver.view.job_bar.device_label.text()
    return stderr.getvalue()


def patch_cuda_probe(monkeypatch, has_driver=True, cuda_version="12.8", error_message=None):
    """Simulate an unusable GPU. It is visible to torch only if `error_message` is given."""

    def allocate_ones(*_, device):
        if error_message:
            raise RuntimeError(error_message)
        return torch.ones(1)

    fake_torch = SimpleNamespace(
        cuda=SimpleNamespace(is_available=lambda: error_message is not None),
        get_num_threads=torch.get_num_threads,
        ones=allocate_ones,
        set_num_threads=torch.set_num_threads,
        version=SimpleNamespace(cuda=cuda_version),
    )
    monkeypatch.setattr(cuda, "torch", fake_torch)
    monkeypatch.setattr(cuda, "shutil", SimpleNamespace(which=lambda _: has_driver or None))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"has_driver": False}, "no NVIDIA graphics card"),
        ({"cuda_version": None}, "built without CUDA"),
        ({}, "driver shows no card, or is too old for CUDA 12.8"),
        ({"error_message": "CUDA error: no kernel image is available\nmore"}, "card is too old"),
        ({"error_message": "CUDA error: out of memory"}, "other programs have filled"),
    ],
)
def test_scan_falls_back_to_cpu_and_reports_cause(frontend, tmp_path, monkeypatch, fault, expected):
    patch_cuda_probe(monkeypatch, **fault)
    message = scan_and_get_device_message(frontend, tmp_path)
    assert "The CPU does the work, because" in message
    assert expected in message


def test_scan_with_explicit_cuda_device_fails_on_unsupported_gpu(
    run_cli, project, tmp_path, monkeypatch
):
    patch_cuda_probe(monkeypatch, error_message="no kernel image is available")
    assert "too old" in run_cli("scan", project.directory, tmp_path, "--device", "cuda", fails=True)


def test_scan_halves_batch_size_on_out_of_memory_then_falls_back_to_cpu(
    frontend, tmp_path, monkeypatch, orefsdet_predictor
):
    batch_sizes = []

    def create_predictor(model, runtime, progress):
        if runtime.is_cuda:
            batch_sizes.append(runtime.batch_size)
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return orefsdet_predictor

    monkeypatch.setattr("detector.runtime.devices.diagnose_cuda", lambda: "")
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Fake GPU")
    monkeypatch.setattr("app.workflows.scanning.scan.Predictor", create_predictor)
    assert CpuFallback().message in scan_and_get_device_message(frontend, tmp_path)
    assert batch_sizes == [8, 4, 2, 1]
