"""Images, and the paths at which they were scanned."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from app.catalogue.tables.base import Base, create_foreign_key_column


class Image(Base):
    """A decodable image, identified by the SHA-256 of the first file that held it."""

    __tablename__ = "images"
    sha256: Mapped[str] = mapped_column(unique=True)
    width: Mapped[int]
    height: Mapped[int]
    taken_at: Mapped[datetime | None] = mapped_column(index=True)  # uncorrected camera time
    # See `compute_content_hash`. Null until a scan has read one of the image's files.
    content_hash: Mapped[bytes | None] = mapped_column(index=True)
    serial_number: Mapped[str] = mapped_column(server_default="", default="")


class ImageChecksum(Base):
    """The SHA-256 of a file that holds `image_id` with edited metadata."""

    __tablename__ = "image_checksums"
    image_id: Mapped[int] = create_foreign_key_column("images")
    sha256: Mapped[str] = mapped_column(unique=True)


class ScanRoot(Base):
    """A scanned directory. No other table stores an absolute path.

    `path` is not unique, because a drive can be mounted under a letter that another drive had.
    """

    __tablename__ = "roots"
    path: Mapped[str]
    former_path: Mapped[str | None]  # `path` before the latest relink
    # `path` relative to the project, which locates the root when both are moved together.
    from_project: Mapped[str | None]
    # The latest status change time (ctime) of its files when a scan finished, since any relink.
    changed_ns: Mapped[int | None]


class SkippedPath(Base):
    __tablename__ = "skips"
    root_id: Mapped[int] = create_foreign_key_column("roots")
    path: Mapped[str]
    reason: Mapped[str]  # the name of a `SkipReason` member


class FileLocation(Base):
    """The path of a scanned file. A failed file has no `Image`, so it is never deduplicated."""

    __tablename__ = "locations"
    __table_args__ = (
        CheckConstraint("(image_id IS NULL) != (failure IS NULL)", name="read_or_failed"),
        Index(
            "ix_locations_present",
            "root_id",
            "path",
            unique=True,
            sqlite_where=text("replaced = 0"),
        ),
    )
    root_id: Mapped[int] = create_foreign_key_column("roots")
    path: Mapped[str]
    deployment_id: Mapped[int] = create_foreign_key_column("deployments")
    image_id: Mapped[int | None] = create_foreign_key_column("images")
    failure: Mapped[str | None]
    size: Mapped[int]
    modified_ns: Mapped[int]
    # A different file was later scanned at this path, as happens when an SD card is reused.
    replaced: Mapped[bool] = mapped_column(default=False)
    sha256: Mapped[str | None]  # null if it equals `Image.sha256`
    # A second location of its image, until a finished scan has checked whether the first remains.
    is_possible_move: Mapped[bool] = mapped_column(server_default="0", default=False)
    # A later scan found other files in its directory and none of its own, as on a reused card.
    is_erased: Mapped[bool] = mapped_column(server_default="0", default=False)


class RemovedLocation(Base):
    """A file that the user removed from the survey. Its image keeps its results and labels."""

    __tablename__ = "removed_locations"
    root_id: Mapped[int] = create_foreign_key_column("roots")
    path: Mapped[str]
    image_id: Mapped[int | None] = create_foreign_key_column("images")
    size: Mapped[int]
    modified_ns: Mapped[int]


class RemovedDirectory(Base):
    """A directory that the user removed from the survey, which a scan of its parents omits."""

    __tablename__ = "removed_directories"
    root_id: Mapped[int] = create_foreign_key_column("roots")
    path: Mapped[str]
