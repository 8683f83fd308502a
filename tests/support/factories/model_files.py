"""Writes model files with arbitrary contents and a matching checksum."""

import json
from dataclasses import asdict
from functools import cache

import torch
from safetensors.torch import save_file

from detector.config.model import OreFsDetConfig
from detector.models.checkpoint import (
    FORMAT_VERSION,
    HEADER_KEY,
    compute_state_digest,
    get_stored_tensors,
)
from detector.models.few_shot_model import FewShotModel


@cache
def _build_valid_model():
    model = FewShotModel(OreFsDetConfig(species=("okapi", "bongo")))
    model.species_classifier.supports = torch.eye(4, model.embedding_size)
    model.species_classifier.support_species = torch.arange(4) % 2
    return model


def write_model_file(path, config_overrides=None, tensor_overrides=None):
    """Write a valid two-species model with the overrides applied, and return `path`.

    `tensor_overrides` uses the keys of the file, which differ from those of `state_dict`.
    """
    model = _build_valid_model()
    config = asdict(model.config) | (config_overrides or {})
    tensors = get_stored_tensors(model) | (tensor_overrides or {})
    header = {
        "format": FORMAT_VERSION,
        "config": config,
        "sha256": compute_state_digest(config, tensors),
    }
    contiguous_tensors = {key: tensor.contiguous() for key, tensor in tensors.items()}
    save_file(contiguous_tensors, path, {HEADER_KEY: json.dumps(header)})
    return path
