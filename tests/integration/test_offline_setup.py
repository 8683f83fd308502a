"""Installing the backbone weights without internet access, and the `doctor` command's report."""

import shutil

import pytest
import torch

from detector.backbones import download
from detector.backbones.download import fetch_weights
from detector.backbones.registry import REQUIRED_WEIGHTS
from detector.errors import DetectorError
from detector.runtime import cuda
from detector.utils.progress import ignore_progress


def test_download_from_directory_installs_weights_under_any_file_name(run_cli, weights_directory):
    small_weights, base_weights = REQUIRED_WEIGHTS
    assert "image networks have still to be downloaded" in run_cli("doctor")
    with pytest.raises(DetectorError, match="Cannot download"):
        fetch_weights(small_weights, ignore_progress)
    other_directory = weights_directory / "other"
    other_directory.mkdir()
    (weights_directory / base_weights.local_filename).rename(other_directory / "model (1).bin")

    # A directory from an earlier version holds only the smaller network.
    message = run_cli("download", "--from", weights_directory, fails=True)
    assert f"no valid copy of {base_weights.local_filename}" in message
    assert "download --to" in message
    assert "One image network has still to be downloaded" in run_cli("doctor")

    run_cli("download", "--from", other_directory)
    shutil.rmtree(weights_directory)
    assert "Ready." in run_cli("doctor")


def test_download_from_directory_rejects_corrupt_weights(run_cli, weights_directory):
    path = weights_directory / REQUIRED_WEIGHTS[0].local_filename
    data = path.read_bytes()
    path.unlink()  # It is a hard link to a file that other tests use.
    path.write_bytes(b"corrupted" + data[9:])
    assert "no valid copy" in run_cli("download", "--from", weights_directory, fails=True)
    assert "Not ready" in run_cli("doctor")


def test_download_to_directory_copies_both_networks(run_cli, tmp_path):
    run_cli("download", "--to", tmp_path / "stick")
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "stick").iterdir()}
    assert sizes == {weights.local_filename: weights.size for weights in REQUIRED_WEIGHTS}


def test_fetch_weights_uses_bundled_copies(weights_directory, monkeypatch):
    monkeypatch.setattr(download, "BUNDLED_WEIGHTS_DIRECTORY", weights_directory)
    for weights in REQUIRED_WEIGHTS:
        assert fetch_weights(weights, ignore_progress) == weights_directory / weights.local_filename


def test_doctor_reports_gpu_that_cpu_only_torch_cannot_use(run_cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(cuda.shutil, "which", lambda name: name)
    report = run_cli("doctor")
    assert "built without CUDA, and cannot use the NVIDIA card" in report
    assert torch.__version__ in report
