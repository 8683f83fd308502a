"""Queries that record which image is at which path, and follow files that were edited or moved.

`displaced_root_ids` is as in `files`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, delete, func, select, update
from sqlalchemy.orm import Session

from app.catalogue.queries import files
from app.catalogue.queries.common import get_or_create, is_in
from app.catalogue.tables.annotations import Example
from app.catalogue.tables.deployments import Deployment
from app.catalogue.tables.files import FileLocation, Image, ImageChecksum, ScanRoot
from app.domain.scanning import FileMetadata, FileRecord
from app.domain.text import encode_path


class LocationRecord(NamedTuple):
    id: int
    root_id: int
    root_path: str
    path: str
    size: int
    modified_ns: int
    deployment_id: int
    is_replaced: bool
    is_possible_move: bool
    is_erased: bool
    image_id: int  # 0 for a failed file
    taken_at: datetime | None
    serial_number: str

    @property
    def absolute_path(self) -> Path:
        return Path(self.root_path, self.path)


class ImageIdentity(NamedTuple):
    id: int
    sha256: str
    width: int
    height: int
    taken_at: datetime | None
    serial_number: str


class LocationChange(NamedTuple):
    image_ids: set[int]  # the images whose results may have changed
    is_edited: bool  # the path held this image already, with other metadata
    dates_image: bool  # the edited file is the one whose time the image takes


_IDENTITY_COLUMNS = [getattr(Image, name) for name in ImageIdentity._fields]


def find_image_checksum(session: Session, sha256: str) -> str | None:
    """Return the `Image.sha256` of the image in the file with the checksum `sha256`, if known."""
    image_id = files.find_image_id(session, sha256)
    return session.scalar(select(Image.sha256).filter_by(id=image_id)) if image_id else None


def list_images_by_content(session: Session, metadata: FileMetadata) -> list[ImageIdentity]:
    """Return the images with the pixel data of `metadata`, but for those of another camera."""
    query = select(*_IDENTITY_COLUMNS).filter_by(content_hash=metadata.content_hash)
    if metadata.serial_number:
        query = query.where(Image.serial_number.in_(["", metadata.serial_number]))
    return list(map(ImageIdentity._make, session.execute(query.order_by(Image.id))))


def has_unhashed_images(session: Session) -> bool:
    return session.scalar(select(Image.id).filter_by(content_hash=None).limit(1)) is not None


def list_unhashed_images(
    session: Session, path: Path, taken_at: datetime | None
) -> list[ImageIdentity]:
    """Return the images without a content hash that are at `path`, then those from `taken_at`."""
    image_ids = [location.image_id for location in files.find_locations(session, path)]
    if taken_at:
        image_ids += session.scalars(select(Image.id).filter_by(taken_at=taken_at))
    rows = session.execute(
        select(*_IDENTITY_COLUMNS, Image.content_hash).where(Image.id.in_(image_ids))
    )
    images = [ImageIdentity(*row[:-1]) for row in rows if row.content_hash is None]
    return sorted(images, key=lambda image: image_ids.index(image.id))


def list_unhashed_examples(session: Session) -> Sequence[str]:
    """Return the names of the project's copies of the images without a content hash."""
    query = select(Example.file).join(Image).where(Image.content_hash.is_(None))
    return session.scalars(query).all()


def list_unhashed_locations(
    session: Session, directory: Path, after_id: int, limit: int
) -> list[LocationRecord]:
    """Return a page of the files under `directory` whose images have no content hash."""
    query = _select_locations(
        files.is_in_directory(session, directory),
        ~FileLocation.replaced,
        FileLocation.id > after_id,
        Image.id.is_not(None),
        func.length(Image.content_hash).is_(None),  # not indexed, so the search stays by id
    )
    return _fetch_locations(session, query.order_by(FileLocation.id).limit(limit))


def record_identity(session: Session, image_id: int, sha256: str, metadata: FileMetadata) -> None:
    """Record that the file with the checksum `sha256` and `metadata` holds `image_id`."""
    image = session.get_one(Image, image_id)
    image.content_hash = image.content_hash or metadata.content_hash
    image.serial_number = image.serial_number or metadata.serial_number
    if sha256 != image.sha256:
        get_or_create(session, ImageChecksum, {"sha256": sha256}, image_id=image_id)


def fill_serial_numbers(session: Session, image_ids: Collection[int]) -> None:
    """Give each deployment without a serial number that of one of its `image_ids`."""
    query = (
        select(Deployment, func.max(Image.serial_number))
        .join_from(FileLocation, Deployment)
        .join(Image, Image.id == FileLocation.image_id)
        .where(is_in(Image.id, image_ids))
        .group_by(Deployment.id)
    )
    for deployment, serial_number in session.execute(query).all():
        deployment.serial_number = deployment.serial_number or serial_number


def find_deployment_id(session: Session, image_id: int) -> int | None:
    """Return the deployment of `image_id`, which all its locations share."""
    return session.scalar(select(FileLocation.deployment_id).filter_by(image_id=image_id).limit(1))


