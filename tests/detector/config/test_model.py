from dataclasses import asdict

import pytest

from detector.config.model import (
    AR_FSOD,
    MAX_SPECIES,
    OREFSDET,
    SE_RES2NET,
    VOVNET,
    ArFsodConfig,
    OreFsDetConfig,
    create_model_config,
    parse_model_config,
)
from detector.errors import DetectorError


def test_parse_model_config_restores_species_from_json_list():
    config = OreFsDetConfig(species=("okapi",), guidance=False)

    assert parse_model_config(asdict(config) | {"species": ["okapi"]}) == config


@pytest.mark.parametrize(
    ("values", "error_type", "message"),
    [
        ({"attention": 1}, TypeError, "config.attention must be bool, got 1"),
        ({"trunk": VOVNET}, ValueError, f"config.trunk .* got '{VOVNET}'"),
        ({"threshold": 1.0}, ValueError, "config.threshold .* got 1.0"),
        ({"species": "okapi"}, ValueError, "config.species .* got 'okapi'"),
        ({"species": [7]}, ValueError, r"config.species .* got \[7\]"),
        ({"species": ["a"] * (MAX_SPECIES + 1)}, ValueError, f"at most {MAX_SPECIES}"),
    ],
)
def test_parse_model_config_names_invalid_field_and_value(values, error_type, message):
    with pytest.raises(error_type, match=message):
        parse_model_config(asdict(ArFsodConfig()) | values)


def test_create_model_config_ignores_enabled_blocks_of_other_architectures():
    config = create_model_config(OREFSDET, VOVNET, guidance=False, attention=True)

    assert config == OreFsDetConfig(trunk=VOVNET, guidance=False)


@pytest.mark.parametrize(
    ("backbone", "blocks", "message"),
    [
        (VOVNET, {}, f"cannot run on {VOVNET}"),
        (None, {"dual_scale": False}, "has no dual-scale block"),
        (SE_RES2NET, {"se_res2net": False}, "cannot be disabled"),
    ],
)
def test_create_model_config_rejects_unsupported_combinations(backbone, blocks, message):
    with pytest.raises(DetectorError, match=message):
        create_model_config(AR_FSOD, backbone, **blocks)
