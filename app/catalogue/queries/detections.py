"""Queries on inference results: detections, their embeddings and their species predictions."""

from collections.abc import Collection, Iterable, Sequence
from itertools import batched, chain

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from app.catalogue.queries import common, files, privacy
from app.catalogue.tables.annotations import BoxAnnotation
from app.catalogue.tables.detections import Detection, DetectionImport, ImageInference
from app.catalogue.tables.files import Image
from app.catalogue.tables.models import Embedding, ModelRecord, SpeciesPrediction
from app.domain.records import ANIMAL
from app.domain.scanning import ScannedImage

PREDICTIONS_PER_STATEMENT = 500
EMBEDDING_DTYPE = np.dtype("<f2")
EmbeddingArray = NDArray[np.float16]


def find_inference(
    session: Session, sha256: str, model_id: int, retained_digests: Collection[str] = ()
) -> ImageInference | None:
    """Return the stored inference that a scan with `model_id` leaves current for `sha256`.

    That is the current inference if its model is among `retained_digests`, else that of `model_id`.
    """
    is_retained = ImageInference.is_current & ModelRecord.digest.in_(retained_digests)
    return session.scalar(
        select(ImageInference)
        .join(Image)
        .join(ModelRecord)
        .where(Image.sha256 == sha256, (ImageInference.model_id == model_id) | is_retained)
        .order_by(ImageInference.is_current.desc())
    )


def record_inference(
    session: Session,
    sha256: str,
    model_id: int,
    image: ScannedImage | None,
    retained_digests: Collection[str] = (),
) -> tuple[int, bool]:
    """Make `model_id`'s inference on the image `sha256` current, and prune those it supersedes.

    A current inference by one of `retained_digests` stays current. `image` may be None if
    `find_inference` has a result. Return the image id, and whether an inference was inserted.
    """
    existing = find_inference(session, sha256, model_id, retained_digests)
    inference = existing or _insert_inference(session, sha256, model_id, image)
    if not inference.is_current:
        _supersede_inferences(session, inference)
        inference.is_current = True
    return inference.image_id, existing is None


def _supersede_inferences(session: Session, inference: ImageInference) -> None:
    """Delete the other inferences on the image of `inference`, which takes over their person score.

    Those that annotations need are kept. So is an import that a scan supersedes, because no scan
    can compute it again.
    """
    is_other = (ImageInference.image_id == inference.image_id) & (ImageInference.id != inference.id)
    others = session.scalars(select(ImageInference).where(is_other)).all()
    if not others:
        return
    for other in others:
        inference.person_score = max(inference.person_score, other.person_score)
        other.is_current = False
    import_ids = set(session.scalars(select(DetectionImport.model_id)))
    retained_model_ids = set() if inference.model_id in import_ids else import_ids
    for other in others:
        if other.is_pinned or other.model_id in retained_model_ids:
            continue
        detection_ids = select(Detection.id).filter_by(finding_id=other.id)
        if not session.scalar(
            select(exists().where(BoxAnnotation.detection_id.in_(detection_ids)))
        ):
            # Foreign keys cascade to the detections and embeddings. Predictions have no such key.
            session.connection().execute(
                delete(SpeciesPrediction).where(SpeciesPrediction.id.in_(detection_ids))
            )
            session.delete(other)
    session.flush()


def pin_detections(session: Session, detection_ids: Iterable[int]) -> set[int]:
    """Exempt `detection_ids` from pruning, and return those that have not been pruned already.

    Undo does not revert this, so that redo finds the detections.
    """
    is_selected = common.is_in(Detection.id, detection_ids)
    session.connection().execute(
        update(ImageInference)
        .where(ImageInference.id.in_(select(Detection.finding_id).where(is_selected)))
        .values(is_pinned=True)
    )
    return set(session.scalars(select(Detection.id).where(is_selected)))


def register_import(session: Session, model_id: int) -> None:
    common.get_or_create(session, DetectionImport, {"model_id": model_id})


def list_import_digests(session: Session) -> list[str]:
    """Return the digests of the imported files that some image's current result comes from."""
    is_in_use = exists().where(ImageInference.model_id == ModelRecord.id, ImageInference.is_current)
    return list(session.scalars(select(ModelRecord.digest).join(DetectionImport).where(is_in_use)))


