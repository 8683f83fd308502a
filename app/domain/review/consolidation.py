"""Reduces answers that were given frame by frame to observations whose counts add up.

Rows on one frame are different animals. Rows on different frames are the same animals, unless
their sex, life stage or individual differ. The result is the smallest group that explains them all.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.domain.records import ObservationDetails
from app.domain.review.answers import Answer
from app.domain.review.vocabulary import UNKNOWN_KEYS, make_value_key
from app.domain.text import make_name_key

IDENTITY_NAMES = ("sex", "life_stage", "individual")
_TEXT_SEPARATOR = "; "


@dataclass(eq=False)
class _Subgroup:
    details: ObservationDetails
    ordinal: int  # among the rows of the same identity in the frame that first listed it
    image_ids: set[int]  # the frames in which it is accounted for


def consolidate_answers(answers: Sequence[Answer]) -> list[Answer]:
    """Return the equivalent of `answers`, which are for one label and burst, on a single frame."""
    rows_by_image: dict[int, list[ObservationDetails]] = defaultdict(list)
    for answer in answers:
        # A repeated row, or one that only restates the label, is not another animal.
        if answer.details not in rows_by_image[answer.image_id]:
            rows_by_image[answer.image_id].append(answer.details)
    for rows in rows_by_image.values():
        if len(rows) > 1 and ObservationDetails() in rows:
            rows.remove(ObservationDetails())
    peak_answer = max(
        answers, key=lambda answer: sum(row.count or 0 for row in rows_by_image[answer.image_id])
    )
    subgroups: list[_Subgroup] = []
    items = [(image_id, row) for image_id, rows in rows_by_image.items() for row in rows]
    if len(rows_by_image) > 1:
        items.sort(key=lambda item: not get_identity(item[1]))
    ordinals: Counter[object] = Counter()
    for image_id, row in items:
        key = image_id, frozendict(get_identity(row))
        ordinals[key] += 1
        _assign_row(subgroups, image_id, row, ordinals[key])
    answered_at = next(filter(None, (answer.answered_at for answer in answers)), None)
    return [
        replace(peak_answer, details=details, answered_at=answered_at)
        for details in _join_subgroups(subgroups)
    ]


def get_identity(details: ObservationDetails) -> dict[str, str]:
    """Return the comparison keys of the `IDENTITY_NAMES` that `details` has filled in."""
    keys = {
        name: make_value_key(name, text)
        for name in IDENTITY_NAMES
        if (text := getattr(details, name))
    }
    return {name: key for name, key in keys.items() if key not in UNKNOWN_KEYS}


def is_compatible(first: ObservationDetails, second: ObservationDetails) -> bool:
    """Return whether `first` and `second` may describe the same animals."""
    identity = get_identity(second)
    return all(identity.get(name, key) == key for name, key in get_identity(first).items())


def is_overwritten(old: ObservationDetails, new: ObservationDetails) -> bool:
    """Return whether `new` lacks an attribute of `old`. Flags, notes and reviewer are ignored."""
    return not (
        old.count in (None, new.count)
        and get_identity(old).items() <= get_identity(new).items()
        and make_name_key(old.behaviour) in make_name_key(new.behaviour)
        and old.field_values.items() <= new.field_values.items()
    )


def merge_remarks(details: ObservationDetails, *others: ObservationDetails) -> ObservationDetails:
    """Return `details` with the flags and notes of `others` added."""
    for other in others:
        details = replace(
            details,
            notes=join_texts(details.notes, other.notes),
            is_starred=details.is_starred or other.is_starred,
            needs_second_opinion=details.needs_second_opinion or other.needs_second_opinion,
        )
    return details


def join_texts(text: str, addition: str) -> str:
    """Append `addition` to `text`, unless it is empty or an earlier call appended it."""
    separator = _TEXT_SEPARATOR
    if f"{separator}{addition}{separator}" in f"{separator}{text}{separator}":
        return text
    return separator.join(filter(None, (text, addition)))


def merge_texts(old: str, new: str) -> str:
    """Like `join_texts`, but return `new` alone if it repeats `old` as one of its parts."""
    return new if join_texts(new, old) == new else join_texts(old, new)


def split_texts(text: str) -> list[str]:
    """Return the parts that `join_texts` joined."""
    return text.split(_TEXT_SEPARATOR)


def _assign_row(
    subgroups: list[_Subgroup], image_id: int, row: ObservationDetails, ordinal: int
) -> None:
    """Account for the animals of `row` with compatible `subgroups`, and append any remainder."""
    remaining_count = row.count or 1
    candidates = [
        subgroup
        for subgroup in subgroups
        if image_id not in subgroup.image_ids and is_compatible(subgroup.details, row)
    ]
    candidates.sort(key=lambda subgroup: get_identity(subgroup.details) != get_identity(row))
    for subgroup in candidates:
        size = subgroup.details.count or 1
        if size > remaining_count and row.count:
            # `row` describes only part of `subgroup`. The rest may match another row of its frame.
            rest = replace(subgroup.details, count=size - remaining_count)
            subgroups.append(_Subgroup(rest, subgroup.ordinal, {*subgroup.image_ids}))
            size = remaining_count
        count = size if row.count or subgroup.details.count else None
        subgroup.details = replace(_merge_details(subgroup.details, row), count=count)
        subgroup.image_ids.add(image_id)
        remaining_count -= size
        if remaining_count <= 0:
            return
    subgroups.append(
        _Subgroup(replace(row, count=row.count and remaining_count), ordinal, {image_id})
    )


def _join_subgroups(subgroups: list[_Subgroup]) -> list[ObservationDetails]:
    """Join the `subgroups` of one identity, unless a single frame listed them separately."""
    joined: dict[object, ObservationDetails] = {}
    for subgroup in subgroups:
        details = subgroup.details
        key = frozendict(get_identity(details)), subgroup.ordinal
        if (earlier := joined.get(key)) is not None:
            count = (earlier.count or 1) + (details.count or 1)
            details = replace(_merge_details(earlier, details), count=count)
        joined[key] = details
    return list(joined.values())


def _merge_details(details: ObservationDetails, other: ObservationDetails) -> ObservationDetails:
    new_names = get_identity(other).keys() - get_identity(details).keys()
    return replace(
        merge_remarks(details, other),
        **{name: getattr(other, name) for name in new_names},
        behaviour=join_texts(details.behaviour, other.behaviour),
        reviewer=join_texts(details.reviewer, other.reviewer),
        field_values=other.field_values | details.field_values,
    )
