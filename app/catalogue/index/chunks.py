"""Builds, stores and loads the columnar index, in chunks of `IMAGES_PER_CHUNK` image ids.

Chunks are derived from the other tables. Code that changes an image's results must call
`refresh_chunks` in the same transaction; a missing chunk is rebuilt on demand. Each part of a chunk
is a safetensors blob keyed by field name, so changing a dtype below needs a migration that deletes
the stored chunks.
"""

import secrets
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from sqlalchemy import Select, case, exists, func, literal, null, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from app.catalogue.index.hashing import HASH_WORDS, compute_hashes
from app.catalogue.queries.common import is_in
from app.catalogue.queries.detections import decode_embeddings
from app.catalogue.queries.effort import timestamps
from app.catalogue.queries.results import (
    build_prediction_id,
    is_overridden,
    is_primary_location,
    select_current_detections,
)
from app.catalogue.queries.review.observations import is_answered_blank
from app.catalogue.tables.annotations import BoxAnnotation, NegativeLabel
from app.catalogue.tables.base import BoxMixin
from app.catalogue.tables.detections import Detection, ImageInference
from app.catalogue.tables.files import FileLocation, Image
from app.catalogue.tables.index import IndexChunk
from app.catalogue.tables.models import Embedding, ModelRecord, SpeciesPrediction
from app.catalogue.tables.observations import BurstObservation
from app.domain.filters import MIN_SCORE_THRESHOLD, UNDATED
from app.domain.records import ANIMAL
from detector.config.model import CATEGORIES

type Columns = dict[str, NDArray[Any]]
type ChunkPart = Literal["images", "boxes", "crops"]

IMAGES_PER_CHUNK = 4096

# One row per scanned image.
IMAGE_DTYPE = np.dtype(
    [
        ("image_id", "i4"),
        ("location_id", "i4"),
        ("deployment_id", "i4"),
        ("timestamp", "i8"),  # epoch seconds, or `UNDATED`
        ("is_corrected", "?"),  # `timestamp` is final, whatever its deployment's offset
        ("has_negative_review", "?"),  # labelled blank, or has a rejected box
    ]
)
# One row per annotation, detection or positive observation. An id of 0 stands for null.
BOX_DTYPE = np.dtype(
    [
        ("image_id", "i4"),
        ("detection_id", "i4"),
        ("species_id", "i4"),  # assigned by the user
        ("denied_species_id", "i2"),
        ("prediction_id", "i4"),  # the detection whose predicted species the row shows
        ("output_id", "i4"),  # the predicted `ModelSpecies`
        ("score", "f4"),
        ("threshold", "f4"),
        ("species_score", "f4"),
        ("category", "u1"),  # index into `CATEGORIES`
        ("stated_count", "u2"),  # an observation's count
        ("is_manual", "?"),
        ("is_observation", "?"),
        ("is_overridden", "?"),
        ("is_accepted", "?"),
        ("has_embedding", "?"),
    ]
)
# Row-aligned with `BOX_DTYPE`, and loaded only on demand.
CROP_DTYPE = np.dtype(
    [
        ("bbox", "f2", 4),  # x, y, width and height, as fractions of the image size
        ("embedder_code", "u4"),
        ("binary_hash", "u8", HASH_WORDS),
    ]
)
_PART_DTYPES = {"images": IMAGE_DTYPE, "boxes": BOX_DTYPE, "crops": CROP_DTYPE}
_PART_COLUMNS = {"images": IndexChunk.frames, "boxes": IndexChunk.boxes, "crops": IndexChunk.looks}


def compute_embedder_code(embedder: str) -> int:
    return zlib.crc32(embedder.encode())


def allocate_columns(part: ChunkPart, row_count: int) -> Columns:
    dtype = _PART_DTYPES[part]
    return {name: np.zeros(row_count, dtype[name]) for name in dtype.names or ()}


def estimate_max_box_count(session: Session) -> int:
    """Return a tight upper bound on the number of indexed boxes, from the blob sizes alone."""
    byte_count = session.scalar(select(func.sum(func.length(IndexChunk.boxes)))) or 0
    return byte_count // BOX_DTYPE.itemsize


