"""Per-image results: model detections, overridden by the user's annotations.

The window and every export read results through this module, so they always agree. The queries
select columns instead of ORM objects where an export can read millions of rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Select, case, exists, func, select, tuple_
from sqlalchemy.orm import Session, aliased

from app.catalogue.queries import privacy
from app.catalogue.queries.annotations import get_negative_labels
from app.catalogue.queries.common import is_in
from app.catalogue.queries.effort import timestamps
from app.catalogue.queries.review import labels, observations
from app.catalogue.tables.annotations import BoxAnnotation, NegativeLabel, Species
from app.catalogue.tables.deployments import Deployment, Station
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import FileLocation, Image, ScanRoot
from app.catalogue.tables.models import ModelRecord, ModelSpecies, SpeciesPrediction
from app.domain.records import (
    ANIMAL,
    SAME_OBJECT_IOU_THRESHOLD,
    Box,
    ImageResult,
    NegativeLabels,
    ResultBox,
)

_NO_NEGATIVE_LABELS = NegativeLabels()


def get_results(
    session: Session, location_ids: Sequence[int], min_score: float | None = None
) -> list[ImageResult]:
    """Return a result per id in `location_ids`, in order, omitting deleted locations.

    `min_score` overrides the threshold.
    """
    query = (
        select(
            FileLocation.id,
            ScanRoot.path,
            FileLocation.path,
            Station.name,
            timestamps.build_corrected_timestamp(),
            func.coalesce(FileLocation.sha256, Image.sha256),
            Image.width,
            Image.height,
            FileLocation.failure,
            ImageInference.model_id,
            privacy.is_file_private(),
            exists().where(BoxAnnotation.image_id == FileLocation.image_id, BoxAnnotation.rejected),
            func.coalesce(Image.id, 0).label("image_id"),
        )
        .select_from(FileLocation)
        .join(ScanRoot, ScanRoot.id == FileLocation.root_id)
        .join(Deployment, Deployment.id == FileLocation.deployment_id)
        .join(Station, Station.id == Deployment.station_id)
        .outerjoin(Image, Image.id == FileLocation.image_id)
        .outerjoin(
            ImageInference, (ImageInference.image_id == Image.id) & ImageInference.is_current
        )
        .where(is_in(FileLocation.id, location_ids))
    )
    rows: Sequence[Any] = session.connection().execute(query).all()
    image_ids = [row.image_id for row in rows]
    boxes_by_image = get_boxes_by_image(session, image_ids, min_score)
    negative_labels = observations.merge_negative_answers(
        session, image_ids, get_negative_labels(session, image_ids)
    )
    observations_by_image = observations.get_observations(session, image_ids)
    model_names = dict(session.execute(select(ModelRecord.id, ModelRecord.name)).all())
    results = {}
    for (
        location_id,
        root_path,
        relative_path,
        station,
        timestamp,
        sha256,
        width,
        height,
        failure,
        model_id,
        is_private,
        has_rejections,
        image_id,
    ) in rows:
        boxes = tuple(boxes_by_image.get(image_id, ()))
        answers = observations_by_image.get(image_id)
        results[location_id] = ImageResult(
            location_id,
            root_path,
            relative_path,
            station,
            timestamp,
            sha256,
            width,
            height,
            failure,
            model_name=model_id and _join_model_names(model_id, boxes, model_names),
            detector_model_id=model_id,
            may_hold_person=is_private,
            boxes=boxes,
            negative_labels=negative_labels.get(image_id, _NO_NEGATIVE_LABELS),
            has_rejections=has_rejections,
            image_id=image_id,
        )
        if answers:
            results[location_id] = replace(
                results[location_id],
                observations=tuple(item for item in answers if item.is_present),
                negative_observations=tuple(item for item in answers if not item.is_present),
            )
    return [results[location_id] for location_id in location_ids if location_id in results]


def get_image_results(
    session: Session, image_ids: Sequence[int], min_score: float | None = None
) -> list[ImageResult | None]:
    """Return the result of each of `image_ids`, or None for one that is not part of the survey."""
    query = select(FileLocation.id).where(
        is_in(FileLocation.image_id, image_ids), is_primary_location()
    )
    results = {
        item.image_id: item
        for item in get_results(session, session.scalars(query).all(), min_score)
    }
    return [results.get(image_id) for image_id in image_ids]


def get_boxes_by_image(
    session: Session, image_ids: Iterable[int], min_score: float | None = None
) -> dict[int, list[ResultBox]]:
    """Return the visible boxes of `image_ids` by image id, with annotations before detections.

    `min_score` overrides the score threshold of each detection's model.
    """
    image_ids = list(image_ids)
    is_visible = (
        Detection.score >= (ModelRecord.threshold if min_score is None else min_score)
    ) & ~is_overridden()
    boxes_by_image = defaultdict(list)
    boxes = _get_named_manual_boxes(session, image_ids)
    boxes += _query_model_boxes(session, is_in(ImageInference.image_id, image_ids) & is_visible)
    for box in _apply_observations(session, boxes):
        boxes_by_image[box.image_id].append(box)
    return boxes_by_image


def get_manual_boxes(session: Session, condition: ColumnElement[bool]) -> list[ResultBox]:
    query = (
        select(BoxAnnotation, Species.name)
        .outerjoin(Species, Species.id == BoxAnnotation.species_id)
        .where(condition, ~BoxAnnotation.rejected)
        .order_by(BoxAnnotation.id)
    )
    return [
        ResultBox(
            annotation.box,
            label=species or annotation.kind,
            score=1.0,
            nearest_species=species,
            species_score=1.0 if species else None,
            image_id=annotation.image_id,
            decision_id=annotation.id,
            detection_id=annotation.detection_id,
        )
        for annotation, species in session.execute(query)
    ]


def get_model_boxes(session: Session, condition: ColumnElement[bool]) -> list[ResultBox]:
    """Return the current detections that satisfy `condition`, including overridden ones."""
    return _apply_observations(session, _query_model_boxes(session, condition))


def _query_model_boxes(session: Session, condition: ColumnElement[bool]) -> list[ResultBox]:
    is_negated = _has_negative_label(NegativeLabel.species_id == Species.id)
    query = (
        select_current_detections(
            Detection.x,
            Detection.y,
            Detection.width,
            Detection.height,
            Detection.id,
            case((SpeciesPrediction.is_accepted & ~is_negated, Species.name)),
            Detection.kind,
            Detection.score,
            Species.name,
            SpeciesPrediction.score,
            ImageInference.image_id,
            ModelSpecies.model_id,
            is_overridden(),
        )
        .outerjoin(ModelSpecies, ModelSpecies.id == SpeciesPrediction.output_id)
        .outerjoin(Species, Species.id == ModelSpecies.species_id)
        .where(condition)
        .order_by(Detection.id)
    )
    return [
        ResultBox(
            Box(x, y, width, height),
            accepted_species or category,
            score,
            nearest_species,
            species_score if nearest_species else None,
            image_id,
            detection_id=detection_id,
            classifier_model_id=classifier_model_id,
            is_overridden=overridden,
        )
        for (
            x,
            y,
            width,
            height,
            detection_id,
            accepted_species,
            category,
            score,
            nearest_species,
            species_score,
            image_id,
            classifier_model_id,
            overridden,
        ) in session.connection().execute(query).all()
    ]


def _get_named_manual_boxes(session: Session, image_ids: list[int]) -> list[ResultBox]:
    """Return the manual boxes of `image_ids`. An unidentified animal takes a predicted species."""
    condition = is_in(BoxAnnotation.image_id, image_ids)
    is_denied = BoxAnnotation.denied_species_id.is_not_distinct_from(Species.id) | exists().where(
        NegativeLabel.image_id == BoxAnnotation.image_id, NegativeLabel.species_id == Species.id
    )
    query = (
        select(BoxAnnotation.id, Species.name, SpeciesPrediction.score, ModelSpecies.model_id)
        .select_from(BoxAnnotation)
        .join(SpeciesPrediction, SpeciesPrediction.id == build_prediction_id())
        .join(ModelSpecies, ModelSpecies.id == SpeciesPrediction.output_id)
        .join(Species, Species.id == ModelSpecies.species_id)
        .where(condition, SpeciesPrediction.is_accepted, ~is_denied)
    )
    changes: dict[int | None, dict[str, Any]] = {
        annotation_id: {
            "label": species,
            "nearest_species": species,
            "species_score": score,
            "classifier_model_id": model_id,
            "has_unverified_label": True,
        }
        for annotation_id, species, score, model_id in session.execute(query)
    }
    return [
        replace(box, **changes[box.decision_id]) if box.decision_id in changes else box
        for box in get_manual_boxes(session, condition)
    ]


def _apply_observations(session: Session, boxes: list[ResultBox]) -> list[ResultBox]:
    """Return `boxes` with the labels that the answers for their bursts give them."""
    columns = observations.load_observation_columns(session, {box.image_id for box in boxes})
    if not len(columns.image_ids):
        return boxes
    frame_ids = np.unique(columns.link_image_ids).tolist()
    is_current = is_in(ImageInference.image_id, frame_ids) & ~is_overridden()
    burst_boxes = _get_named_manual_boxes(session, frame_ids) + _query_model_boxes(
        session, is_current & (Detection.score >= ModelRecord.threshold)
    )
    return labels.relabel_result_boxes(session, columns, burst_boxes, boxes)


def list_roots_with_results(session: Session) -> list[str]:
    has_results = exists().where(FileLocation.root_id == ScanRoot.id, is_primary_location())
    return list(session.scalars(select(ScanRoot.path).where(has_results)))


def select_current_detections(*columns: Any) -> Select[*tuple[Any, ...]]:
    return (
        select(*columns)
        .select_from(ImageInference)
        .join(ModelRecord, ModelRecord.id == ImageInference.model_id)
        .join(Detection, Detection.finding_id == ImageInference.id)
        .outerjoin(SpeciesPrediction, SpeciesPrediction.id == Detection.id)
        .where(ImageInference.is_current)
    )


@cache
def is_primary_location() -> ColumnElement[bool]:
    """Build the condition that selects one `FileLocation` per image, so duplicates count once.

    The primary location has the lowest id, with replaced locations ranked last.
    """
    other = aliased(FileLocation)
    has_preferred_duplicate = exists().where(
        other.image_id == FileLocation.image_id,
        tuple_(other.replaced, other.id) < tuple_(FileLocation.replaced, FileLocation.id),
    )
    return ~has_preferred_duplicate.correlate(FileLocation)


@cache
def is_overridden() -> ColumnElement[bool]:
    """Build the condition that a detection's object is annotated, or its image labelled blank."""
    is_annotated = exists().where(
        BoxAnnotation.image_id == ImageInference.image_id,
        _build_iou() >= SAME_OBJECT_IOU_THRESHOLD,
    )
    return (
        is_annotated.correlate(ImageInference, Detection)
        | _has_negative_label(NegativeLabel.species_id.is_(None))
        | observations.is_answered_blank(ImageInference.image_id)
    )


