"""Filters, sorts and counts the bursts of a `ResultSnapshot`.

A burst mask is indexed by burst id, so its element 0 stands for the images outside the survey.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index import filtering
from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.filters import BoolArray, IntArray, ResultFilter, SortOrder
from app.domain.records import ANIMAL, Status
from app.domain.review.relabeling import ANIMAL_CODE, SPECIES_CODE_OFFSET, pack_keys

_INDEX_BITS = 31
_INDEX_MASK = 2**_INDEX_BITS - 1
_RANK_SCALE = 10**6
_MAX_RANK = 2**32 - 1
_NO_BOX = np.iinfo(np.int64).max


class BestFrames(NamedTuple):
    """One element per matching burst or unreadable file, in the filter's order."""

    image_ids: IntArray  # for an unreadable file, its negated location id
    detection_ids: IntArray  # of the frame's best box; 0 for a drawn box or none


class BurstCounts(NamedTuple):
    by_label: dict[str, int]
    by_status: dict[Status, int]

    def get_matching_count(self, result_filter: ResultFilter) -> int:
        """Return the count for the label or status of `result_filter`."""
        if result_filter.label is not None:
            return self.by_label.get(result_filter.label, 0)
        if result_filter.status is not None:
            return self.by_status[result_filter.status]
        if result_filter.min_score:
            return self.by_status[Status.DETECTED]
        failure_count = self.by_status[Status.FAILED] if result_filter.is_reviewed is None else 0
        return self.by_status[Status.DETECTED] + self.by_status[Status.BLANK] + failure_count


class _Rows(NamedTuple):
    """Some rows of `snapshot.boxes`, with the columns that are read more than once."""

    indices: IntArray
    burst_ids: IntArray
    label_codes: NDArray[np.int16]

    @classmethod
    def from_indices(cls, snapshot: ResultSnapshot, indices: IntArray) -> _Rows:
        burst_ids = snapshot.bursts.ids.take(snapshot.boxes["image_id"].take(indices))
        return cls(indices, burst_ids, snapshot.boxes["label_code"].take(indices))


def list_best_frames(snapshot: ResultSnapshot, result_filter: ResultFilter) -> BestFrames:
    """Return the best frame of each burst that has a matching box or observation, or is blank."""
    boxes, bursts = snapshot.boxes, snapshot.bursts
    visible_mask = snapshot.get_visible_mask(result_filter.threshold)
    if result_filter.status == Status.BLANK:
        # A blank is shown by the frame whose box came nearest to the threshold.
        burst_mask = _match_blanks(snapshot, result_filter, visible_mask)
        rows = np.flatnonzero(~visible_mask & ~boxes["is_overridden"])
        best_keys = _find_best_rows(snapshot, _Rows.from_indices(snapshot, rows), True)
    else:
        matches = _match_rows(snapshot, result_filter, visible_mask)
        best_keys = _find_best_rows(snapshot, matches, False)
        burst_mask = best_keys != _NO_BOX
        if _allows_no_box(result_filter):
            burst_mask |= _match_blanks(snapshot, result_filter, visible_mask)
    burst_ids = np.flatnonzero(burst_mask & _compute_scope_mask(snapshot, result_filter))

    best_keys = best_keys.take(burst_ids)
    with_box = np.flatnonzero(best_keys != _NO_BOX)
    best_rows = best_keys.take(with_box) & _INDEX_MASK
    image_ids = bursts.image_ids.take(bursts.offsets.take(burst_ids - 1))
    image_ids[with_box] = boxes["image_id"].take(best_rows)
    detection_ids = np.zeros(len(burst_ids), np.int64)
    detection_ids[with_box] = boxes["detection_id"].take(best_rows)

    if result_filter.order == SortOrder.FILE:
        ranks = snapshot.images["location_id"].take(image_ids).astype(np.int64)
    elif result_filter.order == SortOrder.TIME:
        ranks = snapshot.images["timestamp"].take(image_ids).clip(0, _MAX_RANK)
    else:
        ranks = np.full(len(burst_ids), _MAX_RANK)
        ranks[with_box] = _rank_boxes(snapshot, result_filter, best_rows)
    # Sorting packed (rank, index) integers is several times faster than a stable argsort.
    order = np.sort(ranks << _INDEX_BITS | np.arange(len(ranks))) & _INDEX_MASK
    failure_ids = filtering.filter_failures(snapshot, result_filter)
    if result_filter.status != Status.FAILED and not (
        _allows_no_box(result_filter) and result_filter.is_reviewed is None
    ):
        failure_ids = failure_ids[:0]
    return BestFrames(
        np.concatenate([image_ids.take(order), -failure_ids]),
        np.concatenate([detection_ids.take(order), np.zeros_like(failure_ids)]),
    )


def count_bursts(snapshot: ResultSnapshot, result_filter: ResultFilter) -> BurstCounts:
    """Count the bursts of each label and status that meet the other conditions of the filter."""
    visible_mask = snapshot.get_visible_mask(result_filter.threshold)
    scope_mask = _compute_scope_mask(snapshot, result_filter)
    matches = _match_rows(snapshot, replace(result_filter, status=None, label=None), visible_mask)
    has_label = np.zeros((max(snapshot.label_codes.values()) + 1, len(scope_mask)), np.bool_)
    codes = filtering.get_label_codes(snapshot, result_filter).take(matches.indices)
    has_label[codes, matches.burst_ids] = True
    has_label &= scope_mask
    masks = {
        Status.DETECTED: has_label.any(axis=0),
        Status.BLANK: _match_blanks(snapshot, result_filter, visible_mask),
    }
    return BurstCounts(
        {
            label: int(np.count_nonzero(has_label[code]))
            for label, code in snapshot.label_codes.items()
        },
        {status: int(np.count_nonzero(mask & scope_mask)) for status, mask in masks.items()}
        | {Status.FAILED: len(filtering.filter_failures(snapshot, result_filter))},
    )


