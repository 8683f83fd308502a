"""Stores answers as observations.

A new answer adds to a burst's earlier ones, since a burst may show several species. It removes only
those that it contradicts, and inherits their flags and notes. If it corrects their label, it keeps
all their details. Storing the same answers again changes nothing.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from app.catalogue.queries import privacy
from app.catalogue.queries.common import is_in
from app.catalogue.queries.review import observations
from app.catalogue.queries.review.disagreements import DisagreementTracker
from app.catalogue.queries.review.matching import match_rows, update_details
from app.catalogue.queries.species import get_or_create_species_id
from app.catalogue.tables.annotations import BoxAnnotation, NegativeLabel, Species
from app.catalogue.tables.observations import BurstObservation, ObservedImage
from app.domain.records import ANIMAL, BLANK, PERSON, UNLABELED, ObservationDetails
from app.domain.review.answers import Answer, AnswerSummary
from app.domain.review.consolidation import is_overwritten, merge_remarks, merge_texts
from app.domain.text import make_name_key
from app.errors import UserError
from detector.config.model import CATEGORIES


class _Label(NamedTuple):
    kind: str
    species_id: int | None = None


_ANIMAL_LABEL, _BLANK_LABEL, _NO_LABEL = _Label(ANIMAL), _Label(BLANK), _Label(UNLABELED)

type _AnswerGroups = Mapping[tuple[_Label, bool], list[Answer]]  # by label and `is_present`


@dataclass
class BurstAnswers:
    """The frames of one burst, and new answers for it that do not contradict each other."""

    image_ids: list[int]
    answers: list[Answer]
    is_addition: bool = False  # the answers are further animals, and update no observation
    relabeled_id: int | None = None  # the observation that takes the label of the only answer
    is_import: bool = False  # the reviewer has not seen the observations that the answers replace


@dataclass
class _StoredBurst:
    """What the catalogue holds for the frames of one burst."""

    image_ids: list[int]
    rows: list[BurstObservation] = field(default_factory=list)  # answered on one of its frames
    links: list[ObservedImage] = field(default_factory=list)
    box_labels: set[_Label] = field(default_factory=set)
    negative_labels: list[NegativeLabel] = field(default_factory=list)


def store_answers(
    session: Session, bursts: Sequence[BurstAnswers], default_reviewer: str = ""
) -> AnswerSummary:
    """Store the answers of `bursts`. Raise `UserError` if one contradicts a manual box.

    `default_reviewer` is stored in the observations that an answer without a reviewer changes.
    """
    summary = AnswerSummary(burst_count=len(bursts))
    labels = _resolve_labels(session, [item for burst in bursts for item in burst.answers], summary)
    writer = _AnswerWriter(
        session, [burst.image_ids for burst in bursts], summary, default_reviewer
    )
    for burst, stored in zip(bursts, writer.bursts, strict=True):
        groups = defaultdict(list)
        for answer in burst.answers:
            groups[labels[answer.label], answer.is_present].append(answer)
        writer.write_burst(stored, groups, burst)
    writer.flush_changes()
    return summary


def _resolve_labels(
    session: Session, answers: Sequence[Answer], summary: AnswerSummary
) -> dict[str, _Label]:
    """Return the label of each of `answers` by its text. A positive answer creates its species."""
    species_ids = dict(session.execute(select(Species.key, Species.id)).all())
    labels = {kind: _Label(kind) for kind in (*CATEGORIES, BLANK, UNLABELED)}
    for answer in sorted(answers, key=lambda answer: not answer.is_present):
        if answer.label in labels:
            continue
        key = make_name_key(answer.label)
        if key not in species_ids:
            if not answer.is_present:
                raise UserError(
                    f"The project has no species called “{answer.label}”{answer.format_origin()}. "
                    "Check its spelling."
                )
            species_ids[key] = get_or_create_species_id(session, answer.label)
            summary.new_species.append(answer.label)
        labels[answer.label] = _Label(ANIMAL, species_ids[key])
    return labels


class _AnswerWriter:
    """Reads all affected rows up front, and writes in batches: a file can hold a whole survey."""

    def __init__(
        self,
        session: Session,
        frame_lists: Sequence[list[int]],
        summary: AnswerSummary,
        default_reviewer: str,
    ) -> None:
        self._session, self._summary = session, summary
        self._default_reviewer = default_reviewer
        self.bursts = [_StoredBurst(image_ids) for image_ids in frame_lists]
        bursts = {image_id: burst for burst in self.bursts for image_id in burst.image_ids}
        self._rows = {
            row.id: row for row in observations.list_covering_observations(session, bursts)
        }
        for row in self._rows.values():
            if row.image_id in bursts:
                bursts[row.image_id].rows.append(row)
        for link in observations.list_links(session, self._rows.values()):
            if link.image_id in bursts:
                bursts[link.image_id].links.append(link)
        for box in session.scalars(
            select(BoxAnnotation).where(
                is_in(BoxAnnotation.image_id, bursts), ~BoxAnnotation.rejected
            )
        ):
            bursts[box.image_id].box_labels.add(_Label(box.kind, box.species_id))
        for label in session.scalars(
            select(NegativeLabel).where(is_in(NegativeLabel.image_id, bursts))
        ):
            bursts[label.image_id].negative_labels.append(label)
        self._obsolete_rows: list[BurstObservation] = []
        self._relabeled_rows: set[BurstObservation] = set()
        self._new_links: list[tuple[BurstObservation, list[int]]] = []
        self._frames_by_label: dict[tuple[_Label, bool], list[int]] = defaultdict(list)

    def write_burst(
        self, burst: _StoredBurst, groups: _AnswerGroups, request: BurstAnswers
    ) -> None:
        """Store `groups`, which are the answers of `request`, in `burst`."""
        unlabeled_answers = groups.get((_NO_LABEL, False), [])
        groups = {key: answers for key, answers in groups.items() if key[0] != _NO_LABEL}
        old_details = {row: observations.get_details(row) for row in burst.rows}
        tracker = DisagreementTracker(
            burst.rows if request.is_import else (), request.answers, self._default_reviewer
        )
        is_corrected = self._relabel_rows(burst, groups, request)
        obsolete_count = len(self._obsolete_rows)
        is_corrected |= self._remove_contradictions(burst, groups)
        if groups:
            self._obsolete_rows += [row for row in burst.rows if row.kind == UNLABELED]
            burst.rows = [row for row in burst.rows if row.kind != UNLABELED]
        old_labels = {_get_label(row) for row in burst.rows if row.species_id and row.is_present}
        new_labels = {label for label, is_present in groups if label.species_id and is_present}
        changes = [
            self._write_label(burst, label, answers, request.is_addition)
            for (label, _), answers in groups.items()
        ]
        if unlabeled_answers and not burst.rows:
            changes.append(self._write_label(burst, _NO_LABEL, unlabeled_answers[:1], True))
        remarks = [*map(observations.get_details, self._obsolete_rows[obsolete_count:])]
        remarks += [answer.details for answer in unlabeled_answers]
        remarks += tracker.iter_remarks(self._session, burst.rows)
        changes += [_add_remarks(burst.rows, details) for details in remarks]
        # An old value that an answer has overwritten comes back if it is applied again.
        is_corrected |= any(changes) and any(
            update_details(new := observations.get_details(row), replace(old, reviewer="")) != new
            for row, old in old_details.items()
        )
        self._summary.corrected_count += is_corrected
        self._summary.extended_count += bool(old_labels - new_labels and new_labels - old_labels)
        self._summary.unchanged_count += not (is_corrected or any(changes))

    def flush_changes(self) -> None:
        session = self._session
        session.flush()
        observations.delete_observations(session, self._obsolete_rows)
        if links := [
            {"observation_id": row.id, "image_id": image_id}
            for row, image_ids in self._new_links
            for image_id in image_ids
        ]:
            session.execute(insert(ObservedImage), links)
        # Absent labels come first, so `not person` cannot clear the flag of a private species.
        items = sorted(self._frames_by_label.items(), key=lambda item: item[0][1])
        for (label, is_present), image_ids in items:
            if label.kind == PERSON and is_present:
                privacy.record_person_labels(session, image_ids)
            elif label.species_id and is_present:
                privacy.record_species_labels(session, label.species_id, image_ids)
            elif label.kind == PERSON:
                privacy.set_privacy(session, image_ids, False)

    def _relabel_rows(
        self, burst: _StoredBurst, groups: _AnswerGroups, request: BurstAnswers
    ) -> bool:
        """Give the one new label of `groups` to the rows that it corrects. Return whether any."""
        present_labels = [label for label, is_present in groups if is_present]
        if len(present_labels) != 1 or request.is_addition:
            return False
        (label,) = present_labels
        rows = [row for row in burst.rows if row.is_present]
        same_label_rows = [row for row in rows if _get_label(row) == label]
        if request.relabeled_id is not None:
            rows = [self._rows[request.relabeled_id]]
        else:
            denied_rows = [row for row in rows if (_get_label(row), False) in groups]
            rows = denied_rows or [
                row for row in rows if label.species_id and _get_label(row) == _ANIMAL_LABEL
            ]
            if same_label_rows or len({_get_label(row) for row in rows}) > 1:
                return False
        for row in rows:
            row.kind, row.species_id = label
            row.model_probability = groups[label, True][0].model_probability
            row.image_id = _find_peak_image_id(same_label_rows) or row.image_id
        self._relabeled_rows.update(rows)
        return bool(rows)

    def _remove_contradictions(self, burst: _StoredBurst, groups: _AnswerGroups) -> bool:
        """Remove the stored statements on `burst` that `groups` contradict. Return whether any."""
        present_labels = {label for label, is_present in groups if is_present}
        absent_labels = {label for label, is_present in groups if not is_present}
        for label in absent_labels:
            if any(_excludes({label}, box_label) for box_label in burst.box_labels):
                answer = groups[label, False][0]
                raise UserError(
                    f"The answer “{answer}”{answer.format_origin()} contradicts a box of yours in "
                    "that burst. Change the answer, or remove the box first."
                )

        def is_contradicted(label: _Label, is_present: bool) -> bool:
            if is_present:
                return _excludes(absent_labels, label)
            return any(_excludes({label}, other) for other in present_labels)

        def is_obsolete(row: BurstObservation) -> bool:
            return is_contradicted(_get_label(row), row.is_present)

        rows = list(filter(is_obsolete, burst.rows))
        burst.rows = [row for row in burst.rows if row not in rows]
        self._obsolete_rows += rows
        # An edit of clocks or deployments can leave frames here that were answered elsewhere.
        links = [link for link in burst.links if is_obsolete(self._rows[link.observation_id])]
        # The label of a single frame yields only to an answer on that frame.
        negative_labels = [
            row
            for row in burst.negative_labels
            for label in present_labels
            if row.species_id in (None, label.species_id)
            and any(answer.image_id == row.image_id for answer in groups[label, True])
        ]
        self._session.delete_all([*links, *negative_labels])
        return bool(rows or links or negative_labels)

    def _write_label(
        self, burst: _StoredBurst, label: _Label, answers: list[Answer], is_addition: bool
    ) -> bool:
        """Store `answers`, which differ only in their details. Return whether anything changed."""
        is_present = answers[0].is_present
        rows = [
            row for row in burst.rows if (_get_label(row), row.is_present) == (label, is_present)
        ]
        # Counts add up only within a frame.
        image_id = _find_peak_image_id(rows) or answers[0].image_id
        pairs = match_rows(answers, [] if is_addition else rows)
        matched_rows = {row for _, row in pairs}
        pairs += [
            (replace(answers[0], details=ObservationDetails()), row)
            for row in rows
            if row in self._relabeled_rows and row not in matched_rows
        ]
        is_changed = False
        for answer, row in pairs:
            if row is None:
                row = BurstObservation(
                    image_id=image_id,
                    is_present=is_present,
                    model_probability=answer.model_probability,
                    **label._asdict(),
                )
                observations.set_details(row, ObservationDetails())
                burst.rows.append(row)
            is_changed |= self._update_row(burst, row, answer)
        if is_changed:
            self._frames_by_label[label, is_present] += burst.image_ids
        return is_changed

    def _update_row(self, burst: _StoredBurst, row: BurstObservation, answer: Answer) -> bool:
        linked_ids = {link.image_id for link in burst.links if link.observation_id == row.id}
        new_ids = [image_id for image_id in burst.image_ids if image_id not in linked_ids]
        old_details = observations.get_details(row)
        details = update_details(old_details, answer.details)
        if not (new_ids or details != old_details or row in self._relabeled_rows):
            return False
        reviewer = answer.details.reviewer or self._default_reviewer
        if row not in self._relabeled_rows and not is_overwritten(old_details, details):
            reviewer = merge_texts(old_details.reviewer, reviewer)
        observations.set_details(row, replace(details, reviewer=reviewer))
        observations.set_answer_time(row, answer.answered_at)
        self._session.add(row)
        self._new_links.append((row, new_ids))
        return True


def _get_label(row: BurstObservation) -> _Label:
    return _Label(row.kind, row.species_id)


def _excludes(absent_labels: set[_Label], present_label: _Label) -> bool:
    return _BLANK_LABEL in absent_labels or present_label in absent_labels


def _find_peak_image_id(rows: Sequence[BurstObservation]) -> int | None:
    """Return the frame of `rows` whose counts have the highest sum, or None without `rows`."""
    return max(
        (row.image_id for row in rows),
        key=lambda image_id: sum(row.count or 0 for row in rows if row.image_id == image_id),
        default=None,
    )


def _add_remarks(rows: Sequence[BurstObservation], remarks: ObservationDetails) -> bool:
    """Add the flags and notes of `remarks` to a burst's `rows`. Return whether they were new."""
    details = {row: observations.get_details(row) for row in rows}
    if any(merge_remarks(item, remarks) == item for item in details.values()):
        return False
    row = max(rows, key=lambda row: (row.is_present, row.kind == BLANK))
    observations.set_details(row, merge_remarks(details[row], remarks))
    return True