@cache
def build_prediction_id() -> ColumnElement[int | None]:
    """Build the id of the detection whose predicted species a `BoxAnnotation` shows, or null.

    Only an unidentified animal has one: the best current detection of the same object.
    """
    detection_id = (
        select(Detection.id)
        .join(ImageInference)
        .where(ImageInference.image_id == BoxAnnotation.image_id, ImageInference.is_current)
        .where(Detection.kind == ANIMAL, _build_iou() >= SAME_OBJECT_IOU_THRESHOLD)
        .order_by(Detection.score.desc(), Detection.id)
        .limit(1)
        .correlate(BoxAnnotation)
        .scalar_subquery()
    )
    return case((BoxAnnotation.species_id.is_(None) & (BoxAnnotation.kind == ANIMAL), detection_id))


@cache
def _build_iou() -> ColumnElement[float]:
    """Build the SQL form of `Box.compute_iou`, for a `BoxAnnotation` and a `Detection`."""
    overlap_width = func.min(
        BoxAnnotation.x + BoxAnnotation.width, Detection.x + Detection.width
    ) - func.max(BoxAnnotation.x, Detection.x)
    overlap_height = func.min(
        BoxAnnotation.y + BoxAnnotation.height, Detection.y + Detection.height
    ) - func.max(BoxAnnotation.y, Detection.y)
    intersection = func.max(overlap_width, 0) * func.max(overlap_height, 0)
    area_sum = BoxAnnotation.width * BoxAnnotation.height + Detection.width * Detection.height
    iou: ColumnElement[float] = intersection / (area_sum - intersection)
    return iou


def _has_negative_label(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return (
        exists()
        .where(NegativeLabel.image_id == ImageInference.image_id, condition)
        .correlate_except(NegativeLabel)
    )


def _join_model_names(
    detector_model_id: int, boxes: Sequence[ResultBox], model_names: dict[int, str]
) -> str:
    if not boxes:
        return model_names[detector_model_id]
    model_ids = dict.fromkeys([detector_model_id, *(box.classifier_model_id for box in boxes)])
    return "+".join(model_names[model_id] for model_id in model_ids if model_id)