def get_chunk_versions(session: Session) -> dict[int, int]:
    return dict(
        session.execute(select(IndexChunk.id, IndexChunk.version).order_by(IndexChunk.id)).all()
    )


def find_missing_chunks(session: Session) -> list[int]:
    max_image_id = session.scalar(select(func.max(FileLocation.image_id)))
    expected_indices = range(max_image_id // IMAGES_PER_CHUNK + 1 if max_image_id else 0)
    return sorted(set(expected_indices).difference(get_chunk_versions(session)))


def load_chunk(session: Session, chunk_index: int, *parts: ChunkPart) -> list[Columns]:
    """Return the given `parts` of chunk `chunk_index`, or an empty list if it is not stored."""
    query = select(*(_PART_COLUMNS[part] for part in parts)).filter_by(id=chunk_index)
    return list(map(safetensors.numpy.load, session.execute(query).first() or ()))


def refresh_chunks(session: Session, image_ids: Iterable[int]) -> None:
    """Rebuild the index rows of `image_ids`. If their chunk is missing, build all of it."""
    session.flush()
    for chunk_index, changed_ids in _group_by_chunk(image_ids):
        if stored_parts := load_chunk(session, chunk_index, "images", "boxes", "crops"):
            images, boxes, crops = stored_parts
            image_mask = ~np.isin(images["image_id"], changed_ids)
            box_mask = ~np.isin(boxes["image_id"], changed_ids)
            new_parts = _query_parts(session, changed_ids)
            parts = {
                "images": _merge_rows(images, image_mask, new_parts["images"]),
                "boxes": _merge_rows(boxes, box_mask, new_parts["boxes"]),
                "crops": _merge_rows(crops, box_mask, new_parts["crops"]),
            }
        else:
            parts = _query_parts(
                session, range(chunk_index * IMAGES_PER_CHUNK, (chunk_index + 1) * IMAGES_PER_CHUNK)
            )
        values = _serialize_parts(parts)
        session.execute(
            insert(IndexChunk).values(id=chunk_index, **values).on_conflict_do_update(set_=values)
        )


def refresh_image_rows(session: Session, image_ids: Iterable[int]) -> None:
    """Rebuild only the image rows of `image_ids`, whose boxes and crops must be unchanged."""
    session.flush()
    for chunk_index, changed_ids in _group_by_chunk(image_ids):
        for images in load_chunk(session, chunk_index, "images"):
            new_rows = _to_columns(_fetch_fields(session, _select_images(changed_ids)), IMAGE_DTYPE)
            merged = _merge_rows(images, ~np.isin(images["image_id"], changed_ids), new_rows)
            values = _serialize_parts({"images": merged})
            session.execute(update(IndexChunk).filter_by(id=chunk_index).values(values))


def find_stale_detections(
    session: Session,
    chunk_index: int,
    current_output_ids: Iterable[int],
    image_ids: Sequence[int] | None = None,
) -> NDArray[np.int32]:
    """Return the ids of the embedded animal detections in a chunk that need reclassification.

    A detection is stale if its predicted output is not in `current_output_ids` or, when that is
    empty, if it has any prediction. `image_ids` restricts the search to those images.
    """
    (boxes,) = load_chunk(session, chunk_index, "boxes")
    stale_mask = (
        boxes["has_embedding"]
        & ~boxes["is_manual"]
        & (boxes["category"] == CATEGORIES.index(ANIMAL))
        & ~np.isin(boxes["output_id"], list(current_output_ids) or [0])
    )
    if image_ids is not None:
        stale_mask &= np.isin(boxes["image_id"], image_ids)
    return boxes["detection_id"][stale_mask]


def update_species_predictions(
    session: Session,
    chunk_index: int,
    *,
    stale_ids: NDArray[np.int32],
    detection_ids: Sequence[int],
    output_ids: NDArray[np.int64],
    scores: NDArray[np.float64],
    accepted_mask: NDArray[np.bool_],
) -> int:
    """Replace the species predictions in one chunk, without rebuilding it from the other tables.

    Args:
        stale_ids: (S,) detections whose predictions are cleared.
        detection_ids: (N,) ascending subset of `stale_ids` that receives new predictions.
        output_ids: (N,) predicted `ModelSpecies` ids.
        scores: (N,) species scores.
        accepted_mask: (N,) whether each score reached its species' threshold.

    Returns:
        The number of images that have a detection in `stale_ids`.
    """
    # Load the chunk in this transaction: an edit may have reordered it since `stale_ids` was read.
    (boxes,) = load_chunk(session, chunk_index, "boxes")
    stale_mask = np.isin(boxes["prediction_id"], stale_ids)
    predicted_mask = stale_mask & np.isin(boxes["prediction_id"], detection_ids)
    prediction_indices = np.searchsorted(detection_ids, boxes["prediction_id"][predicted_mask])
    predictions = {"output_id": output_ids, "species_score": scores, "is_accepted": accepted_mask}
    for name, values in predictions.items():
        boxes[name][stale_mask] = 0
        boxes[name][predicted_mask] = values[prediction_indices]
    session.execute(
        update(IndexChunk).filter_by(id=chunk_index).values(_serialize_parts({"boxes": boxes}))
    )
    return len(np.unique(boxes["image_id"][stale_mask]))


def _group_by_chunk(image_ids: Iterable[int]) -> Iterator[tuple[int, list[int]]]:
    for chunk_index, group in groupby(sorted(image_ids), lambda key: key // IMAGES_PER_CHUNK):
        yield chunk_index, list(group)


def _merge_rows(stored: Columns, keep_mask: NDArray[np.bool_], new: Columns) -> Columns:
    return {name: np.concatenate([column[keep_mask], new[name]]) for name, column in stored.items()}


def _serialize_parts(parts: dict[str, Columns]) -> dict[str, object]:
    # The version is random, because a counter would repeat after a chunk is deleted and rebuilt.
    return {
        "version": secrets.randbits(62),
        **{_PART_COLUMNS[part].key: safetensors.numpy.save(parts[part]) for part in parts},
    }


def _query_parts(session: Session, image_ids: Iterable[int]) -> dict[str, Columns]:
    images = _to_columns(_fetch_fields(session, _select_images(image_ids)), IMAGE_DTYPE)
    scanned_ids = images["image_id"].tolist()
    fields = _fetch_fields(
        session,
        _select_manual_boxes(scanned_ids),
        _select_model_boxes(scanned_ids),
        _select_observations(scanned_ids),
    )
    return {
        "images": images,
        "boxes": _to_columns(fields, BOX_DTYPE),
        "crops": _build_crops(fields),
    }


def _fetch_fields(
    session: Session, *queries: Select[*tuple[Any, ...]]
) -> dict[str, tuple[Any, ...]]:
    """Run `queries`, which must have the same columns, and return all values by column label."""
    rows = [row for query in queries for row in session.connection().execute(query).all()]
    names = queries[0].selected_columns.keys()
    return (
        dict(zip(names, zip(*rows, strict=True), strict=True)) if rows else dict.fromkeys(names, ())
    )


def _to_columns(fields: dict[str, tuple[Any, ...]], dtype: np.dtype[Any]) -> Columns:
    return {name: np.array(fields[name], dtype[name]) for name in dtype.names or ()}


def _build_crops(fields: dict[str, tuple[Any, ...]]) -> Columns:
    embedders = fields["embedder"]
    crops = allocate_columns("crops", len(embedders))
    crops["bbox"][:] = np.column_stack([fields[name] for name in ("x", "y", "width", "height")])
    for embedder in set(embedders) - {None}:
        rows = [row for row, name in enumerate(embedders) if name == embedder]
        crops["embedder_code"][rows] = compute_embedder_code(embedder)
        crops["binary_hash"][rows] = compute_hashes(
            decode_embeddings([fields["vector"][row] for row in rows])
        )
    return crops


def _select_images(image_ids: Iterable[int]) -> Select[*tuple[Any, ...]]:
    is_blank = exists().where(
        NegativeLabel.image_id == Image.id, NegativeLabel.species_id.is_(None)
    )
    has_rejections = exists().where(BoxAnnotation.image_id == Image.id, BoxAnnotation.rejected)
    columns = _label_columns(
        image_id=Image.id,
        location_id=FileLocation.id,
        deployment_id=FileLocation.deployment_id,
        timestamp=func.coalesce(
            timestamps.build_override_seconds(), timestamps.build_camera_seconds(), UNDATED
        ),
        is_corrected=timestamps.build_override_seconds().is_not(None),
        has_negative_review=is_blank | has_rejections | is_answered_blank(Image.id),
    )
    return (
        select(*columns)
        .select_from(Image)
        .join(FileLocation, FileLocation.image_id == Image.id)
        .where(is_in(Image.id, image_ids), is_primary_location())
    )


def _select_manual_boxes(image_ids: list[int]) -> Select[*tuple[Any, ...]]:
    columns = _label_box_columns(
        **_build_extent_columns(BoxAnnotation),
        **_build_prediction_columns(),
        image_id=BoxAnnotation.image_id,
        detection_id=func.coalesce(BoxAnnotation.detection_id, 0),
        species_id=func.coalesce(BoxAnnotation.species_id, 0),
        denied_species_id=func.coalesce(BoxAnnotation.denied_species_id, 0),
        prediction_id=func.coalesce(build_prediction_id(), 0),
        score=literal(1),
        species_score=func.coalesce(SpeciesPrediction.score, 1),
        is_manual=literal(1),
    )
    return (
        select(*columns)
        .select_from(BoxAnnotation)
        .join(Image, Image.id == BoxAnnotation.image_id)
        .outerjoin(Embedding, Embedding.detection_id == BoxAnnotation.detection_id)
        .outerjoin(SpeciesPrediction, SpeciesPrediction.id == build_prediction_id())
        .where(is_in(BoxAnnotation.image_id, image_ids), ~BoxAnnotation.rejected)
        .order_by(BoxAnnotation.id)
    )


def _select_model_boxes(image_ids: list[int]) -> Select[*tuple[Any, ...]]:
    columns = _label_box_columns(
        **_build_extent_columns(Detection),
        **_build_prediction_columns(),
        image_id=ImageInference.image_id,
        detection_id=Detection.id,
        prediction_id=Detection.id,
        score=Detection.score,
        threshold=ModelRecord.threshold,
        species_score=func.coalesce(SpeciesPrediction.score, 0),
        is_overridden=is_overridden(),
    )
    return (
        select_current_detections(*columns)
        .join(Image, Image.id == ImageInference.image_id)
        .outerjoin(Embedding, Embedding.detection_id == Detection.id)
        .where(is_in(ImageInference.image_id, image_ids))
        .where((Detection.score >= MIN_SCORE_THRESHOLD) | Embedding.id.is_not(None))
    )


def _select_observations(image_ids: list[int]) -> Select[*tuple[Any, ...]]:
    columns = _label_box_columns(
        image_id=BurstObservation.image_id,
        species_id=func.coalesce(BurstObservation.species_id, 0),
        category=_build_category_index(BurstObservation.kind),
        score=literal(1),
        species_score=literal(1),
        stated_count=func.coalesce(BurstObservation.count, 0),
        is_manual=literal(1),
        is_observation=literal(1),
        embedder=null(),
        vector=null(),
    )
    return select(*columns).where(
        is_in(BurstObservation.image_id, image_ids), BurstObservation.is_present
    )


def _build_category_index(kind: Any) -> Any:
    return case({name: index for index, name in enumerate(CATEGORIES)}, value=kind)


def _build_prediction_columns() -> dict[str, Any]:
    return {
        "output_id": func.coalesce(SpeciesPrediction.output_id, 0),
        "is_accepted": func.coalesce(SpeciesPrediction.is_accepted, 0),
    }


def _build_extent_columns(table: type[BoxMixin]) -> dict[str, Any]:
    return {
        "category": _build_category_index(table.kind),
        "has_embedding": Embedding.id.is_not(None),
        "x": table.x / Image.width,
        "y": table.y / Image.height,
        "width": table.width / Image.width,
        "height": table.height / Image.height,
        "embedder": Embedding.embedder,
        "vector": Embedding.vector,
    }


def _label_box_columns(**columns: Any) -> list[Any]:
    """Return the columns of a box query in a fixed order, with 0 for those not given."""
    names = (*(BOX_DTYPE.names or ()), "x", "y", "width", "height", "embedder", "vector")
    return _label_columns(**{name: columns.get(name, literal(0)) for name in names})


def _label_columns(**columns: Any) -> list[Any]:
    return [column.label(name) for name, column in columns.items()]
