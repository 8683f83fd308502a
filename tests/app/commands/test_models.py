"""A `Literal` cannot refer to the detector's constants, so these tests keep the two equal."""

from typing import get_args

from app.commands.common import Architecture
from app.commands.models import BackboneName
from detector.config.model import MODEL_CONFIG_TYPES


def test_model_option_accepts_every_architecture():
    assert get_args(Architecture) == tuple(MODEL_CONFIG_TYPES)


def test_trunk_option_accepts_every_supported_backbone():
    assert set(get_args(BackboneName)) == {
        backbone
        for config_type in MODEL_CONFIG_TYPES.values()
        for backbone in config_type.SUPPORTED_BACKBONES
    }