def _insert_inference(
    session: Session, sha256: str, model_id: int, image: ScannedImage | None
) -> ImageInference:
    assert image is not None, f"image is None, but {sha256} has no inference by model {model_id}"
    inference = ImageInference(
        image_id=files.get_or_create_image(
            session, sha256, image.width, image.height, image.taken_at
        ).id,
        model_id=model_id,
        is_current=False,
        person_score=image.output.person_score,
    )
    session.add(inference)
    session.flush()
    rows = [
        Detection(
            finding_id=inference.id, kind=record.category, score=record.score, **vars(record.box)
        )
        for record in image.output.detections
    ]
    session.add_all(rows)
    session.flush()
    session.add_all(
        Embedding(detection_id=row.id, embedder=image.output.embedder, vector=record.embedding)
        for row, record in zip(rows, image.output.detections, strict=True)
        if record.embedding is not None
    )
    return inference


def sample_animal_embeddings(
    session: Session, embedder: str, min_score: float, count: int
) -> EmbeddingArray:
    """Return up to `count` embeddings (N, D) of animal detections that score at least `min_score`.

    Ordering by the image's SHA-256 makes the sample both repeatable and uniform over the survey.
    """
    query = (
        select(Embedding.vector)
        .select_from(Image)
        .join(ImageInference, (ImageInference.image_id == Image.id) & ImageInference.is_current)
        .join(Detection, Detection.finding_id == ImageInference.id)
        .join(Embedding, Embedding.detection_id == Detection.id)
        .where(Detection.kind == ANIMAL, Detection.score >= min_score)
        .where(Embedding.embedder == embedder)
        .order_by(Image.sha256, Detection.id)
        .limit(count)
    )
    return decode_embeddings(session.scalars(query).all())


def load_embeddings(
    session: Session, detection_ids: Sequence[int], embedder: str
) -> tuple[list[int], EmbeddingArray]:
    """Return the `detection_ids` embedded by `embedder`, ascending, and their embeddings (N, D)."""
    query = (
        select(Embedding.detection_id, Embedding.vector)
        .where(common.is_in(Embedding.detection_id, detection_ids), Embedding.embedder == embedder)
        .order_by(Embedding.detection_id)
    )
    # Reclassification reads millions of rows, so fetch them from the DBAPI cursor directly.
    with session.connection().execute(query) as result:
        rows = result.cursor.fetchall()
    return [detection_id for detection_id, _ in rows], decode_embeddings([blob for _, blob in rows])


def decode_embeddings(blobs: Sequence[bytes]) -> EmbeddingArray:
    """Return `blobs` as a writable (N, D) array, or (0, 0) if there are none."""
    size = len(blobs[0]) // EMBEDDING_DTYPE.itemsize if blobs else 0
    return np.frombuffer(bytearray().join(blobs), EMBEDDING_DTYPE).reshape(len(blobs), size)


def replace_species_predictions(
    session: Session, stale_ids: Sequence[int], predictions: list[tuple[int, int, float, bool]]
) -> None:
    """Store `predictions`, and delete those of the detections in `stale_ids` that get no new one.

    A prediction is (detection id, output id, score, is accepted), as in `SpeciesPrediction`.
    An accepted prediction of a species that is a person makes its image private.
    """
    if output_ids := privacy.list_person_output_ids(session):
        privacy.record_private_detections(
            session,
            [
                detection_id
                for detection_id, output_id, _, is_accepted in predictions
                if is_accepted and output_id in output_ids
            ],
        )
    if deleted_ids := set(stale_ids).difference(prediction[0] for prediction in predictions):
        session.execute(
            delete(SpeciesPrediction).where(common.is_in(SpeciesPrediction.id, deleted_ids))
        )
    # Raw SQL, because SQLAlchemy's overhead per row would exceed SQLite's time to insert it.
    columns = ", ".join(SpeciesPrediction.__table__.columns.keys())
    for batch in batched(predictions, PREDICTIONS_PER_STATEMENT, strict=False):
        placeholders = ", ".join(["(?, ?, ?, ?)"] * len(batch))
        session.connection().exec_driver_sql(
            f"INSERT OR REPLACE INTO names ({columns}) VALUES {placeholders}",
            tuple(chain.from_iterable(batch)),
        )
