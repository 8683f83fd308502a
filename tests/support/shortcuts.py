"""Removes repeated work from the suite, whose tests mostly scan the same few images.

The weights and their outputs are real. A test of the runtimes or of a fine-tune's accuracy requests
the `unmodified_networks` fixture, which turns the networks' shortcuts off.
"""

import hashlib
import os
from dataclasses import replace
from functools import cache

from detector.config.training import FINE_TUNE_CONFIGS

SHORT_STEP_COUNT = 2
# About 400 MB of feature maps.
MAX_MEMOIZED_OUTPUTS = 300

_outputs = {}
_graphs = {}


def disable_disk_flushes(patch):
    """Skip the flushes that protect against power loss. A killed process does not need them."""
    from app.catalogue.database import Catalogue

    open_connection = Catalogue.open_connection

    def open_unsynchronized(catalogue):
        connection = open_connection(catalogue)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    patch.setattr(Catalogue, "open_connection", open_unsynchronized)
    patch.setattr(os, "sync", lambda: None, raising=False)


def shorten_fine_tunes(patch):
    """Train the detection heads for `SHORT_STEP_COUNT` steps. The classifier is fitted in full."""
    for architecture, config in FINE_TUNE_CONFIGS.items():
        patch.setitem(FINE_TUNE_CONFIGS, architecture, replace(config, step_count=SHORT_STEP_COUNT))


def memoize_networks(patch):
    """Compile each base network once per process, and run DINOv2 once for each input."""
    from detector.backbones.dinov2 import Dinov2Backbone
    from detector.backbones.download import PretrainedWeights
    from detector.inference import engine

    get_graph, compile_networks = (
        engine.get_or_create_graph,
        engine.InferenceEngine._compile_networks,
    )
    verify_checksum = PretrainedWeights.verify_checksum

    def get_shared_graph(key, *arguments):
        if key not in _graphs:
            _graphs[key] = get_graph(key, *arguments)
        return _graphs[key]

    def compile_base_networks(self, *arguments):
        # Converting a fine-tuned model's heads takes longer than torch needs for a few images.
        if len(self._heads) == 1:
            compile_networks(self, *arguments)

    def verify_once(weights, path):
        status = path.stat()
        key = weights, status.st_ino, status.st_size, status.st_ctime_ns
        return _get_or_compute(key, lambda: verify_checksum(weights, path))

    patch.setattr(engine, "get_or_create_graph", get_shared_graph)
    patch.setattr(engine, "CompiledNetwork", _compile_once)
    patch.setattr(engine.InferenceEngine, "_compile_networks", compile_base_networks)
    patch.setattr(PretrainedWeights, "verify_checksum", verify_once)
    for name in ("run_frozen_layers", "encode_crops"):
        patch.setattr(Dinov2Backbone, name, _memoize_method(getattr(Dinov2Backbone, name)))


@cache
def _compile_once(*arguments):
    from detector.runtime.openvino_backend import CompiledNetwork

    return CompiledNetwork(*arguments)


def _memoize_method(method):
    import torch
    from torch.utils._pytree import tree_map

    def call_memoized(backbone, images, *arguments, **options):
        def compute_outputs():
            with torch.inference_mode(False):
                return method(backbone, images, *arguments, **options)

        if images.is_cuda:
            return compute_outputs()
        # All torch encoders of one width have the same weights. Compiled ones are shared.
        encoder_key = backbone.width if hasattr(backbone.encoder, "vit") else backbone.encoder
        digest = hashlib.md5(images.numpy().tobytes()).digest()
        key = method, encoder_key, images.shape, digest, *arguments, *options.items()
        return tree_map(torch.clone, _get_or_compute(key, compute_outputs))

    return call_memoized


def _get_or_compute(key, compute):
    value = _outputs.pop(key, None)
    _outputs[key] = value = compute() if value is None else value
    for stale_key in [*_outputs][:-MAX_MEMOIZED_OUTPUTS]:
        _outputs.pop(stale_key, None)
    return value
