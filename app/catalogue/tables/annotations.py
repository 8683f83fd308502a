"""Species, and the labels that the user gave."""

from sqlalchemy import CheckConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, BoxMixin, create_foreign_key_column


class Species(Base):
    __tablename__ = "species"
    name: Mapped[str]
    key: Mapped[str] = mapped_column(unique=True)
    scientific_name: Mapped[str] = mapped_column(server_default="", default="")


class Example(Base):
    """An image that was copied into the project directory for annotation."""

    __tablename__ = "examples"
    image_id: Mapped[int] = create_foreign_key_column("images", unique=True)
    name: Mapped[str]
    file: Mapped[str]


class BoxAnnotation(Base, BoxMixin):
    """A box that the user drew, confirmed or rejected. Scans and training never write these."""

    __tablename__ = "decisions"
    __table_args__ = (CheckConstraint("width > 0 AND height > 0", name="has_area"),)
    image_id: Mapped[int] = create_foreign_key_column("images")
    species_id: Mapped[int | None] = create_foreign_key_column("species")
    rejected: Mapped[bool] = mapped_column(default=False)
    # The reviewed detection. Training uses its embedding, and so does not need the image file.
    detection_id: Mapped[int | None] = create_foreign_key_column("detections")
    # The species that a model predicted for this box and the user rejected.
    denied_species_id: Mapped[int | None] = create_foreign_key_column("species")


class NegativeLabel(Base):
    """The user's label that a species is absent from an image. A null `species_id` means blank."""

    __tablename__ = "denials"
    image_id: Mapped[int] = create_foreign_key_column("images")
    species_id: Mapped[int | None] = create_foreign_key_column("species")
