"""Queries on the camera files that have no result."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import is_in
from app.catalogue.queries.files import is_in_directory
from app.catalogue.tables.effort import PendingDirectory
from app.catalogue.tables.files import FileLocation, RemovedLocation, ScanRoot, SkippedPath
from app.domain.records import SkipReason

# The reasons for which a skipped path may be, or hold, a camera's output.
_MEDIA_SKIPS = [
    reason.name for reason in (SkipReason.UNLISTED, SkipReason.FORMAT, SkipReason.VIDEO)
]


def clear_pending_files(session: Session, directory: Path) -> None:
    ids = [
        key
        for key, *parts in list_pending_directories(session)
        if Path(*parts).is_relative_to(directory)
    ]
    session.execute(delete(PendingDirectory).where(is_in(PendingDirectory.id, ids)))


def add_pending_files(session: Session, root_id: int, files: Iterable[tuple[str, int]]) -> None:
    """Store `files`, each of which is a path relative to the root and a size."""
    sizes_by_directory = defaultdict[str, dict[str, int]](dict)
    for path, size in files:
        directory, _, name = path.rpartition("/")
        sizes_by_directory[directory][name] = size
    session.add_all(
        PendingDirectory(root_id=root_id, path=directory, files=sizes)
        for directory, sizes in sizes_by_directory.items()
    )


def list_pending_directories(session: Session) -> list[tuple[int, str, str]]:
    """Return the id, the root path and the relative path of each `PendingDirectory`."""
    query = select(PendingDirectory.id, ScanRoot.path, PendingDirectory.path).join(ScanRoot)
    return [(key, root_path, path) for key, root_path, path in session.execute(query)]


def get_unread_files(session: Session, directory_id: int) -> dict[str, int]:
    """Return the sizes, by name, of the files of `directory_id` that no scan has read since."""
    if (row := session.get(PendingDirectory, directory_id)) is None:
        return {}
    directory = Path(session.get_one(ScanRoot, row.root_id).path, row.path)
    sizes = dict(row.files)
    for table in (FileLocation, RemovedLocation):
        query = select(table.path, table.size).where(is_in_directory(session, directory, table))
        if table is FileLocation:
            query = query.where(~FileLocation.replaced)
        for path, size in session.connection().execute(query):
            if sizes.get(name := path.rpartition("/")[2]) == size:
                del sizes[name]
    return sizes


def prune_pending_files(session: Session) -> None:
    """Delete the pending files that have been scanned or removed since they were listed."""
    for directory_id, _, _ in list_pending_directories(session):
        row = session.get_one(PendingDirectory, directory_id)
        if sizes := get_unread_files(session, directory_id):
            row.files = sizes
        else:
            session.delete(row)


def list_skipped_media(session: Session) -> list[tuple[str, str, SkipReason]]:
    """Return the (root path, relative path, reason) of each skip that may be camera output."""
    query = select(ScanRoot.path, SkippedPath.path, SkippedPath.reason).join(SkippedPath)
    rows = session.connection().execute(query.where(SkippedPath.reason.in_(_MEDIA_SKIPS)))
    return [(root_path, path, SkipReason[reason]) for root_path, path, reason in rows]


def get_unscanned_version(session: Session) -> tuple[object, ...]:
    """Return a value that changes whenever the skipped or the pending paths do."""
    skips = select(func.count(), func.sum(SkippedPath.id * func.length(SkippedPath.path)))
    pending = select(func.count(), func.sum(func.length(PendingDirectory.files)))
    return (
        *session.execute(skips.where(SkippedPath.reason.in_(_MEDIA_SKIPS))).one(),
        *session.execute(pending).one(),
    )
