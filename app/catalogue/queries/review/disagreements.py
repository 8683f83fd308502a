"""Preserves another reviewer's observations, as notes, when imported answers replace them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy.orm import Session

from app.catalogue.queries.review import observations
from app.catalogue.tables.annotations import Species
from app.catalogue.tables.observations import BurstObservation
from app.domain.records import ANIMAL, UNLABELED, ObservationDetails
from app.domain.review.answers import Answer
from app.domain.review.consolidation import get_identity, is_overwritten, split_texts
from app.domain.text import make_name_key


class DisagreementTracker:
    """Records the `rows` of one burst that other reviewers made, before `answers` are stored."""

    def __init__(
        self, rows: Sequence[BurstObservation], answers: Sequence[Answer], default_reviewer: str
    ) -> None:
        names = [answer.details.reviewer for answer in answers if answer.label != UNLABELED]
        if "" in names:
            # The user may have answered before setting a name.
            names.append(default_reviewer)
        keys = {make_name_key(name) for text in names for name in split_texts(text)}
        self._old_states = {
            row: (row.kind, row.species_id, observations.get_details(row))
            for row in rows
            if row.kind != UNLABELED
            and not keys.issuperset(map(make_name_key, split_texts(row.reviewer)))
        }

    def iter_remarks(
        self, session: Session, rows: Sequence[BurstObservation]
    ) -> Iterator[ObservationDetails]:
        """Yield a note and a flag for each recorded row that `rows` no longer state."""
        for row, (kind, species_id, old) in self._old_states.items():
            is_identified = (kind, species_id) == (ANIMAL, None) and row.species_id is not None
            has_label = is_identified or (kind, species_id) == (row.kind, row.species_id)
            if row in rows and has_label and not _has_lost_value(row, old, rows):
                continue
            label = session.get_one(Species, species_id).name if species_id else kind
            answer = Answer(row.image_id, label, row.is_present)
            values = (
                answer, old.count, old.sex, old.life_stage, old.behaviour, old.individual,
                *(f"{name} {text}" for name, text in old.field_values.items()),
            )  # fmt: skip
            text = ", ".join(str(value) for value in values if value)
            yield ObservationDetails(
                notes=f"{old.reviewer or 'An earlier reviewer'} answered: {text}",
                needs_second_opinion=True,
            )


def _has_lost_value(
    row: BurstObservation, old: ObservationDetails, rows: Sequence[BurstObservation]
) -> bool:
    total_count = sum(
        other.count or 0
        for other in rows
        if (other.kind, other.species_id) == (row.kind, row.species_id)
    )
    if not get_identity(old) and old.count == total_count:  # a total was divided into its parts
        old = replace(old, count=None)
    return is_overwritten(old, observations.get_details(row))
