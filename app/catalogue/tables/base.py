"""The declarative base and the columns that several tables share."""

from typing import Any

from sqlalchemy import ForeignKey, MetaData
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from app.domain.records import Box


class Base(DeclarativeBase):
    # A migration on SQLite can alter only named constraints.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


def create_foreign_key_column(
    table_name: str, unique: bool = False, cascade: bool = False
) -> Mapped[Any]:
    return mapped_column(
        ForeignKey(f"{table_name}.id", ondelete="CASCADE" if cascade else None),
        index=True,
        unique=unique,
    )


class BoxMixin:
    """The columns of a bounding box, in pixels of the EXIF-oriented image."""

    x: Mapped[float]
    y: Mapped[float]
    width: Mapped[float]
    height: Mapped[float]
    kind: Mapped[str]  # the category: animal, person or vehicle

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)
