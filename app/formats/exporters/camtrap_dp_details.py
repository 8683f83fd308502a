"""Converts the details of observations to the fields of Camtrap DP's observation table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.domain.records import Observation, ObservationDetails
from app.domain.review.fields import FieldDefinition, FieldType
from app.domain.review.vocabulary import STANDARD_TERMS, make_value_key
from app.domain.survey import ExportOptions
from app.ecology.covariates import has_position, is_location_column
from app.formats.exporters.common import escape_formula

SECOND_OPINION_TAG = "needs a second opinion"
_TERM_FIELDS = {"sex": "sex", "life_stage": "lifeStage"}
_SHORT_TEXT_NAMES = ("sex", "life_stage", "behaviour", "individual")


def build_detail_fields(observation: Observation, tags: Sequence[str]) -> dict[str, object]:
    """Return the fields for `observation`. Its tags follow `tags` in `observationTags`."""
    details, answered_at = observation.details, observation.answered_at
    fields: dict[str, object] = {}
    values = {}
    for name, field in _TERM_FIELDS.items():
        text = getattr(details, name)
        if (key := make_value_key(name, text)) in STANDARD_TERMS[name]:
            fields[field] = key
        elif text:  # outside the standard's enumeration
            values[field] = text
    all_tags = [
        *tags,
        *(f"{key}:{text}" for key, text in (values | dict(details.field_values)).items()),
        *(["starred"] if details.is_starred else []),
        *([SECOND_OPINION_TAG] if details.needs_second_opinion else []),
    ]
    has_offset = answered_at is not None and answered_at.tzinfo is not None
    return fields | {
        "behavior": escape_formula(details.behaviour.replace("; ", "|")),
        "individualID": escape_formula(details.individual),
        "classificationMethod": "human",
        "classifiedBy": escape_formula(details.reviewer),
        "classificationTimestamp": answered_at.isoformat() if answered_at and has_offset else None,
        # GBIF marks a record as verified only if this is 1.
        "classificationProbability": None if details.needs_second_opinion else 1,
        "observationTags": escape_formula("|".join(tag.replace("|", "/") for tag in all_tags)),
        "observationComments": escape_formula(details.notes),
    }


def redact_details(
    details: ObservationDetails,
    fields: Sequence[FieldDefinition],
    options: ExportOptions,
    is_person: bool,
    is_private: bool,
) -> ObservationDetails:
    """Return `details` without the text that could identify a person or undo the rounding.

    Directions in words cannot be detected, so free text is withheld unless `options` allow it.

    Args:
        is_person: the observation is of a person.
        is_private: its burst may show one.
    """
    if is_person:
        details = replace(details, individual="", behaviour="", field_values=frozendict())
    is_exact = options.exact_coordinates
    allows_free_text = (is_exact or options.includes_notes) and not (is_person or is_private)
    structured_names = {item.name for item in fields if item.value_type is not FieldType.TEXT}

    def is_public(heading: str, text: str) -> bool:
        return (allows_free_text or heading in structured_names) and (
            is_exact or not is_location_column(heading, [(text, None)])
        )

    names = [
        name for name in _SHORT_TEXT_NAMES if not is_exact and has_position(getattr(details, name))
    ]
    if details.notes and not is_public("", details.notes):
        names.append("notes")
    return replace(
        details,
        **dict[str, Any](dict.fromkeys(names, "")),
        field_values=frozendict(item for item in details.field_values.items() if is_public(*item)),
    )
