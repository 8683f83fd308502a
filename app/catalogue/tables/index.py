"""The stored form of the columnar index."""

from sqlalchemy.orm import Mapped

from app.catalogue.tables.base import Base


class IndexChunk(Base):
    """Serialized result arrays for a range of image ids. See `app.catalogue.index.chunks`."""

    __tablename__ = "sheets"
    version: Mapped[int]
    frames: Mapped[bytes]  # `IMAGE_DTYPE` columns
    boxes: Mapped[bytes]  # `BOX_DTYPE` columns
    looks: Mapped[bytes]  # `CROP_DTYPE` columns
