"""Models, their species predictions, and the embeddings that they classify."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class ModelRecord(Base):
    __tablename__ = "models"
    digest: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    architecture: Mapped[str]
    threshold: Mapped[float]
    file: Mapped[str | None]  # null for a base model, which ships with the application
    # The current model has the highest `run`. The system clock is too unreliable for ordering.
    run: Mapped[int | None] = mapped_column(unique=True)
    made_at: Mapped[datetime | None]
    # Null unless the model was trained in this project: the per-species training reports, and the
    # [image id, x, y, width, height] of each of the species classifier's support boxes, or null for
    # an imported support.
    reports: Mapped[list[Any] | None] = mapped_column(JSON)
    supports: Mapped[list[Any] | None] = mapped_column(JSON)
    # The ids of the imported models whose species this one includes, newest first.
    sources: Mapped[list[int] | None] = mapped_column(JSON)


class ModelSpecies(Base):
    """Maps a model's output index (`position`) to a species id, which survives renaming."""

    __tablename__ = "model_species"
    __table_args__ = (UniqueConstraint("model_id", "position"),)
    model_id: Mapped[int] = create_foreign_key_column("models", cascade=True)
    position: Mapped[int]
    species_id: Mapped[int | None] = create_foreign_key_column("species")  # null once deleted


class SpeciesPrediction(Base):
    """The top-scoring species of the detection with the same `id`.

    The table has no index or foreign key, because reclassification rewrites every row.
    """

    __tablename__ = "names"
    output_id: Mapped[int]  # a `ModelSpecies` id; those rows are never deleted
    score: Mapped[float]
    is_accepted: Mapped[bool]  # whether `score` reached the species' threshold


class Embedding(Base):
    __tablename__ = "embeddings"
    detection_id: Mapped[int] = create_foreign_key_column("detections", unique=True, cascade=True)
    embedder: Mapped[str]
    vector: Mapped[bytes]  # little-endian float16


class CropEmbedding(Base):
    """A larger network's embedding of a detection that represents its burst."""

    __tablename__ = "crop_embeddings"
    detection_id: Mapped[int] = create_foreign_key_column("detections", unique=True, cascade=True)
    embedder: Mapped[str]
    vector: Mapped[bytes]  # little-endian float16
