"""Clock corrections.

An image's time is its `ImageTimestamp` if it has one, or else its camera time plus the offset of
its deployment. The offset is thus what files that are scanned later inherit.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

import numpy as np
from sqlalchemy import ColumnElement, DateTime, Integer, cast, delete, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from app.catalogue.queries.common import fetch_integer_columns, is_in
from app.catalogue.tables.deployments import Deployment
from app.catalogue.tables.effort import ImageTimestamp
from app.catalogue.tables.files import FileLocation, Image, ScanRoot
from app.domain.clocks.file_order import CameraFile
from app.domain.survey import SECONDS_PER_DAY

# A larger offset corrects a clock that was reset, which may since have been set right.
_MIN_RESET_OFFSET_SECONDS = 3 * 365 * SECONDS_PER_DAY


def build_camera_seconds() -> ColumnElement[int]:
    return cast(func.strftime("%s", Image.taken_at), Integer)


def build_override_seconds() -> ColumnElement[int]:
    """Build the `ImageTimestamp` of the enclosing query's `Image`, or null."""
    query = select(ImageTimestamp.seconds).where(ImageTimestamp.image_id == Image.id)
    return query.correlate(Image).scalar_subquery()


def build_corrected_timestamp() -> ColumnElement[datetime | None]:
    """Build the time of the enclosing query's `Image`, which is joined with its `Deployment`."""
    seconds = func.coalesce(
        build_override_seconds(), build_camera_seconds() + Deployment.clock_offset
    )
    return func.datetime(seconds, "unixepoch", type_=DateTime)


def set_offset(
    session: Session, deployment_id: int, image_ids: Collection[int], offset: int, is_open: bool
) -> None:
    """Give the dated `image_ids` their camera time plus `offset` seconds. No other time changes.

    If `is_open`, the files that join `deployment_id` later get `offset` too.
    """
    deployment = session.get_one(Deployment, deployment_id)
    is_selected = is_in(Image.id, image_ids)
    if is_open and deployment.clock_offset != offset:
        _pin_timestamps(session, _is_member(deployment_id) & ~is_selected, deployment.clock_offset)
        deployment.clock_offset = offset
    exif_ids = select(Image.id).where(is_selected, Image.taken_at.is_not(None))
    connection = session.connection()
    connection.execute(delete(ImageTimestamp).where(ImageTimestamp.image_id.in_(exif_ids)))
    connection.execute(
        update(ImageTimestamp)
        .where(is_in(ImageTimestamp.image_id, image_ids), ImageTimestamp.name_seconds.is_not(None))
        .values(seconds=ImageTimestamp.name_seconds + offset)
    )
    if deployment.clock_offset != offset:
        _pin_timestamps(session, is_selected, offset)


def assign_timestamps(
    session: Session, deployment_id: int, seconds_by_id: Mapping[int, int], is_from_name: bool
) -> None:
    """Give undated images that have no `ImageTimestamp` the times in `seconds_by_id`.

    A time that `is_from_name` is on the camera's clock, so corrections apply to it.
    """
    offset = session.get_one(Deployment, deployment_id).clock_offset if is_from_name else 0
    rows = [
        {"image_id": key, "seconds": time + offset, "name_seconds": time if is_from_name else None}
        for key, time in seconds_by_id.items()
    ]
    if rows:
        session.connection().execute(insert(ImageTimestamp), rows)


def delete_timestamps(session: Session, image_ids: Collection[int]) -> None:
    session.connection().execute(
        delete(ImageTimestamp).where(is_in(ImageTimestamp.image_id, image_ids))
    )


def carry_corrections(
    session: Session, image_ids: Collection[int], source_id: int, target_id: int
) -> None:
    """Keep the times of `image_ids`, which are about to move from `source_id` to `target_id`."""
    source, target = (session.get_one(Deployment, key) for key in (source_id, target_id))
    if source.clock_offset != target.clock_offset:
        _pin_timestamps(session, is_in(Image.id, image_ids), source.clock_offset)


