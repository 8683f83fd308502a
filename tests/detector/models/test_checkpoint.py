from importlib.resources import files

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from detector.config.model import MODEL_CONFIG_TYPES, ArFsodConfig
from detector.errors import ModelFileError, UnsupportedFormatError
from detector.models import checkpoint
from detector.models.checkpoint import load_model, save_model
from detector.models.few_shot_model import FewShotModel


@pytest.fixture
def model():
    model = FewShotModel(ArFsodConfig(species=("okapi", "雪豹"), attention=False))
    model.species_classifier.supports = torch.rand(6, 768)
    model.species_classifier.support_species = torch.arange(6) % 2
    model.background_suppressor.embeddings = torch.rand(2, 768)
    return model


@pytest.fixture
def model_path(model, tmp_path):
    save_model(model, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_load_model_restores_config_and_weights(model, model_path):
    loaded_model = load_model(model_path)

    assert loaded_model.config == model.config
    torch.testing.assert_close(loaded_model.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_save_model_writes_format_2_tensor_keys(model_path):
    with safe_open(model_path, framework="pt") as file:
        keys = file.keys()

    assert {key.split(".")[0] for key in keys} == {"finder", "base_heads", "scenery", "namer"}
    assert "base_heads.roi_head.from_trunk.weight" in keys
    assert {key.removeprefix("namer.") for key in keys if key.startswith("namer.")} == {
        "bars",
        "classifier.weight",
        "doubts",
        "leeway",
        "log_emphasis",
        "nuisances",
        "stranger_to",
        "strangers",
        "support_species",
        "supports",
    }


def test_load_model_preserves_global_rng_state(model_path):
    rng_state = torch.get_rng_state()
    load_model(model_path)
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:],
        lambda data: data.replace(b"okapi", b"okapy"),
    ],
    ids=["empty", "truncated", "tensor-bit-flip", "header-edit"],
)
def test_load_model_rejects_corrupt_file(model_path, corrupt_bytes):
    model_path.write_bytes(corrupt_bytes(model_path.read_bytes()))
    with pytest.raises(ModelFileError):
        load_model(model_path)


def test_load_model_rejects_unrelated_safetensors_file(tmp_path):
    save_file({"weight": torch.ones(3)}, tmp_path / "other.safetensors")
    with pytest.raises(ModelFileError):
        load_model(tmp_path / "other.safetensors")


def test_load_model_rejects_newer_format_version(model_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with pytest.raises(UnsupportedFormatError, match="newer format"):
        load_model(model_path)


@pytest.mark.parametrize("architecture", MODEL_CONFIG_TYPES)
def test_shipped_checkpoint_is_under_19_mb_with_default_config(architecture):
    path = files("resources") / f"{architecture}-voc.safetensors"
    assert path.stat().st_size <= 19e6
    assert load_model(path).config == MODEL_CONFIG_TYPES[architecture]()
