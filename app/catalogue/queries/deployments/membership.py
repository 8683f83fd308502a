"""Queries that list the files of deployments, and move files from one deployment to another."""

from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from app.catalogue.index.chunks import refresh_image_rows
from app.catalogue.queries import files
from app.catalogue.queries.common import is_in
from app.catalogue.queries.deployments import sources
from app.catalogue.queries.effort.timestamps import (
    build_camera_seconds,
    carry_corrections,
    drop_correction,
)
from app.catalogue.tables.deployments import Deployment
from app.catalogue.tables.files import FileLocation, Image


class FileSelection(NamedTuple):
    """Some of a deployment's files. An image id stands for all the copies of that image."""

    image_ids: Sequence[int]
    failed_location_ids: Sequence[int] = ()

    @property
    def file_count(self) -> int:
        return len(self.image_ids) + len(self.failed_location_ids)


def select_all_files(session: Session, deployment_id: int) -> FileSelection:
    query = select(FileLocation.id, FileLocation.image_id).filter_by(deployment_id=deployment_id)
    rows = session.connection().execute(query).all()
    return FileSelection(
        sorted({image_id for _, image_id in rows if image_id}),
        [location_id for location_id, image_id in rows if not image_id],
    )


def list_camera_times(session: Session, deployment_id: int) -> Sequence[int]:
    """Return the uncorrected times of the dated images of `deployment_id`, in epoch seconds."""
    query = (
        select(build_camera_seconds())
        .join(FileLocation, FileLocation.image_id == Image.id)
        .where(FileLocation.deployment_id == deployment_id, Image.taken_at.is_not(None))
    )
    return session.scalars(query).all()


def count_images(session: Session, deployment_id: int) -> int:
    query = select(func.count(FileLocation.image_id.distinct()))
    return session.scalar(query.filter_by(deployment_id=deployment_id)) or 0


def find_extreme_path(session: Session, deployment_id: int, is_last: bool) -> str:
    """Return the path of the first or the last dated image of `deployment_id`, which needs one."""
    order = Image.taken_at, FileLocation.id
    query = (
        select(FileLocation.path)
        .join(Image)
        .where(FileLocation.deployment_id == deployment_id, Image.taken_at.is_not(None))
        .order_by(*(column.desc() if is_last else column for column in order))
    )
    return session.scalars(query.limit(1)).one()


def count_images_by_deployment(session: Session, directory: Path) -> dict[int, int]:
    """Return how many images of each deployment have a file under `directory`."""
    query = (
        select(FileLocation.deployment_id, func.count(FileLocation.image_id.distinct()))
        .where(files.is_in_directory(session, directory), ~FileLocation.replaced)
        .group_by(FileLocation.deployment_id)
    )
    return dict(session.execute(query).all())


def transfer_files(
    session: Session, selection: FileSelection, source_id: int, target_id: int
) -> None:
    """Move `selection` from the deployment `source_id` to `target_id`, with unchanged times."""
    carry_corrections(session, selection.image_ids, source_id, target_id)
    _set_deployment(session, selection, target_id)


def redate_image(session: Session, image_id: int, taken_at: datetime) -> None:
    """Set the camera time of `image_id` to `taken_at`, which its file now gives.

    The new time is not corrected, since the redating has presumably done that.
    """
    image = session.get_one(Image, image_id)
    if image.taken_at != taken_at:
        image.taken_at = taken_at
        session.flush()
        drop_correction(session, image_id)


def merge_files(session: Session, selection: FileSelection, source_id: int, target_id: int) -> None:
    """Transfer `selection`, and let `target_id` take new files from the directories of `source_id`.

    If that leaves `source_id` empty, it is deleted and its questions pass to `target_id`.
    """
    transfer_files(session, selection, source_id, target_id)
    _merge_sources(session, source_id, target_id)


def absorb_provisional_deployment(session: Session, source_id: int, target_id: int) -> None:
    """Merge `source_id` into `target_id`, whose clock correction applies to the new files."""
    _set_deployment(session, select_all_files(session, source_id), target_id)
    _merge_sources(session, source_id, target_id)


def split_deployment(session: Session, deployment_id: int, selection: FileSelection) -> int:
    """Move `selection` to a new deployment of the same camera and station, and return its id."""
    original = session.get_one(Deployment, deployment_id)
    original.is_provisional = False
    copied_columns = "root_id", "folder", "station_id", "camera_id", "serial_number", "clock_offset"
    part = Deployment(is_new=False, **{name: getattr(original, name) for name in copied_columns})
    session.add(part)
    session.flush()
    sources.copy_sources(session, deployment_id, part.id)
    transfer_files(session, selection, deployment_id, part.id)
    return part.id


def delete_empty_deployments(session: Session, deployment_ids: Collection[int]) -> set[int]:
    """Delete those of `deployment_ids` that have no file, and return their ids."""
    has_files = exists().where(FileLocation.deployment_id == Deployment.id)
    statement = delete(Deployment).where(is_in(Deployment.id, deployment_ids), ~has_files)
    return set(session.scalars(statement.returning(Deployment.id)))


def _merge_sources(session: Session, source_id: int, target_id: int) -> None:
    sources.copy_sources(session, source_id, target_id)
    if not session.scalar(select(exists().where(FileLocation.deployment_id == source_id))):
        sources.transfer_questions(session, source_id, target_id)
        delete_empty_deployments(session, [source_id])


def _set_deployment(session: Session, selection: FileSelection, deployment_id: int) -> None:
    session.flush()
    session.execute(
        update(FileLocation)
        .where(
            is_in(FileLocation.image_id, selection.image_ids)
            | is_in(FileLocation.id, selection.failed_location_ids)
        )
        .values(deployment_id=deployment_id),
        execution_options={"synchronize_session": False},
    )
    refresh_image_rows(session, selection.image_ids)
