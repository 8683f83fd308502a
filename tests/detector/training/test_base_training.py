from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from torchvision.ops import box_iou

from detector.backbones.registry import BACKBONE_TYPES
from detector.config.model import (
    ANIMAL,
    AR_FSOD,
    MOBILENET,
    SE_RES2NET,
    VOVNET,
    ArFsodConfig,
    OreFsDetConfig,
)
from detector.config.training import BASE_TRAINING_CONFIGS
from detector.data import voc_dataset
from detector.data.voc import read_voc
from detector.data.voc_dataset import VocDataset
from detector.errors import DetectorError
from detector.inference.predictor import Predictor
from detector.models.checkpoint import load_model, save_model
from detector.training import base_training
from detector.training.base_training import mix_background_features, train_base_model
from detector.utils.progress import ignore_progress
from tests.support.factories.training_data import write_voc_dataset


@pytest.fixture
def voc_images(tmp_path):
    return read_voc(write_voc_dataset(tmp_path), "trainval")


@pytest.fixture
def run_training(voc_images, tmp_path, cpu_runtime):
    """A function that trains in `tmp_path / name`, and returns the saved and reloaded model."""

    def train_and_reload_model(name, model_config, progress=ignore_progress, **overrides):
        config = replace(BASE_TRAINING_CONFIGS[model_config.architecture], **overrides)
        model = train_base_model(
            voc_images, model_config, config, tmp_path / name, cpu_runtime, progress
        )
        save_model(model, tmp_path / f"{name}.safetensors")
        return load_model(tmp_path / f"{name}.safetensors")

    return train_and_reload_model


def test_mix_background_features_changes_some_views_and_preserves_norms():
    torch.manual_seed(0)
    features, background = (
        torch.tensor(vector).view(1, 2, 1, 1).repeat(40, 1, 1, 1) for vector in ([3.0, 0], [0, 3.0])
    )
    max_weight = BASE_TRAINING_CONFIGS[AR_FSOD].max_background_mix

    (mixed,) = mix_background_features([features], [background], max_weight)

    assert_close(mixed.norm(dim=1), features.norm(dim=1))
    assert 10 < (mixed[:, 1] > 0).sum() < 30
    assert (mixed[:, 0] > mixed[:, 1]).all()


@pytest.mark.parametrize(
    "model_config", [ArFsodConfig(), OreFsDetConfig()], ids=["ar-fsod", "orefsdet"]
)
def test_resumed_run_equals_an_uninterrupted_run(run_training, model_config):
    overrides = {"view_count": 3, "epochs": 5, "checkpoint_interval": 2}
    events = []

    def interrupt_at_step_3(stage, done, total):
        if (stage, done) == ("Training", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training("resumed", model_config, interrupt_at_step_3, **overrides)
    with pytest.raises(DetectorError, match="other settings"):
        run_training("resumed", model_config, **overrides | {"view_count": 4})
    resumed = run_training(
        "resumed", model_config, lambda *event: events.append(event), **overrides
    )

    assert events[:3] == [("Training", step, 5) for step in (3, 4, 5)]
    expected = run_training("uninterrupted", model_config, **overrides)
    assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_final_weights_are_averaged_from_the_end_of_the_first_epoch(run_training, tmp_path):
    biases = []

    def record_bias(stage, done, total):
        if stage == "Training":
            state = load_file(tmp_path / "run" / "state.safetensors")
            biases.append(state["model/detector.roi_head.regressor.bias"].clone())

    model = run_training(
        "run", ArFsodConfig(), record_bias, view_count=6, epochs=2, checkpoint_interval=1
    )

    bias = model.detector.roi_head.regressor.bias
    assert len(biases) == 4
    assert_close(bias, sum(biases[1:]) / 3, rtol=0, atol=1e-8)
    assert not torch.equal(bias, biases[-1])


@pytest.mark.parametrize(
    ("config_type", "backbone_name", "is_stem_trainable"),
    [
        (OreFsDetConfig, MOBILENET, False),
        (OreFsDetConfig, VOVNET, True),
        (ArFsodConfig, SE_RES2NET, True),
    ],
)
def test_randomly_initialized_backbone_overfits_one_image(
    run_training,
    voc_images,
    cpu_runtime,
    monkeypatch,
    config_type,
    backbone_name,
    is_stem_trainable,
):
    torch.manual_seed(0)
    initial_weights = timm.create_model(BACKBONE_TYPES[backbone_name].TIMM_NAME).state_dict()
    monkeypatch.setattr(base_training, "load_pretrained_state_dict", lambda *_: initial_weights)
    monkeypatch.setattr(voc_dataset, "augment_as_camera_trap", lambda image, _: image)
    monkeypatch.setattr(voc_dataset, "LAYOUT_WEIGHTS", {"whole": 1})
    monkeypatch.setattr(voc_dataset, "GRID_SIZES", [(6, 8)])
    model_config = config_type(trunk=backbone_name, crop_pass=False, second_look=False)

    model = run_training("run", model_config, view_count=4, epochs=80, checkpoint_interval=1000)

    is_updated = [
        not torch.equal(parameter, initial_weights[name])
        for name, parameter in model.backbone.network.named_parameters()
        if name in initial_weights
    ]
    assert is_updated[0] == is_stem_trainable
    assert is_updated[-1]
    image, target = VocDataset(voc_images, seed=0, grid_stride=16).generate_view(0)
    with torch.no_grad():
        engine = Predictor(model, cpu_runtime.to_fp32()).engine
        ((detections,),) = engine.run_heads(engine.backbone(image[None]))
    assert detections.categories[0] == ANIMAL
    assert box_iou(detections.boxes[:1], target.boxes) > 0.7
