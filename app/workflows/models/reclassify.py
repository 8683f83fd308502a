"""Species classification of whole bursts from their stored embeddings, without any image."""

import threading
from collections.abc import Callable, Collection
from contextlib import closing

import numpy as np
import torch

from app.catalogue.database import Session
from app.catalogue.index.chunks import (
    IMAGES_PER_CHUNK,
    find_stale_detections,
    load_chunk,
    update_species_predictions,
)
from app.catalogue.queries.crops import list_cropped_detection_ids
from app.catalogue.queries.detections import replace_species_predictions
from app.domain.filters import BoolArray, IntArray
from app.workflows.models.burst_boxes import BurstBoxes, SignatureCache, mask_classifiable_boxes
from app.workflows.models.burst_groups import EmbeddedBursts, load_embedded_bursts
from app.workflows.models.loading import ProjectModel
from app.workflows.project.lifecycle import Project
from detector import Runtime, classify_boxes, compute_model_digest
from detector.utils.progress import ProgressCallback

CLASSIFICATION_STAGE = "Sorting the scanned photos"
SCORE_DECIMALS = 5
# The columns of a prediction. All are 0 for a box that has none.
_PREDICTION_FIELDS = ("output_id", "species_score", "is_accepted")


def classify_images(
    session: Session, image_ids: Collection[int], project_model: ProjectModel
) -> None:
    """Name the new detections of `image_ids` provisionally, in the caller's transaction.

    A running scan has incomplete bursts, so each image stands for one. `reclassify_detections`
    replaces these results.
    """
    for chunk_index in {image_id // IMAGES_PER_CHUNK for image_id in image_ids}:
        stale_ids = find_stale_detections(session, chunk_index, project_model.outputs, [*image_ids])
        (columns,) = load_chunk(session, chunk_index, "boxes")
        rows = np.flatnonzero(
            mask_classifiable_boxes(columns) & np.isin(columns["detection_id"], stale_ids)
        )
        if len(rows):
            rows = rows[np.argsort(columns["image_id"][rows], kind="stable")]
            boxes = BurstBoxes.from_rows(columns, rows, columns["image_id"][rows].astype(np.int64))
            bursts = load_embedded_bursts(session, boxes, project_model.model)
            _store_predictions(session, chunk_index, _classify_bursts(boxes, bursts, project_model))


def reclassify_detections(
    project: Project,
    project_model: ProjectModel,
    progress: ProgressCallback,
    refit_model: Callable[[int, int], ProjectModel] | None = None,
) -> int:
    """Classify the bursts that `project_model` has not classified as they now are.

    A scan passes `refit_model`, which takes the classified and the total burst count, and returns
    the model for the other bursts. The classified ones keep their predictions until a call without
    `refit_model`. Return the number of images whose predictions changed.
    """
    progress(CLASSIFICATION_STAGE, 0, 0)
    boxes = BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot())
    if not project_model.outputs:
        return _store_changes(project, boxes, _clear_predictions(boxes), progress)
    cropped_ids = project.run_query(list_cropped_detection_ids)

    def compute_signatures(boxes: BurstBoxes) -> IntArray:
        return boxes.compute_signatures(
            boxes["detection_id"] * np.int64(2) + np.isin(boxes["detection_id"], cropped_ids),
            boxes["output_id"].astype(np.int64) << 32 | boxes["species_score"].view(np.int32),
        )

    def open_cache(model: ProjectModel, allows_earlier_fits: bool) -> SignatureCache:
        key = f"{compute_model_digest(model.classifier_model)} {[*model.outputs]}"
        return SignatureCache(
            project.cache_directory / "classified-bursts",
            f"{key} or earlier" if allows_earlier_fits else key,
        )

    cache = open_cache(project_model, allows_earlier_fits=False)
    signatures = compute_signatures(boxes)
    finished_mask = cache.mask_finished(signatures)
    if refit_model is not None:
        finished_mask |= open_cache(project_model, True).mask_finished(signatures)
    if finished_mask.all():
        return 0
    if refit_model is not None:
        project_model = refit_model(int(finished_mask.sum()), len(finished_mask))
        cache = open_cache(project_model, allows_earlier_fits=bool(finished_mask.any()))
        # Saved first, so that a cancelled scan does not reclassify them when it is resumed.
        cache.save_finished(signatures[finished_mask])
    stale_boxes = boxes.select_bursts(~finished_mask)
    predicted_boxes = _classify_in_parallel(project, stale_boxes, project_model, progress)
    image_count = _store_changes(project, stale_boxes, predicted_boxes, progress)
    cache.save_finished(np.append(signatures[finished_mask], compute_signatures(predicted_boxes)))
    return image_count


