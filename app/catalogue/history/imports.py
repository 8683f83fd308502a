"""The changes by which a scan replaces imported results, in a form that can be undone.

A scan commits many transactions, so they are derived from the state before and after it.
"""

from collections.abc import Iterator
from itertools import batched

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from app.catalogue.history.changes import ChangeBatch
from app.catalogue.history.recording import ROWS_PER_BATCH, mark_images_changed
from app.catalogue.queries.common import is_in
from app.catalogue.tables.detections import DetectionImport, ImageInference


def list_imported_inference_ids(session: Session) -> list[int]:
    """Return the ids of the current inferences that were imported."""
    query = select(ImageInference.id).where(
        ImageInference.is_current, ImageInference.model_id.in_(select(DetectionImport.model_id))
    )
    return list(session.scalars(query))


def iterate_replacements(session: Session, inference_ids: list[int]) -> Iterator[ChangeBatch]:
    """Yield the changes that superseded any of `inference_ids`, and mark the images of those."""
    current = aliased(ImageInference)
    query = (
        select(ImageInference.image_id, ImageInference.id, current.id)
        .join(current, (current.image_id == ImageInference.image_id) & current.is_current)
        .where(~ImageInference.is_current)
    )
    for batch_ids in batched(inference_ids, ROWS_PER_BATCH, strict=False):
        if rows := session.execute(query.where(is_in(ImageInference.id, batch_ids))).all():
            image_ids, imported_ids, scanned_ids = zip(*rows, strict=True)
            mark_images_changed(session, image_ids)
            for row_ids, was_current in ((imported_ids, 1), (scanned_ids, 0)):
                yield ChangeBatch(
                    ImageInference.__tablename__,
                    ["id", "is_current"],
                    [[row_id, was_current] for row_id in row_ids],
                    [[row_id, 1 - was_current] for row_id in row_ids],
                )
