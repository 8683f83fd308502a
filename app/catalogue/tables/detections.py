"""The output of a detection model for each image."""

from sqlalchemy import Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, BoxMixin, create_foreign_key_column


class ImageInference(Base):
    """One run of a model on an image. At most one row per image has `is_current` set."""

    __tablename__ = "findings"
    __table_args__ = (
        UniqueConstraint("image_id", "model_id"),
        Index("ix_findings_current", "image_id", unique=True, sqlite_where=text("is_current = 1")),
    )
    image_id: Mapped[int] = create_foreign_key_column("images")
    model_id: Mapped[int] = create_foreign_key_column("models")
    is_current: Mapped[bool]
    # Includes the scores of the inferences that this one superseded, so it never decreases.
    person_score: Mapped[float]
    # An annotation has referred to one of its detections. Undo can restore that reference.
    is_pinned: Mapped[bool] = mapped_column(server_default="0", default=False)


class Detection(Base, BoxMixin):
    """A box predicted by the `ImageInference` whose id is `finding_id`."""

    __tablename__ = "detections"
    finding_id: Mapped[int] = create_foreign_key_column("findings", cascade=True)
    score: Mapped[float]


class DetectionImport(Base):
    """Marks a `ModelRecord` as standing for an imported results file."""

    __tablename__ = "detection_imports"
    model_id: Mapped[int] = create_foreign_key_column("models", unique=True)
