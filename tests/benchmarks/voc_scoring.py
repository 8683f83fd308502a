"""Evaluation of one VOC experiment: AP50 of its detections and Qa of its proposals."""

from functools import partial
from statistics import mean

import torch

from detector.data.voc import NOVEL_CLASSES
from detector.evaluation import compute_proposal_quality
from detector.inference.predictor import Predictor
from detector.layers.boxes import compute_ioa, rescale_boxes
from detector.layers.similarity import COSINE_LOGIT_SCALE
from tests.benchmarks.caching import load_or_compute
from tests.benchmarks.voc_experiments import MAIN_EXPERIMENTS
from tests.benchmarks.voc_protocol import compute_ap50_by_class, format_scores, load_image_tensor

IMAGES_PER_CACHE_FILE = 50
MIN_CLASS_SCORE = 1e-4
CONTAINMENT_DECAY = 0.5
QA_PROPOSAL_COUNT = 10


def evaluate_batch(experiment, predictor, images):
    """Return (detections, Qa or None) per image. Ablations get Qa on images of novel classes."""
    tensors = [load_image_tensor(image.path) for image in images]
    needs_quality = experiment not in MAIN_EXPERIMENTS
    qualities = [
        measure_proposal_quality(predictor, tensor, image.boxes)
        if needs_quality and image.has_any_class(NOVEL_CLASSES[experiment.split])
        else None
        for image, tensor in zip(images, tensors, strict=True)
    ]
    return list(zip(predict_all_classes(predictor, tensors), qualities, strict=True))


def evaluate_on_voc(store, experiment, images):
    """Return a table row with the scores of `experiment` on `images`."""
    predictor = Predictor(store.get_fine_tuned_model(experiment), store.runtime)

    def load_or_evaluate_batch(start):
        batch = images[start : start + IMAGES_PER_CACHE_FILE]
        path = store.get_split_directory(experiment) / experiment.name / f"from-{start}.pt"
        return load_or_compute(path, partial(evaluate_batch, experiment, predictor, batch))

    results = []
    starts = range(0, len(images), IMAGES_PER_CACHE_FILE)
    for batch_results in store.runtime.map_in_parallel(load_or_evaluate_batch, starts):
        results += batch_results
        store.progress(f"Split {experiment.split}, {experiment.name}", len(results), len(images))
    scores = compute_ap50_by_class(images, [detections for detections, _ in results])
    cells = [f"split {experiment.split}", experiment.name, format_scores(scores, experiment.split)]
    if qualities := [quality for _, quality in results if quality is not None]:
        cells.append(f"Qa {mean(qualities):.3f}")
    return " | ".join(cells)


@torch.no_grad()
def predict_all_classes(predictor, images):
    """Yield class indices (M,), xyxy boxes (M, 4) and scores (M,) for each image (3, H, W).

    The model is trained on every class, so each box gets a score in all of them.
    """
    batch = predictor.detect_objects(images)
    classifier = predictor.model.species_classifier
    embeddings = torch.cat([detections.embeddings for detections in batch]).to(classifier.supports)
    support_mask = classifier.get_support_mask()
    similarities = classifier.compute_branch_similarities(embeddings, support_mask)[0].cpu()
    box_counts = [len(detections.embedded_indices) for detections in batch]
    for detections, cosines in zip(batch, similarities.split(box_counts), strict=True):
        embedded = detections[detections.embedded_indices]
        # The softmax ranks the classes, and the cosine lowers boxes that resemble none of them.
        scores = embedded.scores[:, None] * (COSINE_LOGIT_SCALE * cosines).softmax(dim=1) * cosines
        scores = decay_contained_scores(embedded.boxes, scores)
        rows, classes = (scores >= MIN_CLASS_SCORE).nonzero().T
        yield classes, embedded.boxes[rows], scores[rows, classes]


def decay_contained_scores(boxes, scores):
    """Decay `scores` (N, K) by how far each of `boxes` (N, 4) lies in a higher-scoring box."""
    if not len(boxes):
        return scores
    containment = compute_ioa(boxes, boxes)[..., None] * (scores > scores[:, None])
    return scores * (1 - CONTAINMENT_DECAY * containment.amax(dim=1))


@torch.no_grad()
def measure_proposal_quality(predictor, image, gt_boxes):
    """Return Qa of the fine-tuned heads on `image` (3, H, W), given xyxy `gt_boxes` (G, 4)."""
    detector = predictor.model.detector
    features = predictor.multiscale.extract_full_view_features(
        predictor.engine.backbone, predictor.feature_spec.grid_stride, image
    )
    input_size = predictor.feature_spec.get_input_size(features)
    proposals = detector.generate_proposals(detector.neck(features), detector.supports[None])
    boxes, top_indices = proposals.select_top_proposals(0, input_size, QA_PROPOSAL_COUNT)
    boxes = rescale_boxes(boxes, input_size, image.shape)
    scores = proposals.logits[0, top_indices].sigmoid()
    return compute_proposal_quality(boxes.cpu(), scores.cpu(), gt_boxes)