def _classify_in_parallel(
    project: Project, boxes: BurstBoxes, project_model: ProjectModel, progress: ProgressCallback
) -> BurstBoxes:
    # One worker classifies while another reads. Two readers would only contend for the GIL.
    catalogue_lock = threading.Lock()

    def classify_batch(batch: BurstBoxes) -> BurstBoxes:
        with catalogue_lock:
            bursts = project.run_query(load_embedded_bursts, batch, project_model.model)
        return _classify_bursts(batch, bursts, project_model)

    batches = []
    runtime = Runtime(torch.device("cpu"))
    with closing(runtime.map_in_parallel(classify_batch, boxes.iterate_batches())) as results:
        for batch in results:
            batches.append(batch)
            progress(CLASSIFICATION_STAGE, sum(map(len, batches)), len(boxes))
    return BurstBoxes(
        boxes.columns
        | {name: np.concatenate([batch[name] for batch in batches]) for name in _PREDICTION_FIELDS}
    )


def _classify_bursts(
    boxes: BurstBoxes, bursts: EmbeddedBursts, project_model: ProjectModel
) -> BurstBoxes:
    """Return `boxes` with new predictions. A box that is not among `bursts` gets none."""
    boxes = _clear_predictions(boxes)
    if project_model.outputs and len(bursts.boxes):
        predictions = classify_boxes(
            project_model.classifier_model, bursts.embeddings, bursts.compute_groups()
        )
        order = np.argsort(boxes["detection_id"])
        rows = order[np.searchsorted(boxes["detection_id"][order], bursts.boxes["detection_id"])]
        output_ids = np.array([*project_model.outputs])
        boxes["output_id"][rows] = output_ids[predictions.species_indices.cpu().numpy()]
        boxes["species_score"][rows] = (
            predictions.scores.cpu().double().numpy().round(SCORE_DECIMALS)
        )
        boxes["is_accepted"][rows] = predictions.accepted_mask.cpu().numpy()
    return boxes


def _clear_predictions(boxes: BurstBoxes) -> BurstBoxes:
    return BurstBoxes(
        boxes.columns | {name: np.zeros_like(boxes[name]) for name in _PREDICTION_FIELDS}
    )


def _store_changes(
    project: Project, old_boxes: BurstBoxes, new_boxes: BurstBoxes, progress: ProgressCallback
) -> int:
    """Store the predictions of `new_boxes` that differ from `old_boxes`. Return the image count."""
    changed_mask: BoolArray = np.any(
        [old_boxes[name] != new_boxes[name] for name in _PREDICTION_FIELDS], axis=0
    )
    rows = np.flatnonzero(changed_mask)
    rows = rows[np.argsort(new_boxes["image_id"][rows], kind="stable")]
    chunk_indices, offsets = np.unique(
        new_boxes["image_id"][rows] // IMAGES_PER_CHUNK, return_index=True
    )
    image_count = 0
    for done_count, chunk_rows in enumerate(np.split(rows, offsets)[1:]):
        progress("Saving the names", done_count, len(chunk_indices))
        with project.catalogue.begin_write(is_derived=True) as session:
            image_count += _store_predictions(
                session, int(chunk_indices[done_count]), new_boxes.select_rows(chunk_rows)
            )
    return image_count


def _store_predictions(session: Session, chunk_index: int, boxes: BurstBoxes) -> int:
    """Replace the predictions of `boxes`, all in one chunk, in the table and in the index.

    Nothing else writes species predictions. Return the number of images affected.
    """
    rows = np.argsort(boxes["detection_id"])
    predicted = boxes.select_rows(rows[boxes["output_id"][rows] > 0])
    detection_ids = predicted["detection_id"].tolist()
    scores = predicted["species_score"].astype(np.float64).round(SCORE_DECIMALS)
    table_rows = zip(
        detection_ids,
        predicted["output_id"].tolist(),
        scores.tolist(),
        predicted["is_accepted"].tolist(),
        strict=True,
    )
    replace_species_predictions(session, boxes["detection_id"].tolist(), list(table_rows))
    return update_species_predictions(
        session,
        chunk_index,
        stale_ids=boxes["detection_id"],
        detection_ids=detection_ids,
        output_ids=predicted["output_id"],
        scores=scores,
        accepted_mask=predicted["is_accepted"],
    )