def record_location(
    session: Session,
    file: FileRecord,
    *,
    root_id: int,
    deployment_id: int,
    image_id: int | None,
    displaced_root_ids: Collection[int],
) -> LocationChange:
    """Record that `file` contains `image_id` (None if unreadable).

    A different image previously at the same path is marked as replaced, and stays in the survey.
    """
    path = encode_path(file.relative_path)
    sha256 = None if file.sha256 == file.image_sha256 else file.sha256
    # The file may already be recorded under a root that is a parent or a child of this one.
    at_path = [
        location
        for location in files.find_locations(session, file.root / file.relative_path)
        if location.root_id not in displaced_root_ids
    ]
    query = select(FileLocation).filter_by(image_id=image_id)
    copies = (
        session.scalars(query.order_by(FileLocation.replaced, FileLocation.id)).all()
        if image_id
        else []
    )
    edited = [copy for copy in copies if copy in at_path and copy.sha256 != sha256]
    # A copy whose metadata differs from the first copy's, such as an old backup, sets no time.
    dates_image = any(copy.sha256 == copies[0].sha256 for copy in edited)
    image_ids = {image_id, *(location.image_id for location in at_path)}
    is_known_path = any(copy in at_path for copy in copies)
    # The image has returned to a path at which it had been replaced.
    returned = [
        copy for copy in copies if copy.replaced and (copy.root_id, copy.path) == (root_id, path)
    ][: not is_known_path]
    current = []
    for location in at_path:
        if location.image_id not in (None, image_id):
            location.replaced = True
        elif returned:
            session.delete(location)
        else:
            current.append(location)
    session.flush()
    current += returned
    if not any(location.root_id == root_id or file.failure for location in current):
        location = FileLocation(root_id=root_id, path=path)
        location.is_possible_move = bool(copies) and not is_known_path
        session.add(location)
        current.append(location)
    for location in current:
        location.image_id, location.failure, location.sha256 = image_id, file.failure, sha256
        location.size, location.modified_ns = file.size, file.modified_ns
        location.deployment_id = deployment_id
        location.replaced = location.is_erased = False
    return LocationChange(set(filter(None, image_ids)), bool(edited), dates_image)


def get_locations_by_image(
    session: Session, image_ids: Iterable[int]
) -> dict[int, list[LocationRecord]]:
    """Return the locations of each of `image_ids` that has any, with the primary one first."""
    query = _select_locations(is_in(FileLocation.image_id, image_ids))
    locations = defaultdict(list)
    for location in _fetch_locations(
        session, query.order_by(FileLocation.replaced, FileLocation.id)
    ):
        locations[location.image_id].append(location)
    return locations


def list_duplicated_image_ids(session: Session, directory: Path) -> Sequence[int]:
    """Return the images with several locations, of which one or more is under `directory`."""
    duplicated_ids = select(FileLocation.image_id).group_by(FileLocation.image_id)
    query = select(FileLocation.image_id).where(
        FileLocation.image_id.in_(duplicated_ids.having(func.count() > 1).correlate(None)),
        files.is_in_directory(session, directory),
    )
    return sorted(set(filter(None, session.scalars(query))))


def list_failed_locations(session: Session, directory: Path) -> list[LocationRecord]:
    failed = _fetch_locations(session, _select_locations(FileLocation.image_id.is_(None)))
    directory = Path(encode_path(directory))
    return [location for location in failed if location.absolute_path.is_relative_to(directory)]


def delete_locations(session: Session, location_ids: Iterable[int]) -> None:
    session.connection().execute(delete(FileLocation).where(is_in(FileLocation.id, location_ids)))


def mark_replaced(session: Session, location_ids: Iterable[int]) -> None:
    _update_locations(session, is_in(FileLocation.id, location_ids), replaced=True)


def mark_erased(session: Session, deployment_id: int, directory: Path) -> None:
    is_member = FileLocation.deployment_id == deployment_id
    _update_locations(
        session, is_member & files.is_in_directory(session, directory), is_erased=True
    )


def clear_possible_moves(session: Session, location_ids: Iterable[int]) -> None:
    _update_locations(session, is_in(FileLocation.id, location_ids), is_possible_move=False)


def move_locations(session: Session, new_ids: dict[int, int]) -> None:
    """Give each location in the keys of `new_ids` the file of its value, and delete the latter.

    The older id is the one kept, because it ranks the location first and in scan order.
    """
    names = "root_id", "path", "size", "modified_ns", "sha256"
    query = select(FileLocation.id, *(getattr(FileLocation, name) for name in names))
    rows = session.execute(query.where(is_in(FileLocation.id, new_ids.values())))
    values = {row.id: dict(zip(names, row[1:], strict=True)) for row in rows}
    delete_locations(session, new_ids.values())
    if new_ids:
        session.execute(
            update(FileLocation),
            [
                {"id": old_id, "replaced": False, "is_erased": False, **values[new_id]}
                for old_id, new_id in new_ids.items()
            ],
        )


def _update_locations(session: Session, condition: ColumnElement[bool], **values: bool) -> None:
    session.connection().execute(update(FileLocation).where(condition).values(values))


def _select_locations(*conditions: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return (
        select(
            FileLocation.id,
            FileLocation.root_id,
            ScanRoot.path,
            FileLocation.path,
            FileLocation.size,
            FileLocation.modified_ns,
            FileLocation.deployment_id,
            FileLocation.replaced,
            FileLocation.is_possible_move,
            FileLocation.is_erased,
            func.coalesce(Image.id, 0),
            Image.taken_at,
            func.coalesce(Image.serial_number, ""),
        )
        .join_from(FileLocation, ScanRoot)
        .outerjoin(Image, Image.id == FileLocation.image_id)
        .where(*conditions)
    )


def _fetch_locations(session: Session, query: Select[*tuple[Any, ...]]) -> list[LocationRecord]:
    return list(map(LocationRecord._make, session.execute(query)))
