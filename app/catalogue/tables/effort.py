"""Corrected timestamps, named seasons, and the files that a scan listed but has not read."""

from datetime import date
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class ImageTimestamp(Base):
    """The true time of one image. It overrides `Image.taken_at` and its deployment's offset."""

    __tablename__ = "image_timestamps"
    image_id: Mapped[int] = create_foreign_key_column("images", unique=True)
    seconds: Mapped[int]  # since the epoch
    # The camera time of an undated image, if its file name gave one.
    name_seconds: Mapped[int | None]


class PendingDirectory(Base):
    """The image files of one directory that had no result when it was last listed."""

    __tablename__ = "pending_directories"
    root_id: Mapped[int] = create_foreign_key_column("roots", cascade=True)
    path: Mapped[str]
    files: Mapped[dict[str, Any]] = mapped_column(JSON)  # size by file name


class SeasonRow(Base):
    """A stored `NamedSeason`."""

    __tablename__ = "seasons"
    name: Mapped[str]
    first_day: Mapped[date]
    last_day: Mapped[date]
