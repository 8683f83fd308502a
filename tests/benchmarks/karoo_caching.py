"""Runs each network once per image or crop, however many projects the karoo benchmark trains."""

import hashlib
from dataclasses import replace
from functools import cache

import torch

from detector.config.training import FINE_TUNE_CONFIGS
from detector.inference import crop_embedder
from detector.inference.embedding import CropFeatures
from detector.inference.predictor import Predictor
from detector.layers.boxes import rescale_boxes
from detector.models.survey_classifier import SurveyClassifier
from detector.training import support_set
from tests.benchmarks.caching import load_or_compute


def hash_crop(crop):
    return hashlib.md5(crop.contiguous().numpy().tobytes() + repr(crop.shape).encode()).hexdigest()


def memoize_crop_embeddings(directory):
    """Store the output of DINOv2-base for each crop in `directory`, keyed by its pixels."""
    directory.mkdir(parents=True, exist_ok=True)
    encode_crops = crop_embedder.encode_crops

    def encode_crop(backbone, runtime, crop):
        return load_or_compute(
            directory / hash_crop(crop),
            lambda: encode_crops(backbone, runtime, [crop], False).vectors.cpu(),
        )

    def encode_memoized_crops(backbone, runtime, crops, with_patch_tokens):
        vectors = torch.cat([encode_crop(backbone, runtime, crop) for crop in crops])
        return CropFeatures(vectors, vectors[:0])

    crop_embedder.encode_crops = encode_memoized_crops
    load_backbone = crop_embedder.CropEmbedder.load_backbone
    load_shared = cache(lambda runtime: load_backbone(crop_embedder.CropEmbedder(runtime)))
    crop_embedder.CropEmbedder.load_backbone = lambda self: load_shared(self.runtime)


def memoize_example_features(directory):
    """Store the features of each example image in `directory`, and skip training the detector.

    Every run reuses one scan, so the detector's heads have no effect on its result.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for architecture, config in FINE_TUNE_CONFIGS.items():
        FINE_TUNE_CONFIGS[architecture] = replace(config, max_detector_images=0)
    extract_features = support_set._extract_features

    def extract_memoized_features(labels, predictor, embedder, *arguments):
        key = f"{labels.cache_key.split()[0]} {labels.boxes.tolist()} {predictor.model.config}"
        tensors = load_or_compute(
            directory / hashlib.md5(key.encode()).hexdigest(),
            lambda: extract_features(labels, predictor, None, *arguments),
        )
        if embedder is not None:
            image = labels.load_image()
            boxes = rescale_boxes(labels.boxes, (1, 1), image.shape)
            tensors["crop_embeddings"] = embedder.embed_boxes(image, boxes)
        return tensors

    support_set._extract_features = extract_memoized_features


def share_predictors():
    """Make the predictors of equal base models share their compiled networks."""
    initialize = Predictor.__init__
    attributes_by_key = {}

    def initialize_once(self, model, runtime, *arguments, **options):
        assert not model.config.species, "only base models are identified by their config"
        if (key := (model.config, runtime)) not in attributes_by_key:
            initialize(self, model, runtime, *arguments, **options)
            attributes_by_key[key] = vars(self)
        vars(self).update(attributes_by_key[key])

    Predictor.__init__ = initialize_once


def disable_survey_classifier():
    """Make every model classify each box with its `SpeciesClassifier` alone."""
    SurveyClassifier.is_active = False
