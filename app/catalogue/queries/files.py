"""Queries on scan roots, image files and their locations, and files that were not scanned.

`displaced_root_ids` are the scan roots whose path now belongs to a different drive. Queries that
take this parameter ignore those roots.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, delete, false, func, insert, or_, select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import get_or_create
from app.catalogue.tables.detections import ImageInference
from app.catalogue.tables.files import (
    FileLocation,
    Image,
    ImageChecksum,
    RemovedLocation,
    ScanRoot,
    SkippedPath,
)
from app.catalogue.tables.models import ModelRecord
from app.domain.records import SkipReason, UnscannedFile
from app.domain.text import encode_path


class FileFingerprint(NamedTuple):
    """What is recorded of an image file, by which it is recognized on disk."""

    root_path: str
    path: str  # relative to `root_path`
    size: int
    modified_ns: int
    sha256: str
    content_hash: bytes | None
    taken_at: datetime | None


def find_image_id(session: Session, sha256: str) -> int | None:
    """Return the image that the file with the checksum `sha256` holds, whatever its metadata."""
    return session.scalar(select(Image.id).filter_by(sha256=sha256)) or session.scalar(
        select(ImageChecksum.image_id).filter_by(sha256=sha256)
    )


def get_content_hash(session: Session, image_id: int) -> bytes | None:
    return session.get_one(Image, image_id).content_hash


def get_or_create_image(
    session: Session, sha256: str, width: int, height: int, taken_at: datetime | None
) -> Image:
    if image_id := find_image_id(session, sha256):
        return session.get_one(Image, image_id)
    image = Image(sha256=sha256, width=width, height=height, taken_at=taken_at)
    session.add(image)
    session.flush()
    return image


def get_or_create_root_id(
    session: Session, root_path: str, displaced_root_ids: Collection[int] = ()
) -> int:
    existing_id = session.scalar(
        select(ScanRoot.id)
        .where(ScanRoot.path == root_path, ScanRoot.id.not_in(displaced_root_ids))
        .order_by(ScanRoot.id)
    )
    return existing_id or get_or_create(session, ScanRoot, {"path": root_path}).id


def get_scanned_files(
    session: Session, root_path: str, paths: Sequence[str]
) -> dict[tuple[str, int, int], str]:
    """Map (path, size, mtime in ns) of the `paths` with a result to the digest of its model.

    `paths` are relative to `root_path`.
    """
    digests = dict(session.execute(select(ModelRecord.id, ModelRecord.digest)).all())
    listed_paths = func.json_each(json.dumps(paths)).table_valued("value")
    query = (
        select(
            FileLocation.path, FileLocation.size, FileLocation.modified_ns, ImageInference.model_id
        )
        .join(ImageInference, ImageInference.image_id == FileLocation.image_id)
        .where(FileLocation.root_id.in_(select(ScanRoot.id).filter_by(path=root_path)))
        .where(FileLocation.path.in_(select(listed_paths.c.value)))
        .where(~FileLocation.replaced, ImageInference.is_current)
    )
    return {
        (path, size, modified_ns): digests[model_id]
        for path, size, modified_ns, model_id in session.execute(query)
    }


def sample_fingerprints(session: Session, root_id: int, count: int) -> list[FileFingerprint]:
    """Return the fingerprints of about `count` files, evenly spaced over the root `root_id`."""
    is_in_root = FileLocation.root_id == root_id
    first_id = session.scalar(select(func.min(FileLocation.id)).where(is_in_root)) or 0
    last_id = session.scalar(select(func.max(FileLocation.id)).where(is_in_root)) or 0
    query = _select_fingerprints().where(is_in_root, ~FileLocation.replaced).limit(1)
    start_ids = {first_id + (last_id + 1 - first_id) * index // count for index in range(count)}
    # The last file reveals whether an SD card has gained images since an archive was copied.
    rows = {
        session.execute(query.where(FileLocation.id >= start_id)).first()
        for start_id in (*start_ids, last_id)
    }
    return [FileFingerprint(*row) for row in rows if row]


def list_fingerprints(
    session: Session, directory: Path, deployment_id: int | None, include_replaced: bool
) -> list[FileFingerprint]:
    """Return the fingerprints of the images of `deployment_id` (None: any) under `directory`."""
    query = _select_fingerprints().where(is_in_directory(session, directory))
    if deployment_id is not None:
        query = query.where(FileLocation.deployment_id == deployment_id)
    if not include_replaced:
        query = query.where(~FileLocation.replaced)
    return list(map(FileFingerprint._make, session.execute(query)))


def _select_fingerprints() -> Select[*tuple[Any, ...]]:
    return (
        select(
            ScanRoot.path,
            FileLocation.path,
            FileLocation.size,
            FileLocation.modified_ns,
            func.coalesce(FileLocation.sha256, Image.sha256),
            Image.content_hash,
            Image.taken_at,
        )
        .join_from(FileLocation, ScanRoot)
        .join(Image, Image.id == FileLocation.image_id)
        .order_by(FileLocation.id)
    )


def find_locations(session: Session, path: Path) -> list[FileLocation]:
    """Return the unreplaced locations at the absolute `path`, under every root that contains it."""
    path = Path(encode_path(path))
    return [
        location
        for root in session.scalars(select(ScanRoot)).all()
        if path.is_relative_to(root.path)
        for location in session.scalars(
            select(FileLocation).filter_by(
                root_id=root.id, path=path.relative_to(root.path).as_posix(), replaced=False
            )
        )
    ]


def locate_directory(session: Session, directory: Path) -> dict[int, str]:
    """Return, by id, the roots that overlap the absolute `directory`, and its path in each.

    The path is empty if the whole root is inside `directory`.
    """
    directory = Path(encode_path(directory))
    paths = {}
    for root_id, root_path in session.execute(select(ScanRoot.id, ScanRoot.path)):
        if Path(root_path).is_relative_to(directory):
            paths[root_id] = ""
        elif directory.is_relative_to(root_path):
            paths[root_id] = directory.relative_to(root_path).as_posix()
    return paths


def is_in_directory(
    session: Session,
    directory: Path,
    table: type[FileLocation | RemovedLocation | SkippedPath] = FileLocation,
) -> ColumnElement[bool]:
    """Build the condition that a row of `table` has a path under the absolute `directory`."""
    paths = locate_directory(session, directory)
    whole_root_ids = [root_id for root_id, path in paths.items() if not path]
    return or_(
        false(),
        *(
            # "0" follows "/" in ASCII. Unlike LIKE, a range is case-sensitive and uses an index.
            (table.root_id == root_id) & (table.path >= f"{path}/") & (table.path < f"{path}0")
            for root_id, path in paths.items()
            if path
        ),
        *([table.root_id.in_(whole_root_ids)] if whole_root_ids else []),
    )


def list_replaced_location_ids(session: Session) -> list[int]:
    return list(session.scalars(select(FileLocation.id).where(FileLocation.replaced)))


def list_image_paths(session: Session, image_id: int) -> list[Path]:
    """Return the absolute path of every recorded file of `image_id`: newest first, removed last."""
    return [
        Path(root_path, relative_path)
        for table in (FileLocation, RemovedLocation)
        for root_path, relative_path in session.execute(
            select(ScanRoot.path, table.path)
            .join(table)
            .where(table.image_id == image_id)
            .order_by(table.id.desc())
        )
    ]


def replace_skipped_paths(
    session: Session, root_id: int, skips: Iterable[tuple[str, SkipReason]]
) -> None:
    """Replace the skipped paths of `root_id` with `skips`. Write nothing if they are unchanged."""
    rows = [(path, reason.name) for path, reason in skips]
    query = select(SkippedPath.path, SkippedPath.reason).filter_by(root_id=root_id)
    if rows == [*map(tuple, session.execute(query.order_by(SkippedPath.id)))]:
        return
    session.execute(delete(SkippedPath).filter_by(root_id=root_id))
    if rows:
        session.execute(
            insert(SkippedPath),
            [{"root_id": root_id, "path": path, "reason": reason} for path, reason in rows],
        )


def list_failures_and_skips(session: Session) -> list[UnscannedFile]:
    """Return the unreadable files, then the skipped paths in order of decreasing severity."""
    failures = [
        UnscannedFile(root_path, path, has_failed=True, reason=str(failure))
        for root_path, path, failure in session.execute(
            select(ScanRoot.path, FileLocation.path, FileLocation.failure)
            .join(FileLocation)
            .where(FileLocation.image_id.is_(None))
            .order_by(FileLocation.id)
        )
    ]
    skips = (
        UnscannedFile(root_path, path, has_failed=False, reason=SkipReason[reason_name])
        for root_path, path, reason_name in session.execute(
            select(ScanRoot.path, SkippedPath.path, SkippedPath.reason)
            .join(SkippedPath)
            .order_by(SkippedPath.id)
        )
    )
    # Nested scan roots record the same path more than once.
    unique_skips = {(skip.reason, skip.path): skip for skip in skips}.values()
    return failures + [
        skip for reason in SkipReason for skip in unique_skips if skip.reason == reason
    ]
