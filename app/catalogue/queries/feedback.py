"""Queries on the annotations and review decisions that fine-tuning learns from."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.catalogue.queries import common, results
from app.catalogue.tables.annotations import BoxAnnotation, Example, NegativeLabel
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import Image
from app.catalogue.tables.models import ModelRecord
from app.domain.records import ResultBox

# Each query considers only this many of the most recent matching rows.
MAX_RECENT_DECISIONS = 2000


def list_capture_times(session: Session, image_ids: Iterable[int]) -> list[datetime | None]:
    return [session.get_one(Image, image_id).taken_at for image_id in image_ids]


def list_confirmed_boxes(session: Session, species_id: int) -> list[ResultBox]:
    """Return the detections that the user labeled `species_id`, excluding those on example images.

    Training decodes example images in full, so it does not need their stored embeddings.
    """
    is_example = select(Example).filter_by(image_id=BoxAnnotation.image_id).exists()
    decisions = _list_recent_decisions(
        session, (BoxAnnotation.species_id == species_id) & ~is_example
    )
    return results.get_manual_boxes(
        session, common.is_in(BoxAnnotation.id, [decision.id for decision in decisions])
    )


def list_misclassified_detection_ids(session: Session, species_id: int) -> list[int]:
    """Return the ids of the detections whose prediction of `species_id` the user corrected."""
    decisions = _list_recent_decisions(session, BoxAnnotation.denied_species_id == species_id)
    return [decision.detection_id or 0 for decision in decisions]


def list_false_detection_ids(session: Session) -> list[int]:
    """Return the ids of rejected detections, and of detections in images reviewed as blank.

    A rejected box that overlaps a visible box is excluded: it may be a duplicate on a real animal.
    """
    is_example = select(Example).filter_by(image_id=NegativeLabel.image_id).exists()
    blank_image_ids = select(NegativeLabel.image_id).where(
        NegativeLabel.species_id.is_(None), ~is_example
    )
    ids_in_blank_images = session.scalars(
        results.select_current_detections(Detection.id)
        .where(ImageInference.image_id.in_(blank_image_ids))
        .where(Detection.score >= ModelRecord.threshold)
        .order_by(Detection.id.desc())
        .limit(MAX_RECENT_DECISIONS)
    ).all()
    rejections = _list_recent_decisions(session, BoxAnnotation.rejected.is_(True))
    visible_boxes = results.get_boxes_by_image(
        session, {rejection.image_id for rejection in rejections}
    )
    return [*ids_in_blank_images] + [
        rejection.detection_id
        for rejection in rejections
        if not any(
            rejection.box.compute_iou(visible.box) for visible in visible_boxes[rejection.image_id]
        )
    ]


def _list_recent_decisions(
    session: Session, condition: ColumnElement[bool]
) -> Sequence[BoxAnnotation]:
    return session.scalars(
        select(BoxAnnotation)
        .where(condition, BoxAnnotation.detection_id.is_not(None))
        .order_by(BoxAnnotation.id.desc())
        .limit(MAX_RECENT_DECISIONS)
    ).all()
