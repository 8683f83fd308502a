"""Finds observations by their attributes."""

from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Float, String, cast, func, select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import is_in
from app.catalogue.queries.privacy import is_private
from app.catalogue.queries.review.fields import build_field_value, list_fields
from app.catalogue.queries.review.observations import fetch_sorted_columns
from app.catalogue.tables.annotations import Species
from app.catalogue.tables.observations import BurstObservation, ObservedImage
from app.domain.filters import IntArray
from app.domain.review.fields import FieldType
from app.domain.review.observation_filter import STANDARD_FIELDS, Condition, ObservationFilter
from app.domain.review.vocabulary import make_value_key
from app.domain.text import make_name_key

_STANDARD_NAMES = {field.name for field in STANDARD_FIELDS}


def find_observed_images(
    session: Session, observation_filter: ObservationFilter, label: str | None = None
) -> IntArray:
    """Return the sorted ids of the frames of the bursts that match `observation_filter`.

    With `label`, its conditions on values apply only to the observations of that label.
    """
    conditions = [_build_condition(session, item) for item in observation_filter.conditions]
    if conditions and label is not None:
        name = select(Species.name).filter_by(id=BurstObservation.species_id).scalar_subquery()
        conditions.append(func.coalesce(name, BurstObservation.kind) == label)
    if observation_filter.is_starred:
        conditions.append(BurstObservation.is_starred.is_(True))
    if observation_filter.needs_second_opinion:
        conditions.append(BurstObservation.needs_second_opinion.is_(True))
    query = select(ObservedImage.image_id).where(
        ObservedImage.observation_id.in_(select(BurstObservation.id).where(*conditions))
    )
    (image_ids,) = fetch_sorted_columns(session, query)
    return np.flatnonzero(np.bincount(image_ids))


def find_private_observations(session: Session) -> frozenset[int]:
    """Return the ids of the observations whose burst has a frame that may hold a person."""
    query = select(ObservedImage.observation_id).where(is_private(ObservedImage.image_id))
    return frozenset(session.scalars(query))


def list_attribute_values(session: Session, name: str) -> list[str]:
    """Return the distinct values of the standard or project-defined field `name`, sorted."""
    value = cast(_build_value(name), String)
    query = select(value).select_from(BurstObservation).where(value != "").distinct()
    return sorted(session.scalars(query), key=make_name_key)


def _build_value(name: str) -> Any:
    if name == "reviewed_at":
        return func.strftime("%Y-%m-%dT%H:%M:%S", BurstObservation.answered_at)
    return getattr(BurstObservation, name) if name in _STANDARD_NAMES else build_field_value(name)


def _build_condition(session: Session, condition: Condition) -> ColumnElement[bool]:
    value = _build_value(condition.name)
    clause: ColumnElement[bool] = cast(value, String) != ""
    if condition.minimum is not None:
        clause &= cast(value, Float) >= condition.minimum
    if condition.maximum is not None:
        clause &= cast(value, Float) <= condition.maximum
    if condition.text:
        key = make_value_key(condition.name, condition.text)
        # SQLite folds only the case of ASCII, so the distinct values are compared here.
        is_free_text = any(
            (field.name, field.value_type) == (condition.name, FieldType.TEXT)
            for field in (*STANDARD_FIELDS, *list_fields(session))
        )
        texts = [
            text
            for text in list_attribute_values(session, condition.name)
            if (
                key in make_name_key(text)
                if is_free_text
                else key == make_value_key(condition.name, text)
            )
        ]
        text_value: Any = cast(value, String)
        clause &= is_in(text_value, texts)
    return clause
