"""Edits of single observations, and of the flags of whole bursts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy.orm import Session

from app.catalogue.queries.review import fields, observations
from app.catalogue.queries.review.answers import BurstAnswers, store_answers
from app.catalogue.tables.observations import BurstObservation
from app.domain.records import UNLABELED, ObservationDetails
from app.domain.review.answers import MAX_COUNT, Answer, Flag
from app.errors import UserError


def get_observation_row(session: Session, observation_id: int) -> BurstObservation:
    if (row := session.get(BurstObservation, observation_id)) is None:
        raise UserError("That observation no longer exists. Select the burst again.")
    return row


def apply_changes(
    session: Session, details: ObservationDetails, changes: Mapping[str, Any]
) -> ObservationDetails:
    """Return `details` with `changes`, or raise `UserError` if a value is invalid.

    `changes["field_values"]` needs only the changed fields. An empty text removes a value.
    """
    values = dict(details.field_values)
    for name, text in changes.get("field_values", {}).items():
        definition = fields.get_field(session, name)
        values[definition.name] = definition.parse_value(text)
    field_values = frozendict({name: value for name, value in values.items() if value})
    details = replace(details, **{**changes, "field_values": field_values})
    if details.count is not None and not 1 <= details.count <= MAX_COUNT:
        raise UserError(
            f"{details.count} is not a count. Give a whole number from 1 to {MAX_COUNT}, or leave "
            "it empty."
        )
    return details


def update_observation(
    session: Session, observation_id: int, changes: Mapping[str, Any], default_reviewer: str
) -> None:
    """Apply `changes`. Unless only a flag changes, the reviewer and the time are renewed."""
    row = get_observation_row(session, observation_id)
    old_details = observations.get_details(row)
    details = apply_changes(session, old_details, changes)
    if details != old_details and not changes.keys() <= {*Flag, "reviewer"}:
        details = replace(details, reviewer=default_reviewer or details.reviewer)
        observations.set_answer_time(row)
    observations.set_details(row, details)
    _delete_empty_rows(session, [row])


def delete_observation(session: Session, observation_id: int) -> None:
    observations.delete_observations(session, [get_observation_row(session, observation_id)])


def toggle_flag(
    session: Session, bursts: Sequence[Sequence[int]], flag: Flag, default_reviewer: str
) -> bool:
    """Set `flag` on `bursts`, or clear it if all have it. Return whether it is set now."""
    image_ids = [int(image_id) for burst in bursts for image_id in burst]
    rows = observations.list_covering_observations(
        session, image_ids, getattr(BurstObservation, flag)
    )
    flagged_ids = {link.image_id for link in observations.list_links(session, rows)}
    details = replace(ObservationDetails(), **dict[str, Any]({flag: True}))
    if requests := [
        BurstAnswers([*map(int, burst)], [Answer(int(burst[0]), UNLABELED, False, details)])
        for burst in bursts
        if flagged_ids.isdisjoint(burst)
    ]:
        store_answers(session, requests, default_reviewer)
        return True
    for row in rows:
        setattr(row, flag, False)
    _delete_empty_rows(session, rows)
    return False


def _delete_empty_rows(session: Session, rows: Sequence[BurstObservation]) -> None:
    observations.delete_observations(
        session,
        [
            row
            for row in rows
            if row.kind == UNLABELED and not observations.get_details(row).has_remarks
        ],
    )
