"""Single-change variants of VOC split 1, which test why a block of AR-FSOD gains nothing.

These results inform design choices, so they are scored on trainval images, never on test images.
"""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import torch
from torch.nn import functional

from detector.config.model import ANIMAL, AR_FSOD, CATEGORIES
from detector.config.training import FINE_TUNE_CONFIGS
from detector.data.voc import NOVEL_CLASSES
from detector.models.ar_fsod.heads import correlate_supports
from tests.benchmarks.voc_experiments import Experiment, ModelStore
from tests.benchmarks.voc_protocol import MAX_SHOTS, sample_shots
from tests.benchmarks.voc_scoring import evaluate_on_voc

NOVEL_IMAGE_COUNT = 800
BASE_IMAGE_COUNT = 700
CROP_WEIGHT_TARGET = "detector.inference.embedding.CLASS_TOKEN_WEIGHT"
DEFAULT_CONFIG = FINE_TUNE_CONFIGS[AR_FSOD]


@dataclass(frozen=True)
class Trial(Experiment):
    overrides: dict = field(default_factory=lambda: {"crop_pass": False})
    # Replacement values by `mock.patch` target, for changes that no config expresses.
    patches: dict = field(default_factory=dict)
    has_random_supports: bool = False


def _create_gate_trials(gain):
    def correlate_with_gain(query, supports):
        """Correlate `query` (B, C, H, W) with the trained `supports` (B, K, C), times `gain`."""
        # A split trains no person or vehicle support, and their random values would add noise.
        trained = torch.cat([supports[:, ANIMAL, None], supports[:, len(CATEGORIES) :]], dim=1)
        return correlate_supports(query, gain * trained)

    trial = Trial(
        f"gate x{gain}",
        base_name=f"gate{gain}",
        patches={"detector.models.ar_fsod.heads.correlate_supports": correlate_with_gain},
    )
    return trial, replace(trial, name=f"{trial.name}, random", has_random_supports=True)


def _create_sigma_trial(name, sigma):
    classifier = replace(DEFAULT_CONFIG.classifier, prototype_sigma=sigma)
    return Trial(name, fine_tune_config=replace(DEFAULT_CONFIG, classifier=classifier))


TRIALS = [
    Trial("default"),
    Trial(
        "no zero-initialized residuals",
        base_name="no-zero-init",
        patches={"timm.models.res2net.Bottle2neck.zero_init_last": lambda _: None},
    ),
    Trial("random supports", has_random_supports=True),
    *_create_gate_trials(8),
    *_create_gate_trials(32),
    _create_sigma_trial("sigma 0.1", 0.1),
    _create_sigma_trial("unweighted means", torch.inf),
    Trial("crop weight 0.8", overrides={}),
    Trial("crop weight 0.2", overrides={}, patches={CROP_WEIGHT_TARGET: 0.2}),
    Trial("zoom pass", overrides={"crop_pass": False, "second_look": True}),
    Trial(
        "longer fine-tune",
        fine_tune_config=replace(
            DEFAULT_CONFIG, step_count=400, learning_rate=3e-4, max_detector_images=200
        ),
    ),
]


class _TrialModelStore(ModelStore):
    def get_fine_tuned_model(self, experiment):
        model = super().get_fine_tuned_model(experiment)
        if experiment.has_random_supports:
            torch.manual_seed(0)
            for heads in (model.detector, model.base_heads):
                heads.supports = functional.normalize(torch.randn_like(heads.supports))
        return model

    def get_base_class_statistics(self, experiment, predictor):
        # The cached statistics are valid only for the default embedding.
        if CROP_WEIGHT_TARGET in experiment.patches:
            return self.compute_base_class_statistics(experiment, predictor)
        return super().get_base_class_statistics(experiment, predictor)


def evaluate_trial(store, trial):
    """Return a table row with the scores of `trial` on trainval images that gave no shot."""
    shots = sample_shots(store.trainval_images, MAX_SHOTS)
    shot_paths = {image.load_image.args[0] for image in shots}
    held_out = [image for image in store.trainval_images if image.path not in shot_paths]
    novel_classes = NOVEL_CLASSES[trial.split]
    novel_images = [image for image in held_out if image.has_any_class(novel_classes)]
    base_images = [image for image in held_out if not image.has_any_class(novel_classes)]
    images = novel_images[:NOVEL_IMAGE_COUNT] + base_images[:BASE_IMAGE_COUNT]
    with ExitStack() as stack:
        for target, value in trial.patches.items():
            stack.enter_context(patch(target, value))
        return evaluate_on_voc(_TrialModelStore(**vars(store)), trial, images)
