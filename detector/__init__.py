"""Few-shot object detectors as a library that takes image tensors and returns boxes.

This module is the public API, together with `config`, `errors` and `utils`. Its imports are lazy,
so torch is loaded only when one of these names is first used.
"""

lazy from detector.backbones.download import fetch_weights, find_local_weights
lazy from detector.backbones.registry import (
    CROP_EMBEDDER_WEIGHTS,
    REQUIRED_WEIGHTS,
    download_required_weights,
)
lazy from detector.data.voc import read_voc
lazy from detector.evaluation import AveragePrecision, ScoredBox, compute_average_precision
lazy from detector.inference.bursts import BoxGroups, group_boxes, select_key_boxes
lazy from detector.inference.crop_embedder import CropEmbedder
lazy from detector.inference.grad_cam import SpeciesTarget, compute_grad_cam
lazy from detector.inference.identification import (
    classify_boxes,
    predict_probabilities,
    uses_survey,
)
lazy from detector.inference.predictor import Predictor
lazy from detector.models.checkpoint import compute_model_digest, load_model, save_model
lazy from detector.models.few_shot_model import FewShotModel
lazy from detector.models.species_classifier import SpeciesClassifier
lazy from detector.models.survey_classifier import Answers
lazy from detector.runtime.devices import Runtime
lazy from detector.structures import EmbeddedDetections
lazy from detector.training.base_training import train_base_model
lazy from detector.training.clustering.survey_clusters import SurveyClusters
lazy from detector.training.cross_validation import CrossValidationResult
lazy from detector.training.feedback import ReviewFeedback, select_diverse_indices
lazy from detector.training.fine_tune import FineTuneResult, fine_tune
lazy from detector.training.merging import MergeSource, merge_models
lazy from detector.training.support_set import LabeledImage
lazy from detector.training.survey_fit import (
    fit_to_survey,
    merge_survey_examples,
    update_with_answers,
)

__all__ = [
    "CROP_EMBEDDER_WEIGHTS",
    "REQUIRED_WEIGHTS",
    "Answers",
    "AveragePrecision",
    "BoxGroups",
    "CropEmbedder",
    "CrossValidationResult",
    "EmbeddedDetections",
    "FewShotModel",
    "FineTuneResult",
    "LabeledImage",
    "MergeSource",
    "Predictor",
    "ReviewFeedback",
    "Runtime",
    "ScoredBox",
    "SpeciesClassifier",
    "SpeciesTarget",
    "SurveyClusters",
    "classify_boxes",
    "compute_average_precision",
    "compute_grad_cam",
    "compute_model_digest",
    "download_required_weights",
    "fetch_weights",
    "find_local_weights",
    "fine_tune",
    "fit_to_survey",
    "group_boxes",
    "load_model",
    "merge_models",
    "merge_survey_examples",
    "predict_probabilities",
    "read_voc",
    "save_model",
    "select_diverse_indices",
    "select_key_boxes",
    "train_base_model",
    "update_with_answers",
    "uses_survey",
]
