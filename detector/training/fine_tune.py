"""Fine-tuning of a base model on the user's boxes, with the backbone and the neck frozen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.model import CATEGORIES
from detector.config.training import FINE_TUNE_CONFIGS, FineTuneConfig
from detector.errors import DetectorError
from detector.inference.crop_embedder import CropEmbedder
from detector.inference.predictor import Predictor
from detector.models.few_shot_model import FewShotModel
from detector.models.two_stage import TwoStageDetector
from detector.runtime.devices import Runtime
from detector.training.classifier_fit import BaseClassStatistics, SupportEmbeddings, fit_classifier
from detector.training.cross_validation import CrossValidationResult, cross_validate_classifier
from detector.training.episodes import compute_class_means
from detector.training.feedback import ReviewFeedback
from detector.training.losses import Losses, compute_detection_losses
from detector.training.optimization import OptimizationLoop
from detector.training.support_set import LabeledImage, TrainingView, encode_images
from detector.training.survey_fit import collect_examples
from detector.utils.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class FineTuneResult:
    model: FewShotModel
    cross_validation: list[CrossValidationResult]  # one per species
    # For each support of the species classifier, the index of its box. The labeled images' boxes
    # are numbered first, and then those confirmed in review.
    support_box_indices: list[int]


def fine_tune(
    predictor: Predictor,
    images: Sequence[LabeledImage],
    species: Sequence[str],
    *,
    unlabeled_embeddings: Tensor | None = None,
    feedback: ReviewFeedback | None = None,
    crop_embedder: CropEmbedder | None = None,
    base_classes: BaseClassStatistics | None = None,
    config: FineTuneConfig | None = None,
    seed: int = 0,
    cache_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    on_loss: Callable[[float, int], object] = lambda *_: None,
) -> FineTuneResult:
    """Fine-tune a copy of the base model's heads, and fit and cross-validate a species classifier.

    Args:
        predictor: Runs the base model, which is not modified.
        images: The labeled images.
        species: The names that the labels' species indices refer to. Each needs at least one box.
        unlabeled_embeddings: (U, D), of the survey's animals, from which negatives are mined.
        feedback: Additional positives and negatives from review.
        crop_embedder: Also embeds the labeled boxes, for a later `fit_to_survey`.
        base_classes: Statistics of those species that base training included.
        config: Defaults to the architecture's entry in `FINE_TUNE_CONFIGS`.
        seed: Determines the result on the CPU.
        cache_directory: Stores each image's features for the next call.
        progress: Receives each stage's progress.
        on_loss: Receives each detector step's loss, and the total number of steps.
    """
    config = config or FINE_TUNE_CONFIGS[predictor.model.config.architecture]
    labeled_indices = {index for image in images for index in image.species.tolist()}
    labeled_indices.update(*(feedback.confirmed_species if feedback else ()))
    if not species or labeled_indices != set(range(len(species))):
        raise DetectorError(
            f"Every species needs at least one box, but species is {list(species)} and the boxes "
            f"have the species indices {sorted(labeled_indices)}. Draw a box and train again."
        )
    encoded_images = encode_images(
        images, predictor, config, seed, progress, cache_directory, crop_embedder
    )
    decoded_images = [*encoded_images]
    if feedback is not None:
        encoded_images += feedback.to_encoded_images(
            encoded_images, predictor.runtime.device, config.max_background_similarity
        )
    torch.manual_seed(seed)
    model = _initialize_model(predictor.model, species, predictor.runtime.device)
    if views := [view for image in encoded_images for view in image.views]:
        for step, loss in enumerate(
            _train_detector_heads(model.detector, views, config, predictor.runtime), start=1
        ):
            on_loss(loss, config.step_count)
            progress("Training", step, config.step_count)
    empty = encoded_images[0].negative_embeddings[:0]
    model.background_suppressor.embeddings = torch.cat(
        [empty, *(image.negative_embeddings for image in encoded_images if image.labels.is_blank)]
    )
    fit_on_images = partial(
        fit_classifier,
        unlabeled_embeddings=(
            empty
            if unlabeled_embeddings is None
            else unlabeled_embeddings.to(empty).view(-1, empty.shape[1])
        ),
        model_config=model.config,
        config=config.classifier,
        runtime=predictor.runtime,
        base_classes=base_classes,
    )
    model.species_classifier = fit_on_images(encoded_images)
    model.survey_classifier = model.create_survey_classifier()
    if decoded_images:
        model.survey_classifier.examples.set_answers(collect_examples(decoded_images, len(species)))
    return FineTuneResult(
        model=model,
        cross_validation=cross_validate_classifier(
            encoded_images, len(species), fit_on_images, config.max_folds, progress
        ),
        support_box_indices=SupportEmbeddings.from_images(encoded_images).box_indices.tolist(),
    )


def _initialize_model(
    base_model: FewShotModel, species: Sequence[str], device: torch.device
) -> FewShotModel:
    model = FewShotModel(replace(base_model.config, species=tuple(species))).to(device).eval()
    state_dict = base_model.detector.state_dict()
    assert model.base_heads is not None
    model.base_heads.load_state_dict(
        {name: state_dict[name] for name in model.base_heads.state_dict()}
    )
    state_dict["supports"] = functional.pad(state_dict["supports"], (0, 0, 0, len(species)))
    model.detector.load_state_dict(state_dict)
    model.backbone, model.box_refiner = base_model.backbone, base_model.box_refiner
    return model


def _train_detector_heads(
    detector: TwoStageDetector, views: list[TrainingView], config: FineTuneConfig, runtime: Runtime
) -> Iterator[float]:
    for name in detector.FROZEN_MODULES:
        detector.get_submodule(name).requires_grad_(False)
    trainable = [parameter for parameter in detector.parameters() if parameter.requires_grad]
    loop = OptimizationLoop(
        [{"params": trainable, "lr": config.learning_rate}], config.step_count, runtime
    )
    detector.train()
    for _ in range(config.step_count):
        yield loop.run_step(partial(_compute_step_losses, detector, views, config))
    detector.eval()
    with torch.no_grad():
        detector.supports = _compute_supports(detector, views)


def _compute_supports(detector: TwoStageDetector, views: list[TrainingView]) -> Tensor:
    """Return supports (S, D): the base model's for the categories, then each species' mean."""
    if not detector.uses_supports:
        return detector.supports
    vectors = detector.compute_support_vectors(torch.cat([view.support_features for view in views]))
    means = compute_class_means(
        vectors,
        torch.cat([view.targets.classes for view in views]),
        len(detector.supports) - len(CATEGORIES),
    )
    return torch.cat([detector.supports[: len(CATEGORIES)], means])


def _compute_step_losses(
    detector: TwoStageDetector, views: list[TrainingView], config: FineTuneConfig
) -> Losses:
    supports = _compute_supports(detector, views)[None]
    batch = [views[index] for index in torch.randperm(len(views))[: config.views_per_step]]
    # Views differ in size, so each needs a separate forward pass.
    view_losses = [
        compute_detection_losses(
            detector, view.features, view.levels, supports, [view.targets], config.loss
        )
        for view in batch
    ]
    return sum(view_losses, Losses()) / len(batch)
