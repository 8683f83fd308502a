"""Queries on the fields that a project defines for its observations."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from app.catalogue.tables.observations import BurstObservation, ObservationField
from app.domain.review.fields import FieldDefinition, FieldType
from app.domain.text import format_count, make_fuzzy_key
from app.errors import UserError


def list_fields(session: Session) -> list[FieldDefinition]:
    rows = session.scalars(select(ObservationField).order_by(ObservationField.id))
    return [FieldDefinition(row.name, FieldType(row.value_type), (*row.choices,)) for row in rows]


def find_field(session: Session, name: str) -> FieldDefinition | None:
    """Return the field `name`, ignoring case and separators as a file's headings do."""
    key = make_fuzzy_key(name)
    return next((item for item in list_fields(session) if make_fuzzy_key(item.name) == key), None)


def get_field(session: Session, name: str) -> FieldDefinition:
    if (definition := find_field(session, name)) is None:
        raise UserError(f"The project has no field called “{name}”. Check its spelling.")
    return definition


def build_field_value(name: str) -> ColumnElement[str]:
    """Build an observation's value of the field `name`, or null."""
    # A JSON path cannot quote every name.
    entries = func.json_each(BurstObservation.field_values).table_valued("key", "value")
    return select(entries.c.value).where(entries.c.key == name).scalar_subquery()


def save_field(session: Session, definition: FieldDefinition, old_name: str | None) -> None:
    """Add `definition`, or let it replace the field `old_name` if it can hold all its values."""
    old_name = old_name and get_field(session, old_name).name
    if (other := find_field(session, definition.name)) and other.name != old_name:
        raise UserError(f"There is already a field called “{other.name}”. Choose another name.")
    row = _get_field_row(session, old_name) if old_name else ObservationField()
    observations = _list_observations(session, old_name) if old_name else ()
    for observation in observations:
        values = dict(observation.field_values)
        text = values.pop(row.name)
        try:
            observation.field_values = values | {definition.name: definition.parse_value(text)}
        except UserError as error:
            count = sum(item.field_values.get(row.name) == text for item in observations)
            raise UserError(
                f"“{row.name}” is “{text}” in {format_count(count, 'observation')}, which the "
                "changed field could not hold. Change those first."
            ) from error
    row.name, row.value_type = definition.name, definition.value_type
    row.choices = list(definition.choices)
    session.add(row)


def delete_field(session: Session, name: str) -> int:
    """Delete the field `name`, and return the number of observations that lose a value."""
    name = get_field(session, name).name
    observations = _list_observations(session, name)
    for row in observations:
        row.field_values = {key: value for key, value in row.field_values.items() if key != name}
    session.delete(_get_field_row(session, name))
    return len(observations)


def count_field_values(session: Session, name: str) -> int:
    return session.scalars(
        select(func.count(build_field_value(name))).select_from(BurstObservation)
    ).one()


def _get_field_row(session: Session, name: str) -> ObservationField:
    return session.scalars(select(ObservationField).filter_by(name=name)).one()


def _list_observations(session: Session, field_name: str) -> Sequence[BurstObservation]:
    query = select(BurstObservation).where(build_field_value(field_name).is_not(None))
    return session.scalars(query).all()
