"""Queries that look up images, their example copies and their boxes by id."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select, true
from sqlalchemy.orm import Session

from app.catalogue.queries import common, files, privacy, results
from app.catalogue.queries.effort import timestamps
from app.catalogue.tables.annotations import BoxAnnotation, Example, NegativeLabel
from app.catalogue.tables.deployments import Deployment
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import FileLocation, Image
from app.catalogue.tables.models import Embedding
from app.domain.records import ImageResult, ResultBox


class ImageRecord(NamedTuple):
    """An image and its copy in the examples directory. The names are empty if it has no copy."""

    sha256: str
    width: int
    height: int
    taken_at: datetime | None
    original_name: str
    stored_name: str


def get_image_record(session: Session, image_id: int) -> ImageRecord:
    query = select(
        Image.sha256,
        Image.width,
        Image.height,
        Image.taken_at,
        func.coalesce(Example.name, ""),
        func.coalesce(Example.file, ""),
    ).outerjoin(Example)
    return ImageRecord(*session.execute(query.where(Image.id == image_id)).one())


def is_scanned(session: Session, image_id: int) -> bool:
    return session.scalar(select(ImageInference.id).filter_by(image_id=image_id)) is not None


def filter_example_ids(session: Session, image_ids: Sequence[int]) -> set[int]:
    return set(
        session.scalars(select(Example.image_id).where(common.is_in(Example.image_id, image_ids)))
    )


def register_example(session: Session, file: ImageRecord) -> int:
    image = files.get_or_create_image(session, file.sha256, file.width, file.height, file.taken_at)
    common.get_or_create(
        session, Example, {"image_id": image.id}, name=file.original_name, file=file.stored_name
    )
    return image.id


def delete_example(session: Session, image_id: int) -> None:
    """Remove `image_id` from the examples, and delete the boxes drawn on it.

    Its file stays on disk for undo. If it was scanned, its review decisions and negative labels
    stay too, because they are part of the survey results.
    """
    session.delete_all(
        session.scalars(
            select(BoxAnnotation).filter_by(image_id=image_id, detection_id=None, rejected=False)
        )
    )
    for table in (
        [Example] if is_scanned(session, image_id) else [Example, NegativeLabel, BoxAnnotation]
    ):
        session.delete_all(session.scalars(select(table).filter_by(image_id=image_id)))


def list_manual_boxes(session: Session, image_id: int) -> list[ResultBox]:
    return results.get_manual_boxes(session, BoxAnnotation.image_id == image_id)


def list_species_annotation_ids(session: Session, species_id: int) -> list[int]:
    """Return the ids of the manual boxes of `species_id`, newest first."""
    query = select(BoxAnnotation.id).filter_by(species_id=species_id, rejected=False)
    return list(session.scalars(query.order_by(BoxAnnotation.id.desc())))


def get_annotation_boxes(session: Session, annotation_ids: Sequence[int]) -> list[ResultBox | None]:
    boxes = results.get_manual_boxes(session, common.is_in(BoxAnnotation.id, annotation_ids))
    boxes_by_id = {box.decision_id: box for box in boxes}
    return [boxes_by_id.get(annotation_id) for annotation_id in annotation_ids]


def get_detection_boxes(session: Session, detection_ids: Sequence[int]) -> list[ResultBox | None]:
    """Return each of `detection_ids`, or the manual box that overrides it.

    An entry is None if a later scan has superseded the detection.
    """
    detections = results.get_model_boxes(session, common.is_in(Detection.id, detection_ids))
    overridden = [detection for detection in detections if detection.is_overridden]
    manual_boxes = results.get_manual_boxes(
        session,
        common.is_in(BoxAnnotation.image_id, [detection.image_id for detection in overridden])
        | common.is_in(BoxAnnotation.detection_id, detection_ids),
    )
    boxes_by_id = {detection.detection_id: detection for detection in detections}
    boxes_by_id |= {
        detection.detection_id: manual_box
        for detection in overridden
        for manual_box in manual_boxes
        if manual_box.image_id == detection.image_id
        and manual_box.box.is_same_object(detection.box)
    }
    boxes_by_id |= {manual_box.detection_id: manual_box for manual_box in manual_boxes}
    return [boxes_by_id.get(detection_id) for detection_id in detection_ids]


def find_embedder(session: Session, detection_id: int) -> str | None:
    return session.scalar(select(Embedding.embedder).filter_by(detection_id=detection_id))


def iterate_annotated_images(
    session: Session, example_paths: Mapping[int, Path]
) -> Iterator[ImageResult]:
    """Yield every image that has manual boxes, with only those boxes, in image id order.

    An image is located at its entry in `example_paths`, or else where it was last scanned. It may
    have no file location, so `location_id` holds the image id.
    """
    all_boxes = sorted(results.get_manual_boxes(session, true()), key=attrgetter("image_id"))
    for image_id, group in groupby(all_boxes, attrgetter("image_id")):
        boxes = tuple(group)
        image = session.get_one(Image, image_id)
        path = example_paths.get(image_id) or files.list_image_paths(session, image_id)[0]
        timestamp = session.scalar(
            select(timestamps.build_corrected_timestamp())
            .select_from(FileLocation)
            .join(Image)
            .join(Deployment)
            .where(Image.id == image_id, results.is_primary_location())
        )
        yield ImageResult(
            location_id=image_id,
            root_path=str(path.parent),
            relative_path=path.name,
            station="",
            timestamp=timestamp or image.taken_at,
            sha256=image.sha256,
            width=image.width,
            height=image.height,
            failure=None,
            model_name="user",
            detector_model_id=None,
            may_hold_person=bool(session.scalar(select(privacy.is_private(image_id)))),
            boxes=boxes,
        )
