"""Queries on user annotations: manual boxes, rejected detections and negative labels.

A negative label states that an image does not show a species. A `species_id` of None denotes the
blank label, which states that it shows nothing. A `label` is a category or a species name.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sqlalchemy import ColumnExpressionArgument, func, insert, select
from sqlalchemy.orm import Session

from app.catalogue.queries import privacy
from app.catalogue.queries.common import get_or_create, is_in
from app.catalogue.queries.detections import pin_detections
from app.catalogue.queries.review import observations
from app.catalogue.queries.species import resolve_species_id
from app.catalogue.tables.annotations import BoxAnnotation, Example, NegativeLabel, Species
from app.catalogue.tables.detections import Detection
from app.catalogue.tables.files import FileLocation, Image
from app.domain.records import ANIMAL, PERSON, Box, ExampleImage, NegativeLabels, ResultBox
from app.errors import UserError
from detector.config.model import CATEGORIES

# Two annotations at or above this IoU are the same annotation, slightly adjusted.
DUPLICATE_BOX_IOU_THRESHOLD = 0.8


def list_example_images(session: Session, examples_directory: Path) -> list[ExampleImage]:
    count_query = select(func.count()).where(
        BoxAnnotation.image_id == Image.id, ~BoxAnnotation.rejected
    )
    negative_labels = get_negative_labels(session)
    return [
        ExampleImage(
            image_id=image.id,
            name=example.name,
            path=examples_directory / example.file,
            width=image.width,
            height=image.height,
            taken_at=image.taken_at,
            box_count=box_count,
            negative_labels=negative_labels.get(image.id, NegativeLabels()),
        )
        for example, image, box_count in session.execute(
            select(Example, Image, count_query.scalar_subquery()).join(Image).order_by(Example.id)
        )
    ]


def add_box(session: Session, image_id: int, label: str, box: Box) -> int:
    annotation = BoxAnnotation(image_id=image_id, **vars(box))
    _assign_label(session, annotation, label)
    session.flush()
    return annotation.id


def insert_boxes(
    session: Session, image_id: int, category: str, species_id: int | None, boxes: Sequence[Box]
) -> None:
    session.connection().execute(
        insert(BoxAnnotation),
        [
            {"image_id": image_id, "species_id": species_id, "kind": category, **vars(box)}
            for box in boxes
        ],
    )
    _propagate_label(session, image_id, category, species_id)


def update_box(session: Session, result_box: ResultBox, box: Box) -> int:
    """Move `result_box` to `box` and return its annotation id. A detection becomes a manual box."""
    if result_box.decision_id is None:
        detection_id = next(iter(_pin_detections(session, [result_box])), None)
        annotation = BoxAnnotation(
            image_id=result_box.image_id, detection_id=detection_id, **vars(box)
        )
        _assign_label(session, annotation, result_box.label)
    else:
        annotation = session.get_one(BoxAnnotation, result_box.decision_id)
        annotation.x, annotation.y, annotation.width, annotation.height = box.xywh
    detection = annotation.detection_id and session.get(Detection, annotation.detection_id)
    if detection and not detection.box.is_same_object(box):
        # `box` no longer overrides the detection, which would reappear unless it is rejected.
        annotation.detection_id = None
        session.add(
            BoxAnnotation(
                image_id=annotation.image_id,
                kind=detection.kind,
                rejected=True,
                **vars(detection.box),
            )
        )
    session.flush()
    return annotation.id


def delete_boxes(session: Session, boxes: Sequence[ResultBox]) -> None:
    session.delete_all(
        _list_annotations(
            session, is_in(BoxAnnotation.id, filter(None, (box.decision_id for box in boxes)))
        )
    )


def confirm_boxes(
    session: Session, boxes: Sequence[ResultBox], blank_image_ids: Sequence[int] = ()
) -> None:
    for result_box, annotation in _match_annotations(session, boxes):
        if not result_box.is_confirmed:
            _assign_label(session, annotation, result_box.label)
    add_blank_labels(session, blank_image_ids)


def reject_boxes(session: Session, boxes: Sequence[ResultBox]) -> None:
    """Mark `boxes` as false detections. This also hides later detections of the same objects."""
    for _, annotation in _match_annotations(session, boxes):
        annotation.rejected, annotation.species_id = True, None
        session.add(annotation)


def relabel_boxes(session: Session, boxes: Sequence[ResultBox], label: str) -> None:
    """Set `label` on `boxes`. A species replaced by a category is recorded as denied."""
    for result_box, annotation in _match_annotations(session, boxes):
        if label in CATEGORIES and result_box.label not in CATEGORIES:
            annotation.denied_species_id = resolve_species_id(session, result_box.label)
        _assign_label(session, annotation, label)


def clear_review(session: Session, image_ids: Sequence[int]) -> None:
    """Delete the negative labels of `image_ids` and all their annotations except drawn boxes."""
    session.delete_all(
        _list_annotations(
            session,
            is_in(BoxAnnotation.image_id, image_ids),
            BoxAnnotation.rejected | BoxAnnotation.detection_id.is_not(None),
        )
    )
    _delete_negative_labels(session, is_in(NegativeLabel.image_id, image_ids))
    observations.clear_observations(session, image_ids)


def delete_rejections(session: Session, boxes: Sequence[ResultBox]) -> None:
    boxes_by_image = defaultdict(list)
    for result_box in boxes:
        boxes_by_image[result_box.image_id].append(result_box.box)
    session.delete_all(
        rejection
        for rejection in _list_annotations(
            session, is_in(BoxAnnotation.image_id, boxes_by_image), BoxAnnotation.rejected
        )
        if any(map(rejection.box.is_same_object, boxes_by_image[rejection.image_id]))
    )


def get_negative_labels(
    session: Session, image_ids: Sequence[int] | None = None
) -> dict[int, NegativeLabels]:
    """Return the negative labels of `image_ids` (default: all) by image id, in labeling order."""
    query = select(NegativeLabel.image_id, Species.name).outerjoin(Species)
    if image_ids is not None:
        query = query.where(is_in(NegativeLabel.image_id, image_ids))
    names_by_image = defaultdict(list)
    for image_id, name in session.execute(query.order_by(NegativeLabel.id)):
        names_by_image[image_id].append(name)
    return {
        image_id: NegativeLabels(is_blank=None in names, species=tuple(filter(None, names)))
        for image_id, names in names_by_image.items()
    }


def _find_conflicting_image(
    session: Session, image_ids: Sequence[int], species_id: int | None
) -> int | None:
    """Return one of `image_ids` with a box of `species_id`, or with any box if that is None."""
    query = select(BoxAnnotation.image_id).where(
        is_in(BoxAnnotation.image_id, image_ids), ~BoxAnnotation.rejected
    )
    if species_id is not None:
        query = query.where(BoxAnnotation.species_id == species_id)
    return session.scalar(query.limit(1))


def add_negative_label(session: Session, image_id: int, species: str | None) -> None:
    species_id = resolve_species_id(session, species)
    if _find_conflicting_image(session, [image_id], species_id):
        name = session.scalar(select(Example.name).filter_by(image_id=image_id))
        raise UserError(f"You boxed {species or 'something'} in {name}. Delete that box first.")
    observations.require_no_observation(session, [image_id], species_id)
    get_or_create(session, NegativeLabel, {"image_id": image_id, "species_id": species_id})


def add_blank_labels(session: Session, image_ids: Sequence[int]) -> None:
    if conflicting_id := _find_conflicting_image(session, image_ids, None):
        path = session.scalar(select(FileLocation.path).filter_by(image_id=conflicting_id))
        raise UserError(
            f"{path or 'That photo'} holds a box of yours and cannot be blank. "
            "Remove that box first."
        )
    observations.require_no_observation(session, image_ids, None)
    existing_labels = get_negative_labels(session, image_ids)
    session.add_all(
        NegativeLabel(image_id=image_id, species_id=None)
        for image_id in dict.fromkeys(image_ids)
        if image_id not in existing_labels or not existing_labels[image_id].is_blank
    )


def delete_negative_labels(
    session: Session, image_ids: Collection[int], species: str | None
) -> int:
    """Delete the `species` label of `image_ids`, and return the count."""
    return _delete_negative_labels(
        session,
        is_in(NegativeLabel.image_id, image_ids),
        NegativeLabel.species_id == resolve_species_id(session, species),
    )


def delete_conflicting_negative_labels(
    session: Session, image_id: int, species_id: int | None
) -> int:
    """Delete the labels of `image_id` that a `species_id` box contradicts; return the count."""
    return _delete_negative_labels(
        session,
        NegativeLabel.image_id == image_id,
        NegativeLabel.species_id.is_(None) | (NegativeLabel.species_id == species_id),
    )


def _delete_negative_labels(session: Session, *conditions: ColumnExpressionArgument[bool]) -> int:
    labels = session.scalars(select(NegativeLabel).where(*conditions)).all()
    session.delete_all(labels)
    return len(labels)


def _list_annotations(
    session: Session, *conditions: ColumnExpressionArgument[bool]
) -> Sequence[BoxAnnotation]:
    return session.scalars(select(BoxAnnotation).where(*conditions)).all()


def _assign_label(session: Session, annotation: BoxAnnotation, label: str) -> None:
    species_id = resolve_species_id(session, None if label in CATEGORIES else label)
    delete_conflicting_negative_labels(session, annotation.image_id, species_id)
    annotation.kind = ANIMAL if species_id else label
    annotation.species_id = species_id
    annotation.rejected = False
    if annotation.denied_species_id == species_id:
        annotation.denied_species_id = None
    session.add(annotation)
    _propagate_label(session, annotation.image_id, annotation.kind, species_id)


def _propagate_label(
    session: Session, image_id: int, category: str, species_id: int | None
) -> None:
    """Update the burst answers and the privacy of `image_id`, in which a box has a new label."""
    observations.delete_contradicted_observations(session, image_id, category, species_id)
    if category == PERSON:
        privacy.record_person_labels(session, [image_id])
    elif species_id:
        privacy.record_species_labels(session, species_id, [image_id])


def _pin_detections(session: Session, boxes: Sequence[ResultBox]) -> set[int]:
    return pin_detections(session, filter(None, (box.detection_id for box in boxes)))


def _match_annotations(
    session: Session, boxes: Sequence[ResultBox]
) -> Iterator[tuple[ResultBox, BoxAnnotation]]:
    """Pair each of `boxes` with its stored annotation, or with a new one outside the session.

    A box that was read before its annotation was stored is matched by IoU, so that reviewing it
    twice does not annotate one animal twice. A running scan may have pruned its detection since.
    """
    detection_ids = _pin_detections(session, boxes)
    annotations_by_image = defaultdict(list)
    for annotation in _list_annotations(
        session, is_in(BoxAnnotation.image_id, {box.image_id for box in boxes})
    ):
        annotations_by_image[annotation.image_id].append(annotation)
    for result_box in boxes:
        candidates = annotations_by_image[result_box.image_id]
        matches = [row for row in candidates if row.id == result_box.decision_id] or [
            row
            for row in candidates
            if row.box.compute_iou(result_box.box) >= DUPLICATE_BOX_IOU_THRESHOLD
        ]
        annotation = next(iter(matches), None) or BoxAnnotation(
            image_id=result_box.image_id,
            detection_id=(
                result_box.detection_id if result_box.detection_id in detection_ids else None
            ),
            kind=result_box.label if result_box.label in CATEGORIES else ANIMAL,
            **vars(result_box.box),
        )
        yield result_box, annotation
