"""The project's settings and its undo history."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class Setting(Base):
    __tablename__ = "settings"
    name: Mapped[str] = mapped_column(unique=True)
    value: Mapped[Any] = mapped_column(JSON)


class EditRecord(Base):
    """An undo step. Steps are ordered by `id`, and the undone ones come last."""

    __tablename__ = "edits"
    title: Mapped[str]
    made_at: Mapped[datetime]  # only for display, because the system clock is unreliable
    is_undone: Mapped[bool]
    table_names: Mapped[list[Any]] = mapped_column(JSON)
    byte_count: Mapped[int]  # of its `EditBatch` rows
    affects_boxes: Mapped[bool]  # see `ChangedImages`
    image_count: Mapped[int]
    image_ids: Mapped[list[Any]] = mapped_column(JSON)


class EditBatch(Base):
    """A serialized `ChangeBatch` of an undo step."""

    __tablename__ = "edit_batches"
    edit_id: Mapped[int] = create_foreign_key_column("edits", cascade=True)
    table_name: Mapped[str]
    data: Mapped[bytes]
