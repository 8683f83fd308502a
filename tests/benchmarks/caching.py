"""Reuse of weights, features and results across the models of one benchmark."""

import hashlib
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from detector.inference import engine
from detector.models.few_shot_model import FewShotModel
from detector.utils.atomic_io import write_atomically


def override_config(base_model, **overrides):
    """Return a model that shares the detection weights of `base_model` under a changed config."""
    config = replace(base_model.config, **overrides)
    if config == base_model.config:
        return base_model
    model = FewShotModel(config).eval()
    model.backbone = base_model.backbone
    model.detector = base_model.detector
    return model


def load_or_compute(path, compute):
    """Return the value saved at `path`, first saving `compute()` there if it does not exist."""
    if not path.exists():
        with write_atomically(path) as temporary_path:
            torch.save(compute(), temporary_path)
    return torch.load(path)


class TensorStore:
    """A mapping from keys to tensors or lists of tensors, stored in `directory` as fp16."""

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory

    def __contains__(self, key):
        return (self.directory / key).exists()

    def __getitem__(self, key):
        return tree_map(Tensor.float, torch.load(self.directory / key))

    def __setitem__(self, key, tensors):
        with write_atomically(self.directory / key) as temporary_path:
            torch.save(tree_map(Tensor.half, tensors), temporary_path)


def memoize_backbone(runtime, cache):
    """Make every later predictor share one DINOv2, whose outputs are memoized in `cache`."""

    def memoize_method(method):
        def call_memoized_method(pixels, *args, **kwargs):
            digest = hashlib.md5(pixels.cpu().contiguous().numpy())
            digest.update(repr((pixels.shape, args, kwargs, runtime.precision)).encode())
            if (key := digest.hexdigest()) not in cache:
                cache[key] = method(pixels, *args, **kwargs)
            return deepcopy(cache[key])

        return call_memoized_method

    backbone = engine.load_dinov2(runtime)
    backbone.forward = memoize_method(backbone.forward)
    backbone.encode_crops = memoize_method(backbone.encode_crops)
    engine.load_dinov2 = lambda *_: backbone
