"""Queries that take files out of the survey, and record that later scans must omit them."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, insert, select
from sqlalchemy.orm import Session

from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.queries import files
from app.catalogue.queries.common import get_or_create, is_in
from app.catalogue.queries.deployments import membership
from app.catalogue.tables.files import (
    FileLocation,
    Image,
    RemovedDirectory,
    RemovedLocation,
    ScanRoot,
    SkippedPath,
)


class Removal(NamedTuple):
    file_count: int
    surviving_image_ids: list[int]  # the images that still have a copy elsewhere
    deployment_ids: set[int]
    skipped_count: int = 0


def remove_files(session: Session, selection: membership.FileSelection) -> None:
    _remove_locations(
        session,
        is_in(FileLocation.image_id, selection.image_ids)
        | is_in(FileLocation.id, selection.failed_location_ids),
    )


def has_files(session: Session, directory: Path) -> bool:
    """Return whether the survey has any file under `directory`, even a replaced one."""
    query = select(FileLocation.id).where(files.is_in_directory(session, directory))
    return session.scalar(query.limit(1)) is not None


def remove_directory(session: Session, directory: Path) -> Removal:
    """Remove the files and skipped paths under the absolute `directory`."""
    removal = _remove_locations(session, files.is_in_directory(session, directory))
    statement = delete(SkippedPath).where(files.is_in_directory(session, directory, SkippedPath))
    skipped_count = session.connection().execute(statement).rowcount
    for root_id, path in files.locate_directory(session, directory).items():
        get_or_create(session, RemovedDirectory, {"root_id": root_id, "path": path})
    return removal._replace(skipped_count=skipped_count)


def restore_directory(session: Session, directory: Path) -> bool:
    """Let scans read the removed files under `directory` again. Return whether there were any."""
    row_count = 0
    for row, root_path in session.execute(select(RemovedDirectory, ScanRoot.path).join(ScanRoot)):
        if Path(root_path, row.path).is_relative_to(directory):
            session.delete(row)
            row_count += 1
    statement = delete(RemovedLocation).where(
        files.is_in_directory(session, directory, RemovedLocation)
    )
    return row_count + session.connection().execute(statement).rowcount > 0


def list_removed_directories(session: Session) -> list[Path]:
    query = select(ScanRoot.path, RemovedDirectory.path).join(RemovedDirectory)
    return sorted({Path(*row) for row in session.execute(query)})


def list_removed_files(session: Session, directory: Path) -> Sequence[tuple[str, str, int, int]]:
    """Return the root path, relative path, size and mtime of the removed files in `directory`."""
    query = (
        select(
            ScanRoot.path, RemovedLocation.path, RemovedLocation.size, RemovedLocation.modified_ns
        )
        .join(RemovedLocation)
        .where(files.is_in_directory(session, directory, RemovedLocation))
    )
    return session.execute(query).all()


def is_removed_file(session: Session, image_id: int, path: Path) -> bool:
    """Return whether the user removed `image_id` at the absolute `path`."""
    query = select(ScanRoot.path, RemovedLocation.path).join(RemovedLocation)
    rows = session.execute(query.where(RemovedLocation.image_id == image_id))
    return any(Path(*row) == path for row in rows)


def _remove_locations(session: Session, condition: ColumnElement[bool]) -> Removal:
    session.flush()
    names = ["root_id", "path", "image_id", "size", "modified_ns"]
    rows = select(*(getattr(FileLocation, name) for name in names)).where(condition)
    session.execute(insert(RemovedLocation).from_select(names, rows))
    statement = delete(FileLocation).where(condition)
    removed = (
        session.connection()
        .execute(statement.returning(FileLocation.image_id, FileLocation.deployment_id))
        .all()
    )
    image_ids = {image_id for image_id, _ in removed if image_id}
    refresh_chunks(session, image_ids)
    return Removal(
        file_count=len(image_ids) + sum(not image_id for image_id, _ in removed),
        surviving_image_ids=_filter_located_images(session, image_ids),
        deployment_ids={deployment_id for _, deployment_id in removed},
    )


def _filter_located_images(session: Session, image_ids: Collection[int]) -> list[int]:
    query = select(Image.id).where(is_in(Image.id, image_ids))
    return list(session.scalars(query.join(FileLocation).distinct()))
