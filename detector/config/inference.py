"""Numeric precisions and the hyperparameters of inference.

A location is one spatial position of the backbone's feature map: a patch token in DINOv2.
"""

from dataclasses import dataclass
from enum import StrEnum

from detector.config.model import AR_FSOD, MIN_DETECTION_SCORE, OREFSDET

# Holds the `PrecisionMode` to use when the caller passes none.
PRECISION_ENV_VAR = "RARECAM_PRECISION"


class PrecisionMode(StrEnum):
    """A requested precision, which `Runtime.select_device` resolves to a `Precision`."""

    AUTO = "auto"
    NO_BF16 = "no-bf16"
    FP32 = "fp32"


class Precision(StrEnum):
    FP32 = "fp32"  # torch, on any device
    FP16 = "fp16"  # torch's mixed precision, on a GPU
    INT8 = "int8"  # OpenVINO: DINOv2's linear layers in int8, all other layers in fp32
    INT8_BF16 = "int8+bf16"  # OpenVINO: DINOv2's linear layers in int8, all other layers in bf16


@dataclass(frozen=True, kw_only=True)
class InferenceConfig:
    """Hyperparameters of a `Predictor`. They are not stored in a checkpoint.

    Fields without a default depend on the architecture: see `INFERENCE_CONFIGS`.
    """

    # Input resolution. The backbone's cost grows with the location count, which follows the image
    # area within these bounds. Camera-trap images reach the maximum.
    pixels_per_location: int = 32 * 32
    min_locations: int = 432
    max_locations: int = 768

    # Proposals and scoring.
    max_proposals: int
    min_objectness: float
    min_score: float = MIN_DETECTION_SCORE
    nms_iou_threshold: float = 0.6
    # Added to the animal logit: most objects in VOC are people, and most at a trap are animals.
    animal_logit_bias: float = 2.0
    # Softens the RoI head, which is overconfident that animals unlike VOC's are background.
    presence_temperature: float = 3.0
    # Multiplies the odds of each score, so that one threshold suits every architecture.
    score_odds_scale: float = 1.0

    # Zoom pass. It covers the boxes that reach `zoom_score_threshold` and whose longer side spans
    # fewer than `small_box_locations`, with square windows of `zoom_grid_size` locations a side.
    zoom_score_threshold: float
    small_box_locations: int = 5
    zoom_grid_size: int = 16
    zoom_factor: float = 2.2
    max_zoom_windows: int = 4
    # Fractions of a window's side: the extent that its boxes may span, and the distance from its
    # border within which a box counts as truncated.
    max_window_fill: float = 0.8
    window_edge_margin: float = 0.015

    # Fusion. The weights are those of the zoom pass and of the fine-tuned heads in a fused score.
    zoom_weight: float = 0.5
    fine_tuned_weight: float
    # Below `nms_iou_threshold`, because two scales seldom agree on the edges of a tiny object.
    match_iou_threshold: float = 0.4
    # The lower bound of the factor by which overlap with a higher-scoring box scales a score.
    min_decay_factor: float = 0.4
    # After fusion, an animal keeps at least this fraction of its base score's excess over the
    # model's threshold.
    score_floor_weight: float = 0.1

    # Embedding. A box below the model's threshold is embedded only if it reaches
    # `crop_score_threshold` and is among the `max_low_score_crops` best of its image.
    crop_score_threshold: float
    max_low_score_crops: int = 8
    # The `max_detailed_crops` best boxes get a high-resolution crop if they reach this score.
    detail_score_threshold: float = 0.4
    max_detailed_crops: int
    # The refiner's weight in a final box. Its errors differ from the detector's, so a blend of
    # the two is more accurate than either.
    refined_box_weight: float = 0.6

    # Category classifier. Besides the embedded boxes, it sees the `max_person_crops` others with
    # the highest person scores, from `PRIVACY_SCORE_THRESHOLD` up.
    max_person_crops: int = 2
    # The probability at which it replaces the detector's category with person or vehicle.
    min_category_probability: float = 0.7
    # Below this probability of showing a person, a box loses person score in proportion.
    full_person_probability: float = 0.7
    # A box with at least this background probability drops below the model's threshold, unless it
    # reaches `max_background_score`. A value of 0 for that leaves every score unchanged.
    min_background_probability: float = 0.8
    max_background_score: float = 0.0


INFERENCE_CONFIGS = {
    AR_FSOD: InferenceConfig(
        max_proposals=100,
        min_objectness=0.0005,
        zoom_score_threshold=0.05,
        fine_tuned_weight=0.5,
        crop_score_threshold=0.05,
        max_detailed_crops=2,
    ),
    OREFSDET: InferenceConfig(
        max_proposals=256,
        min_objectness=0.08,
        # Maps 0.10 to 0.15, where this network retains the trap animals that AR-FSOD retains.
        score_odds_scale=1.59,
        zoom_score_threshold=0.075,
        # Its base model generalizes less to camera traps, so it gains more from fine-tuning.
        fine_tuned_weight=0.7,
        # A crop adds no detection and costs about as much as a whole image.
        crop_score_threshold=0.15,
        max_detailed_crops=1,
        # The classifier takes some distant animals for background, so strong boxes are exempt.
        max_background_score=0.4,
    ),
}