def _allows_no_box(result_filter: ResultFilter) -> bool:
    return not (result_filter.status or result_filter.label or result_filter.min_score)


def _match_rows(
    snapshot: ResultSnapshot, result_filter: ResultFilter, visible_mask: BoolArray
) -> _Rows:
    """Return the rows of `snapshot.boxes` that make their burst match `result_filter`."""
    boxes = snapshot.boxes
    match_mask = filtering.match_boxes(snapshot, result_filter, visible_mask)
    if result_filter.is_reviewed is False:
        if result_filter.label in (None, ANIMAL):
            # The unnamed animals of a burst that has a species are reviewed with that species.
            species_rows = np.flatnonzero(
                visible_mask & (boxes["label_code"] > SPECIES_CODE_OFFSET)
            )
            species_mask = _mask_bursts(snapshot, boxes["image_id"].take(species_rows))
            match_mask &= ~(
                _expand_to_boxes(snapshot, species_mask) & (boxes["label_code"] == ANIMAL_CODE)
            )
        # A confirmed box or an observation settles its label in the whole burst.
        confirmed = _Rows.from_indices(snapshot, np.flatnonzero(boxes["is_confirmed"]))
        confirmed_mask = _mask_bursts(snapshot, boxes["image_id"].take(confirmed.indices))
        others = _Rows.from_indices(
            snapshot, np.flatnonzero(match_mask & _expand_to_boxes(snapshot, confirmed_mask))
        )
        match_mask[others.indices] = ~np.isin(
            pack_keys(others.burst_ids, others.label_codes),
            pack_keys(confirmed.burst_ids, confirmed.label_codes),
        )
    return _Rows.from_indices(snapshot, np.flatnonzero(match_mask))


def _match_blanks(
    snapshot: ResultSnapshot, result_filter: ResultFilter, visible_mask: BoolArray
) -> BoolArray:
    blank_mask = ~_mask_bursts(snapshot, snapshot.boxes["image_id"].compress(visible_mask))
    if result_filter.is_reviewed is not None:
        bursts = snapshot.bursts
        frame_ids = np.flatnonzero(snapshot.images["has_negative_review"])
        frame_counts = np.bincount(bursts.ids.take(frame_ids), minlength=bursts.count + 1)
        blank_mask &= (frame_counts == np.diff(bursts.offsets, prepend=0)) == (
            result_filter.is_reviewed
        )
    return blank_mask


def _compute_scope_mask(snapshot: ResultSnapshot, result_filter: ResultFilter) -> BoolArray:
    if result_filter.station or result_filter.date_range or result_filter.subset:
        image_mask = filtering.compute_scope_mask(snapshot, result_filter)
        return _mask_bursts(snapshot, np.flatnonzero(image_mask))
    return np.arange(snapshot.bursts.count + 1) > 0


def _mask_bursts(snapshot: ResultSnapshot, image_ids: NDArray[Any]) -> BoolArray:
    bursts = snapshot.bursts
    mask = np.zeros(bursts.count + 1, np.bool_)
    mask[bursts.ids.take(image_ids)] = True
    return mask


def _expand_to_boxes(snapshot: ResultSnapshot, burst_mask: BoolArray) -> BoolArray:
    return burst_mask.take(snapshot.bursts.ids).take(snapshot.boxes["image_id"])


def _find_best_rows(snapshot: ResultSnapshot, rows: _Rows, ignores_species: bool) -> IntArray:
    """Return the packed (rank, row) of the best of `rows` by burst id, or `_NO_BOX`."""
    boxes = snapshot.boxes
    scores = boxes["score"].take(rows.indices)
    if not ignores_species:
        # A named box represents its burst better than an unidentified one.
        named = np.flatnonzero(rows.label_codes > SPECIES_CODE_OFFSET)
        scores[named] = 1 + scores.take(named) * boxes["species_score"].take(rows.indices[named])
        scores *= ~boxes["is_observation"].take(rows.indices)
    keys = (_RANK_SCALE * (2 - scores)).astype(np.int64)
    keys <<= _INDEX_BITS
    keys |= rows.indices
    best_keys = np.full(snapshot.bursts.count + 1, _NO_BOX)
    np.minimum.at(best_keys, rows.burst_ids, keys)
    return best_keys


def _rank_boxes(snapshot: ResultSnapshot, result_filter: ResultFilter, rows: IntArray) -> IntArray:
    """Return an ascending sort key for each of `rows`, by the score that its tile displays."""
    boxes = snapshot.boxes
    if result_filter.status == Status.BLANK:
        keys = 1 - boxes["score"].take(rows)
    elif result_filter.order == SortOrder.UNCERTAINTY:
        keys = filtering.compute_decision_margins(snapshot, result_filter.threshold, rows)
    else:
        is_species = boxes["label_code"].take(rows) > SPECIES_CODE_OFFSET
        keys = 1 - np.where(
            is_species, boxes["species_score"].take(rows), boxes["score"].take(rows)
        )
    return (_RANK_SCALE * keys.clip(0)).astype(np.int64)
