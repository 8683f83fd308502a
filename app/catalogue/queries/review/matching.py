"""Decides which stored observation of a burst and label each new answer updates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from app.catalogue.queries.review import observations
from app.catalogue.tables.observations import BurstObservation
from app.domain.records import ObservationDetails
from app.domain.review.answers import Answer
from app.domain.review.consolidation import get_identity, is_compatible, merge_texts
from app.errors import UserError


def update_details(old: ObservationDetails, new: ObservationDetails) -> ObservationDetails:
    """Return `old` with every value that `new` has filled in. Notes and reviewers accumulate."""
    details = replace(old, **{name: value for name, value in vars(new).items() if value})
    return replace(
        details,
        notes=merge_texts(old.notes, new.notes),
        reviewer=merge_texts(old.reviewer, new.reviewer),
        field_values=old.field_values | new.field_values,
    )


def match_rows(
    answers: Sequence[Answer], rows: Sequence[BurstObservation]
) -> list[tuple[Answer, BurstObservation | None]]:
    """Pair each of `answers` with the one of `rows` that it updates, or with None if it is new."""
    unmatched = {row: observations.get_details(row) for row in rows}
    is_only_pair = len(answers) == len(rows) == 1
    criteria: tuple[Callable[[ObservationDetails, ObservationDetails], bool], ...] = (
        lambda old, new: get_identity(old) == get_identity(new) and update_details(old, new) == old,
        lambda old, new: get_identity(old) == get_identity(new),
        # A lone answer corrects the sex or life stage of a lone observation.
        lambda old, new: is_compatible(old, new) or (is_only_pair and _is_correction(old, new)),
    )
    matches: dict[int, BurstObservation] = {}
    for is_match in criteria:
        for index, answer in enumerate(answers):
            candidates = (row for row, old in unmatched.items() if is_match(old, answer.details))
            if index not in matches and (row := next(candidates, None)) is not None:
                matches[index] = row
                del unmatched[row]
    return [
        (_subtract_parts(answer, matches.get(index), unmatched), matches.get(index))
        for index, answer in enumerate(answers)
    ]


def _is_correction(old: ObservationDetails, new: ObservationDetails) -> bool:
    return is_compatible(
        ObservationDetails(individual=old.individual), ObservationDetails(individual=new.individual)
    )


def _subtract_parts(
    answer: Answer,
    row: BurstObservation | None,
    other_rows: Mapping[BurstObservation, ObservationDetails],
) -> Answer:
    """Reduce the count of `answer` by the `other_rows` that are part of it, so none counts twice.

    An answer of 3 animals thus leaves the observations of 2 females and 1 male as they are.
    """
    if row is None or answer.details.count in (None, row.count):
        return answer
    identity = get_identity(answer.details).items()
    part_count = sum(
        details.count or 0
        for other, details in other_rows.items()
        if other.image_id == row.image_id and identity <= get_identity(details).items()
    )
    count = (answer.details.count or 0) - part_count
    is_row_part = get_identity(observations.get_details(row)).items() != identity
    if part_count and (count < 1 or (is_row_part and count != (row.count or count))):
        raise UserError(
            f"The count of {answer.details.count} for “{answer}”{answer.format_origin()} differs "
            f"from the burst's observations, which add up to {part_count + (row.count or 0)}. "
            "Edit those in Review, or leave the count empty."
        )
    return replace(answer, details=replace(answer.details, count=count))