def drop_correction(session: Session, image_id: int) -> None:
    """Make the new `taken_at` of `image_id`, whose file was redated, its uncorrected time."""
    delete_timestamps(session, [image_id])
    has_offset = exists().where(
        FileLocation.image_id == image_id,
        FileLocation.deployment_id == Deployment.id,
        Deployment.clock_offset != 0,
    )
    _pin_timestamps(session, (Image.id == image_id) & has_offset, 0)


def end_obsolete_corrections(session: Session) -> list[int]:
    """Stop correcting a reset clock once newer files show that it was set right.

    Return the ids of the images whose index rows must be refreshed.
    """
    changed_ids = []
    is_reset = func.abs(Deployment.clock_offset) > _MIN_RESET_OFFSET_SECONDS
    for deployment in session.scalars(select(Deployment).where(is_reset)).all():
        query = select(Image.id, build_camera_seconds()).order_by(Image.id)
        image_ids, times = fetch_integer_columns(
            session,
            query.where(
                _is_member(deployment.id),
                Image.taken_at.is_not(None),
                build_override_seconds().is_(None),
            ),
        )
        offset = deployment.clock_offset
        is_right = np.abs(times - times[:1] - offset) < min(
            abs(offset) // 3, _MIN_RESET_OFFSET_SECONDS
        )
        if is_right.any():
            set_offset(session, deployment.id, image_ids[is_right].tolist(), 0, is_open=True)
            changed_ids += image_ids.tolist()
    return changed_ids


def count_overrides(session: Session) -> dict[int, dict[int | None, int]]:
    """Count each deployment's `ImageTimestamp` rows by offset, which is None for a typed time."""
    offset = ImageTimestamp.seconds - _build_clock_seconds()
    query = (
        select(FileLocation.deployment_id, offset, func.count(Image.id.distinct()))
        .select_from(ImageTimestamp)
        .join(Image)
        .join(FileLocation, FileLocation.image_id == Image.id)
        .group_by(FileLocation.deployment_id, offset)
    )
    counts = defaultdict[int, dict[int | None, int]](dict)
    for deployment_id, seconds, image_count in session.execute(query):
        counts[deployment_id][seconds] = image_count
    return counts


def list_camera_files(session: Session, location_ids: Collection[int]) -> list[CameraFile]:
    """Return the files of `location_ids` in scan order."""
    query = (
        select(
            ScanRoot.path,
            FileLocation.path,
            FileLocation.id,
            func.coalesce(FileLocation.image_id, 0),
            FileLocation.replaced,
            _build_clock_seconds(),
            Image.taken_at.is_not(None),
        )
        .join_from(FileLocation, ScanRoot)
        .outerjoin(Image, Image.id == FileLocation.image_id)
        .outerjoin(ImageTimestamp, ImageTimestamp.image_id == Image.id)
        .where(is_in(FileLocation.id, location_ids))
        .order_by(FileLocation.id)
    )
    return list(map(CameraFile._make, session.connection().execute(query)))


def _build_clock_seconds() -> ColumnElement[int]:
    return func.coalesce(build_camera_seconds(), ImageTimestamp.name_seconds)


def _is_member(deployment_id: int) -> ColumnElement[bool]:
    return Image.id.in_(select(FileLocation.image_id).filter_by(deployment_id=deployment_id))


def _pin_timestamps(session: Session, condition: ColumnElement[bool], offset: int) -> None:
    """Store camera time plus `offset` for the dated images of `condition` that have no row."""
    session.flush()
    rows = select(Image.id, build_camera_seconds() + offset).where(
        condition, Image.taken_at.is_not(None)
    )
    session.connection().execute(
        insert(ImageTimestamp).from_select(["image_id", "seconds"], rows).on_conflict_do_nothing()
    )
