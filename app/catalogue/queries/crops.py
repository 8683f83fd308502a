"""Queries on the crop embeddings, which a larger network computes for a few boxes of each burst."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from app.catalogue.queries.common import is_in
from app.catalogue.queries.detections import EmbeddingArray, decode_embeddings
from app.catalogue.tables.detections import Detection
from app.catalogue.tables.files import FileLocation, ScanRoot
from app.catalogue.tables.models import CropEmbedding
from app.domain.filters import IntArray
from app.domain.records import Box


def list_cropped_detection_ids(session: Session) -> IntArray:
    """Return the ids of the detections that have a crop embedding. This reads only an index."""
    return np.fromiter(session.scalars(select(CropEmbedding.detection_id)), np.int64)


def has_crop_embeddings(session: Session) -> bool:
    return session.scalar(select(CropEmbedding.id).limit(1)) is not None


def load_crop_embeddings(
    session: Session, detection_ids: Iterable[int], embedder: str
) -> tuple[list[int], EmbeddingArray]:
    """Return the `detection_ids` embedded by `embedder`, ascending, and their embeddings (N, E)."""
    query = (
        select(CropEmbedding.detection_id, CropEmbedding.vector)
        .where(is_in(CropEmbedding.detection_id, detection_ids), CropEmbedding.embedder == embedder)
        .order_by(CropEmbedding.detection_id)
    )
    rows = session.connection().execute(query).all()
    return [row[0] for row in rows], decode_embeddings([row[1] for row in rows])


def store_crop_embeddings(session: Session, embedder: str, vectors: dict[int, bytes]) -> None:
    """Store `vectors`, by detection id, replacing those of any other embedder."""
    rows = [
        {"detection_id": detection_id, "embedder": embedder, "vector": vector}
        for detection_id, vector in vectors.items()
    ]
    if rows:
        session.connection().execute(insert(CropEmbedding).prefix_with("OR REPLACE"), rows)


def get_detection_extents(session: Session, detection_ids: Sequence[int]) -> dict[int, Box]:
    query = select(Detection.id, Detection.x, Detection.y, Detection.width, Detection.height)
    rows = session.execute(query.where(is_in(Detection.id, detection_ids)))
    return {detection_id: Box(*xywh) for detection_id, *xywh in rows}


def list_root_paths(session: Session) -> dict[int, str]:
    return dict(session.execute(select(ScanRoot.id, ScanRoot.path)).all())


def filter_images_in_roots(
    session: Session, image_ids: Iterable[int], root_ids: Collection[int]
) -> IntArray:
    """Return those `image_ids` that have a file, not since replaced, under one of `root_ids`."""
    query = select(FileLocation.image_id, FileLocation.root_id).where(
        is_in(FileLocation.image_id, image_ids), ~FileLocation.replaced
    )
    rows = np.array([*map(tuple, session.connection().execute(query))], np.int64).reshape(-1, 2)
    return rows[np.isin(rows[:, 1], list(root_ids)), 0]
