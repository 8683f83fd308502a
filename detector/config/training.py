"""Hyperparameters of base training, fine-tuning and the species classifier.

None of them is saved in a model file or covered by its digest, so a loaded species classifier uses
the defaults. This module does not load torch.
"""

from dataclasses import dataclass

from detector.config.model import AR_FSOD, OREFSDET


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    # Prediction.
    # Width of the Gaussian support weights. The paper's 0.1 is close to nearest-neighbor
    # classification, and is less accurate on similar bird species.
    prototype_sigma: float = 0.35
    # Weight of the cosine classifier branch. The prototype branch has the remainder.
    classifier_weight: float = 0.5
    species_score_threshold: float = 0.5
    # Negatives cannot lower a probability below this, so most boxes skip that comparison.
    negative_probability_floor: float = 0.2

    # Optimization.
    step_count: int = 20
    batch_size: int = 64
    classifier_learning_rate: float = 2e-4
    feature_scale_learning_rate: float = 3e-3
    prototype_loss_weight: float = 0.2
    triplet_margin: float = 0.4
    contrastive_loss_weight: float = 0.5
    contrastive_temperature: float = 0.2

    # Whitening.
    max_whitening_rank: int = 64
    # A direction with this within-species variance is scaled to 0.7 of its length.
    whitening_variance: float = 0.004
    # Scales the base classes' deviations: thousands of boxes estimate the within-class covariance
    # far better than a few shots.
    base_class_weight: float = 3.0

    # Calibration. The first three are cosine similarities to a many-shot prototype: that of a
    # typical member, that at which another species is equally likely, and that below which an
    # unlabeled embedding is mined as a negative.
    typical_similarity: float = 0.83
    similarity_threshold: float = 0.71
    negative_similarity_threshold: float = 0.56
    # Subtracted from all three, divided by the square root of the shot count.
    one_shot_offset: float = 0.16
    # Added to the similarity to the supports when it is compared with that to the negatives, and
    # divided by the shot count: a one-shot prototype is noisier than one of many negatives.
    negative_margin: float = 0.12
    # Maximum decrease of the threshold, as mined negatives take over rejecting other species.
    known_negatives_offset: float = 0.12
    base_temperature: float = 0.08
    # Pseudo-counts: the bursts that `typical_similarity` is worth, and the mined negatives at which
    # half of `known_negatives_offset` applies.
    prior_burst_count: int = 2
    prior_negative_count: int = 10
    max_mined_negatives: int = 256


DEFAULT_CLASSIFIER_CONFIG = ClassifierConfig()


@dataclass(frozen=True, kw_only=True)
class DetectionLossConfig:
    foreground_iou: float
    proposals_per_view: int = 24
    # Ground-truth boxes join the proposals, with each edge moved by up to this fraction of a side.
    gt_box_jitter: float = 0.14
    # A background RoI is dropped if ignored boxes cover at least this fraction of it.
    ignore_ioa_threshold: float = 0.3


@dataclass(frozen=True, kw_only=True)
class FineTuneConfig:
    step_count: int
    learning_rate: float
    loss: DetectionLossConfig
    views_per_step: int = 4
    # The detector's few steps cannot use more images. The classifier is fitted to every box.
    max_detector_images: int = 60
    # Maximum edge displacement in a box's augmented embeddings, as a fraction of its side.
    box_jitter: float = 0.1
    # A box with less of its area inside a view is ignored in that view.
    min_visible_fraction: float = 0.7
    # An unlabeled detection of the base model with at least this score is ignored by the loss.
    ignore_score_threshold: float = 0.05
    # A rejected box that reaches this cosine similarity to a labeled box shows part of an animal,
    # and is not used as background.
    max_background_similarity: float = 0.55
    max_folds: int = 5
    classifier: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG


@dataclass(frozen=True, kw_only=True)
class BoxRefinerTrainingConfig:
    # The fraction of the base-training views that supplies crops.
    view_fraction: float = 1 / 8
    max_crops_per_view: int = 3
    min_box_pixels: int = 16
    detailed_crop_fraction: float = 0.1
    # Every edge gets Gaussian noise, and a fraction of the edges also a uniform outward offset.
    # Both are relative to the box's side.
    edge_noise_std: float = 0.06
    edge_outlier_fraction: float = 0.3
    max_edge_outlier: float = 0.6
    batch_size: int = 32
    epochs: int = 10
    learning_rate: float = 3e-3


@dataclass(frozen=True, kw_only=True)
class BaseTrainingConfig:
    view_count: int
    loss: DetectionLossConfig
    epochs: int = 3
    seed: int = 0
    # A split of the VOC few-shot benchmark, whose novel classes are excluded from training.
    split: int | None = None
    # Disables the camera-trap augmentations.
    plain_views: bool = False
    batch_size: int = 8
    learning_rate: float = 2e-3
    backbone_learning_rate: float = 3e-4
    weight_decay: float = 0.05
    # Steps between saves of the training state, and between the weights that are averaged.
    checkpoint_interval: int = 100
    # Maximum weight of the background features that are mixed into a view's features.
    max_background_mix: float = 0.4
    # How many of a batch's boxes may be supports. None means all of them.
    max_support_boxes: int | None = None
    # Weight of each batch in the running mean of the category supports.
    support_update_rate: float = 0.05
    box_refiner: BoxRefinerTrainingConfig = BoxRefinerTrainingConfig()


FINE_TUNE_CONFIGS = {
    AR_FSOD: FineTuneConfig(
        step_count=40, learning_rate=7e-5, loss=DetectionLossConfig(foreground_iou=0.5)
    ),
    # This base model transfers less well to camera traps, so it gains more from fine-tuning.
    OREFSDET: FineTuneConfig(
        step_count=80, learning_rate=6e-4, loss=DetectionLossConfig(foreground_iou=0.6)
    ),
}
BASE_TRAINING_CONFIGS = {
    AR_FSOD: BaseTrainingConfig(view_count=12000, loss=FINE_TUNE_CONFIGS[AR_FSOD].loss),
    OREFSDET: BaseTrainingConfig(
        view_count=24000, loss=FINE_TUNE_CONFIGS[OREFSDET].loss, max_support_boxes=5
    ),
}
