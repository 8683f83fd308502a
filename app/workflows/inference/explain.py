"""Grad-CAM heatmaps and nearest training examples for detections."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from app.catalogue.queries.models import (
    find_current_model_id,
    get_output_species,
    get_support_boxes,
)
from app.domain.models import ExplanationSummary, SupportBox
from app.domain.records import Box, ResultBox
from app.errors import UserError
from app.media import images, rendering
from app.workflows.export.heatmap import save_heatmap, validate_heatmap_path
from app.workflows.inference.classify import ImageClassifier
from app.workflows.inference.predictor_cache import PredictorCache
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.models.burst_groups import load_embedded_bursts
from app.workflows.models.loading import (
    embed_image_box,
    load_model_pair,
    load_registered_model,
    to_box_tensor,
    to_detection_records,
    to_image_tensor,
)
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import Project
from detector import (
    Predictor,
    Runtime,
    SpeciesTarget,
    compute_grad_cam,
    predict_probabilities,
    uses_survey,
)
from detector.config.model import CROP_EMBEDDING_SIZE
from detector.utils.progress import ProgressCallback, ignore_progress

MAX_SIMILAR_EXAMPLES = 3


@dataclass(frozen=True)
class Explanation:
    heatmap: Image.Image  # 8-bit grayscale, covering the whole image
    probability: float | None  # of the requested species, as in the results
    examples: list[SupportBox]  # of that species' most similar supports


def explain_image(
    project: Project,
    image_path: Path,
    output_path: Path,
    runtime: Runtime,
    progress: ProgressCallback = ignore_progress,
    architecture: str | None = None,
    overwrite: bool = False,
) -> ExplanationSummary:
    """Save the Grad-CAM of the highest-scoring detection in `image_path` as a PNG file."""
    _, image = images.read_image(image_path)
    validate_heatmap_path(project, output_path, overwrite)
    detection_model, current_model = load_model_pair(project, architecture)
    predictor = Predictor(detection_model, runtime.to_fp32(), progress)
    classifier = current_model.get_classifier(predictor)
    (detections,) = predictor.detect_objects([to_image_tensor(image)])
    if not len(detections.boxes):
        raise UserError(f"The model finds nothing in {image_path}. Choose a photo with an animal.")
    top_detection = to_detection_records(detections, image)[0]
    label = top_detection.category
    target = None
    names = ImageClassifier(current_model, predictor, progress).classify_animals(image, detections)
    if classifier is not None and (name := names.get(0)) and name.is_accepted:
        label, target = name.species.name, SpeciesTarget(classifier, name.species_index)
    heatmap = _compute_heatmap(predictor, image, top_detection.box, target)
    save_heatmap(
        project,
        image,
        heatmap,
        top_detection.box,
        rendering.DEFAULT_OPACITY,
        output_path,
        overwrite,
    )
    return ExplanationSummary(
        label,
        top_detection.score,
        is_below_threshold=top_detection.score < detection_model.config.threshold,
    )


def explain_box(
    cache: PredictorCache,
    result_box: ResultBox,
    detector_model_id: int | None,
    species: str | None,
    runtime: Runtime,
) -> Explanation:
    """Explain the current model's score for `species` in `result_box`.

    If that model has no such species, explain the detection by `detector_model_id` instead.
    """
    with cache.project.catalogue.begin_read() as session:
        model_id = find_current_model_id(session)
        outputs = get_output_species(session, model_id) if model_id else {}
        support_boxes = get_support_boxes(session, model_id) if model_id else []
    predictor, classifier = cache.get_explainer(detector_model_id, model_id, runtime)
    image = load_image(cache.project, result_box.image_id)
    species_names = [output.name if output else "" for output in outputs.values()]
    if classifier is None or species not in species_names:
        return Explanation(_compute_heatmap(predictor, image, result_box.box, None), None, [])
    species_index = species_names.index(species)
    embedding = embed_image_box(predictor, image, result_box.box)
    probability = result_box.species_score
    if probability is None or result_box.nearest_species != species:
        assert model_id is not None
        probability = float(
            compute_box_probabilities(cache.project, model_id, result_box, embedding)[species_index]
        )
    similarities = (classifier.supports @ embedding).masked_fill(
        classifier.support_species != species_index, -torch.inf
    )
    heatmap = _compute_heatmap(
        predictor, image, result_box.box, SpeciesTarget(classifier, species_index)
    )
    return Explanation(heatmap, probability, _find_nearest_examples(support_boxes, similarities))


def compute_box_probabilities(
    project: Project, model_id: int, result_box: ResultBox, embedding: torch.Tensor
) -> torch.Tensor:
    """Return the probabilities (K,) of `result_box`, of which the results store only the highest.

    They come from the stored embeddings of its burst. A drawn box has only its `embedding` (D,).
    """
    model = load_registered_model(project, model_id).classifier_model
    snapshot = project.snapshot_cache.get_snapshot()
    burst_ids = snapshot.bursts.ids[result_box.image_id :][:1]
    boxes = BurstBoxes.from_snapshot(snapshot, burst_ids)
    bursts = project.run_query(load_embedded_bursts, boxes, model)
    rows = np.flatnonzero(bursts.boxes["detection_id"] == result_box.detection_id)
    if len(rows) and uses_survey(model):
        groups = bursts.compute_groups()
        descriptors = groups.descriptors[groups.group_indices[rows]]
        return predict_probabilities(model, descriptors)[0] * groups.link_weights[rows]
    embeddings = bursts.embeddings[rows] if len(rows) else embedding[None].cpu()
    return predict_probabilities(model, functional.pad(embeddings, (0, CROP_EMBEDDING_SIZE)))[0]


def _find_nearest_examples(
    support_boxes: list[SupportBox | None], similarities: torch.Tensor
) -> list[SupportBox]:
    """Return the distinct `support_boxes` with the highest finite `similarities` (S,)."""
    indices = similarities.argsort(descending=True)[: int(similarities.isfinite().sum())].tolist()
    examples = dict.fromkeys(support_boxes[index] for index in indices if support_boxes)
    return list(filter(None, examples))[:MAX_SIMILAR_EXAMPLES]


def _compute_heatmap(
    predictor: Predictor, image: images.DecodedImage, box: Box, target: SpeciesTarget | None
) -> Image.Image:
    heatmap = compute_grad_cam(predictor, to_image_tensor(image), to_box_tensor(image, box), target)
    return Image.fromarray((255 * heatmap).byte().numpy())
