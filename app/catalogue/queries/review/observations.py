"""Queries on observations: the user's stored answers for whole bursts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    SQLColumnExpression,
    String,
    case,
    cast,
    exists,
    func,
    select,
    true,
)
from sqlalchemy.orm import Session

from app.catalogue.queries.common import is_in
from app.catalogue.tables.annotations import Species
from app.catalogue.tables.observations import BurstObservation, ObservedImage
from app.domain.filters import IntArray
from app.domain.records import BLANK, UNLABELED, NegativeLabels, Observation, ObservationDetails
from app.domain.review.relabeling import BLANK_CODE, SPECIES_CODE_OFFSET, ObservationColumns
from app.errors import UserError
from detector.config.model import CATEGORIES

_FIXED_POINT_SCALE = 10**6
_DETAIL_NAMES = tuple(field.name for field in fields(ObservationDetails))


def is_answered_blank(image_id: SQLColumnExpression[int]) -> ColumnElement[bool]:
    """Build the condition that the burst of the image `image_id` was answered as blank."""
    return (
        exists()
        .where(
            ObservedImage.image_id == image_id,
            BurstObservation.id == ObservedImage.observation_id,
            BurstObservation.kind == BLANK,
        )
        .correlate_except(ObservedImage, BurstObservation)
    )


def build_label_code(
    species_id: SQLColumnExpression[int | None], kind: SQLColumnExpression[str]
) -> ColumnElement[int]:
    codes = {category: code for code, category in enumerate(CATEGORIES)} | {BLANK: BLANK_CODE}
    return func.coalesce(species_id + SPECIES_CODE_OFFSET, case(codes, value=kind))


def fetch_sorted_columns(session: Session, query: Select[*tuple[Any, ...]]) -> IntArray:
    """Return the non-null integers of `query` as (columns, rows), sorted by the first column.

    One string for each column is several times faster to fetch than rows, and releases the GIL.
    """
    aggregates = (func.group_concat(column, type_=String) for column in query.subquery().c)
    texts = session.execute(select(*aggregates)).one()
    columns = np.array([np.fromstring(text or "", np.int64, sep=",") for text in texts])
    return columns[:, np.argsort(columns[0], kind="stable")]


def load_observation_columns(
    session: Session, image_ids: Iterable[int] | None = None
) -> ObservationColumns:
    """Load every answer, or only those on which the labels of `image_ids` depend."""
    condition = BurstObservation.kind != UNLABELED
    if image_ids is not None:
        frames = select(ObservedImage.image_id).where(
            ObservedImage.observation_id.in_(_select_observation_ids(image_ids))
        )
        condition &= BurstObservation.id.in_(_select_observation_ids(session.scalars(frames)))
    ids, frame_ids, label_codes, present_flags, counted_flags, probabilities = fetch_sorted_columns(
        session,
        select(
            BurstObservation.id,
            BurstObservation.image_id,
            build_label_code(BurstObservation.species_id, BurstObservation.kind),
            BurstObservation.is_present,
            BurstObservation.is_present & BurstObservation.count.is_not(None),
            cast(
                func.coalesce(BurstObservation.model_probability, 1) * _FIXED_POINT_SCALE,
                Integer,
            ),
        ).where(condition),
    )
    link_ids, link_image_ids = fetch_sorted_columns(
        session,
        select(ObservedImage.observation_id, ObservedImage.image_id)
        .join(BurstObservation)
        .where(condition),
    )
    return ObservationColumns(
        frame_ids,
        label_codes,
        present_flags > 0,
        counted_flags > 0,
        probabilities / _FIXED_POINT_SCALE,
        np.searchsorted(ids, link_ids),
        link_image_ids,
    )


def get_observations(session: Session, image_ids: Iterable[int]) -> dict[int, list[Observation]]:
    """Return the observations of all kinds that were answered on `image_ids`, by image id."""
    query = select(BurstObservation.image_id).where(is_in(BurstObservation.image_id, image_ids))
    return _group_observations(session, query)


def list_answered_image_ids(session: Session) -> Sequence[int]:
    """Return the ids of the images on which an observation is stored."""
    return session.scalars(select(BurstObservation.image_id).distinct()).all()


def get_covering_observations(
    session: Session, image_ids: Iterable[int]
) -> dict[int, list[Observation]]:
    """Return the observations of the bursts of `image_ids`, by image id."""
    query = select(ObservedImage.image_id).join_from(ObservedImage, BurstObservation)
    return _group_observations(session, query.where(is_in(ObservedImage.image_id, image_ids)))


def _group_observations(session: Session, key_query: Select[int]) -> dict[int, list[Observation]]:
    query = (
        key_query.add_columns(BurstObservation, Species.name)
        .outerjoin(Species, Species.id == BurstObservation.species_id)
        .order_by(BurstObservation.id)
    )
    observations = defaultdict(list)
    for image_id, row, species in session.execute(query):
        answered_at = row.answered_at
        if row.utc_offset_seconds is not None:
            zone = timezone(timedelta(seconds=row.utc_offset_seconds))
            answered_at = answered_at.replace(tzinfo=zone)
        label, details = species or row.kind, get_details(row)
        observations[image_id].append(
            Observation(row.id, label, row.is_present, details, row.image_id, answered_at)
        )
    return observations


def get_details(row: BurstObservation) -> ObservationDetails:
    values = {name: getattr(row, name) for name in _DETAIL_NAMES}
    values["field_values"] = frozendict(row.field_values)
    return ObservationDetails(**values)


def set_details(row: BurstObservation, details: ObservationDetails) -> None:
    for name, value in (vars(details) | {"field_values": dict(details.field_values)}).items():
        setattr(row, name, value)


def set_answer_time(row: BurstObservation, answered_at: datetime | None = None) -> None:
    """Store `answered_at` in `row`, or the current local time if it is None."""
    answered_at = answered_at or datetime.now().astimezone()
    offset = answered_at.utcoffset()
    row.answered_at = answered_at.replace(microsecond=0, tzinfo=None)
    row.utc_offset_seconds = None if offset is None else int(offset.total_seconds())


def merge_negative_answers(
    session: Session, image_ids: Iterable[int], negative_labels: dict[int, NegativeLabels]
) -> dict[int, NegativeLabels]:
    """Return `negative_labels`, by image id, extended by the answers that cover `image_ids`."""
    query = (
        select(ObservedImage.image_id, Species.name)
        .select_from(ObservedImage)
        .join(BurstObservation)
        .outerjoin(Species)
        .where(is_in(ObservedImage.image_id, image_ids), ~BurstObservation.is_present)
        .where((BurstObservation.kind == BLANK) | Species.id.is_not(None))
        .order_by(BurstObservation.id)
    )
    merged = dict(negative_labels)
    for image_id, name in session.execute(query):
        labels = merged.get(image_id, NegativeLabels())
        merged[image_id] = NegativeLabels(
            labels.is_blank or name is None,
            tuple(dict.fromkeys(filter(None, (*labels.species, name)))),
        )
    return merged


def select_observed_image_ids(species_id: int) -> Select[int]:
    """Select the frames of the bursts in which the user has seen `species_id`."""
    return (
        select(ObservedImage.image_id)
        .join(BurstObservation)
        .where(BurstObservation.species_id == species_id, BurstObservation.is_present)
    )


def list_covering_observations(
    session: Session, image_ids: Iterable[int], *conditions: ColumnElement[bool]
) -> Sequence[BurstObservation]:
    query = select(BurstObservation).where(
        BurstObservation.id.in_(_select_observation_ids(image_ids)), *conditions
    )
    return session.scalars(query.order_by(BurstObservation.id)).all()


def list_links(session: Session, rows: Iterable[BurstObservation]) -> Sequence[ObservedImage]:
    condition = is_in(ObservedImage.observation_id, (row.id for row in rows))
    return session.scalars(select(ObservedImage).where(condition)).all()


def delete_observations(session: Session, rows: Sequence[BurstObservation]) -> None:
    if rows:
        session.delete_all(list_links(session, rows))
        session.flush()
        session.delete_all(rows)
        session.flush()


def retract_observations(session: Session, rows: Sequence[BurstObservation]) -> None:
    """Delete the negative answers `rows`. One with flags or notes stays, as `UNLABELED`."""
    for row in rows:
        if get_details(row).has_remarks:
            row.kind, row.species_id = UNLABELED, None
    delete_observations(session, [row for row in rows if not get_details(row).has_remarks])


def clear_observations(session: Session, image_ids: Iterable[int]) -> None:
    """Delete the answers for the bursts of `image_ids`."""
    delete_observations(session, list_covering_observations(session, image_ids))


def delete_contradicted_observations(
    session: Session, image_id: int, kind: str, species_id: int | None
) -> None:
    """Delete the negative answers that a new box of `kind` and `species_id` contradicts."""
    has_label = (BurstObservation.kind == kind) & (BurstObservation.species_id == species_id)
    condition = ~BurstObservation.is_present & ((BurstObservation.kind == BLANK) | has_label)
    retract_observations(session, list_covering_observations(session, [image_id], condition))


def require_no_observation(
    session: Session, image_ids: Iterable[int], species_id: int | None
) -> None:
    """Raise `UserError` if `species_id` (None: anything) was answered on one of `image_ids`."""
    query = (
        select(func.coalesce(Species.name, BurstObservation.kind))
        .select_from(BurstObservation)
        .outerjoin(Species)
        .where(is_in(BurstObservation.image_id, image_ids), BurstObservation.is_present)
        .where(true() if species_id is None else BurstObservation.species_id == species_id)
    )
    if label := session.scalar(query.limit(1)):
        raise UserError(f"You answered “{label}” for this photo's burst. Clear that review first.")


def replace_species(session: Session, species_id: int, replacement_id: int | None) -> None:
    """Relabel the observations of `species_id` as `replacement_id`, or as `animal` if None.

    `not SPECIES` holds for the merged species only in a burst that had it for both.
    """
    rows = session.scalars(
        select(BurstObservation).where(
            is_in(BurstObservation.species_id, filter(None, (species_id, replacement_id)))
        )
    ).all()
    denied_ids = {row.id for row in rows if row.species_id == species_id and not row.is_present}
    denied_frames = {
        link.image_id for link in list_links(session, rows) if link.observation_id in denied_ids
    }
    obsolete_rows = [
        row
        for row in rows
        if row.id in denied_ids or not (row.is_present or row.image_id in denied_frames)
    ]
    for row in rows:
        if row.is_present:
            row.species_id = replacement_id
    retract_observations(session, obsolete_rows)


def _select_observation_ids(image_ids: Iterable[int]) -> Select[int]:
    return select(ObservedImage.observation_id).where(is_in(ObservedImage.image_id, image_ids))
