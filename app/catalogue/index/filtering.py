"""Filters, sorts and counts the images of a `ResultSnapshot`, and groups them into bursts.

A box mask has one element per row of `snapshot.boxes`. An image mask is indexed by image id.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index.snapshot import SPECIES_CODE_OFFSET, ResultSnapshot
from app.domain.filters import UNDATED, BoolArray, IntArray, ResultFilter, SortOrder
from app.domain.records import Status
from app.domain.survey import from_epoch_seconds, to_epoch_interval

_MAX_RANK = 2**32 - 1
_LOCATION_ID_BITS = 31


@dataclass(frozen=True)
class ImageCounts:
    """Image counts within a filter's station, date range and subset."""

    by_label: dict[str, int]
    by_status: dict[Status, int]
    undated_count: int


def match_boxes(
    snapshot: ResultSnapshot, result_filter: ResultFilter, visible_mask: BoolArray | None = None
) -> BoolArray:
    """Return the box mask for `result_filter`, ignoring its station, date range and subset.

    Pass `visible_mask` if it has been computed for the filter's threshold already.
    """
    boxes = snapshot.boxes
    if visible_mask is None:
        visible_mask = snapshot.get_visible_mask(result_filter.threshold)
    box_mask = visible_mask & (boxes["score"] >= np.float32(result_filter.min_score))
    if result_filter.label is not None:
        label_code = snapshot.label_codes.get(result_filter.label, -1)
        box_mask &= get_label_codes(snapshot, result_filter) == label_code
    if result_filter.is_reviewed:
        box_mask &= boxes["is_manual"]
    elif result_filter.is_reviewed is not None:
        box_mask &= ~(boxes["is_confirmed"] | boxes["is_answered"])
    return box_mask & (result_filter.status in (None, Status.DETECTED))


def get_label_codes(snapshot: ResultSnapshot, result_filter: ResultFilter) -> NDArray[np.int16]:
    """Return the label code of each box, as `ResultFilter.get_box_label` does for one."""
    boxes = snapshot.boxes
    if result_filter.is_reviewed:
        return np.where(boxes["is_confirmed"], boxes["label_code"], boxes["category"])
    return boxes["label_code"]


def compute_group_sizes(
    snapshot: ResultSnapshot, rows: IntArray, record_indices: IntArray, record_count: int
) -> tuple[IntArray, IntArray]:
    """Count the individuals of records, each of which is one label in one image.

    Args:
        rows: (N,) indices into `snapshot.boxes`.
        record_indices: (N,) the record of each row, below `record_count`.

    Returns:
        The (record_count,) group sizes, which are at least 1, and the sizes that the user has
        confirmed by boxes or a stated count, which are 0 where there is neither.
    """
    boxes = snapshot.boxes
    counted_mask = boxes["is_counted"][rows]
    stated_counts, box_counts, confirmed_counts = (
        np.bincount(record_indices, weights, record_count).astype(np.int64)
        for weights in (
            boxes["stated_count"][rows],
            counted_mask,
            counted_mask & boxes["is_confirmed"][rows],
        )
    )
    return (
        np.maximum(stated_counts, box_counts).clip(1),
        np.maximum(stated_counts, confirmed_counts),
    )


def compute_scope_mask(snapshot: ResultSnapshot, result_filter: ResultFilter) -> BoolArray:
    """Return the image mask for the station, date range and subset of `result_filter`."""
    images = snapshot.images
    scope_mask = images["location_id"] > 0
    if result_filter.station is not None:
        scope_mask &= np.isin(
            images["deployment_id"], snapshot.station_deployments.get(result_filter.station, [])
        )
    if result_filter.date_range is not None:
        start, end = to_epoch_interval(*result_filter.date_range)
        scope_mask &= (images["timestamp"] >= start) & (images["timestamp"] < end)
    if result_filter.subset is not None:
        scope_mask &= np.isin(
            np.arange(len(scope_mask)), result_filter.subset.image_ids, kind="table"
        )
    return scope_mask


def list_location_ids(snapshot: ResultSnapshot, result_filter: ResultFilter) -> IntArray:
    status, is_reviewed = result_filter.status, result_filter.is_reviewed
    visible_mask = snapshot.get_visible_mask(result_filter.threshold)
    match_mask = match_boxes(snapshot, result_filter, visible_mask)
    image_mask = _mask_images_with_boxes(snapshot, match_mask)
    allows_no_box = status is None and result_filter.label is None and not result_filter.min_score
    if status == Status.BLANK or allows_no_box:
        blank_mask = ~_mask_images_with_boxes(snapshot, visible_mask)
        if is_reviewed is not None:
            blank_mask &= snapshot.images["has_negative_review"] == is_reviewed
        image_mask |= blank_mask
    image_ids = np.flatnonzero(image_mask & compute_scope_mask(snapshot, result_filter))
    ranks = _rank_images(snapshot, result_filter, match_mask, visible_mask, image_ids)
    # Sorting packed (rank, location id) integers is several times faster than a stable argsort.
    sort_keys = ranks << _LOCATION_ID_BITS | snapshot.images["location_id"][image_ids]
    if status == Status.FAILED or (allows_no_box and is_reviewed is None):
        failure_rank = 0 if result_filter.order == SortOrder.FILE else _MAX_RANK
        sort_keys = np.concatenate(
            [
                sort_keys,
                failure_rank << _LOCATION_ID_BITS | filter_failures(snapshot, result_filter),
            ]
        )
    sort_keys.sort()
    return sort_keys & (2**_LOCATION_ID_BITS - 1)


def count_images(snapshot: ResultSnapshot, result_filter: ResultFilter) -> ImageCounts:
    scope_mask = compute_scope_mask(snapshot, result_filter)
    rows = np.flatnonzero(snapshot.get_visible_mask(result_filter.threshold))
    has_label = np.zeros((max(snapshot.label_codes.values()) + 1, len(scope_mask)), np.bool_)
    has_label[snapshot.boxes["label_code"][rows], snapshot.boxes["image_id"][rows]] = True
    detected_count = int(np.count_nonzero(has_label.any(axis=0) & scope_mask))
    return ImageCounts(
        by_label={
            label: int(np.count_nonzero(has_label[code] & scope_mask))
            for label, code in snapshot.label_codes.items()
        },
        by_status={
            Status.DETECTED: detected_count,
            Status.BLANK: int(np.count_nonzero(scope_mask)) - detected_count,
            Status.FAILED: len(filter_failures(snapshot, result_filter)),
        },
        undated_count=int(np.count_nonzero(scope_mask & (snapshot.images["timestamp"] == UNDATED))),
    )


def get_date_range(snapshot: ResultSnapshot) -> tuple[date, date] | None:
    timestamps = snapshot.images["timestamp"][snapshot.find_dated_images()]
    if not len(timestamps):
        return None
    return from_epoch_seconds(timestamps.min()).date(), from_epoch_seconds(timestamps.max()).date()


def compute_decision_margins(
    snapshot: ResultSnapshot, threshold: float | None, rows: IntArray
) -> NDArray[np.float32]:
    """Return each box's smaller margin to the detection or the species decision boundary."""
    boxes = snapshot.boxes
    score_margins = boxes["score"].take(rows) - (threshold or boxes["threshold"].take(rows))
    margins = 2 * boxes["species_score"].take(rows) - 1
    # A model that is fitted to a survey also accepts a species below 0.5, with no margin.
    margins = np.where(boxes["is_accepted"].take(rows), margins.clip(0), abs(margins))
    return np.minimum(score_margins, margins).astype(np.float32, copy=False)


def compute_burst_ids(snapshot: ResultSnapshot) -> IntArray:
    """Return 1-based burst ids indexed by image id. An undated image has burst id 0."""
    return np.where(snapshot.images["timestamp"] == UNDATED, 0, snapshot.bursts.ids)


def _mask_images_with_boxes(snapshot: ResultSnapshot, box_mask: BoolArray) -> BoolArray:
    image_mask = np.zeros(len(snapshot.images["location_id"]), np.bool_)
    image_mask[snapshot.boxes["image_id"].take(np.flatnonzero(box_mask))] = True
    return image_mask


def filter_failures(snapshot: ResultSnapshot, result_filter: ResultFilter) -> IntArray:
    location_ids, deployment_ids = snapshot.failures.T
    if result_filter.station is not None:
        location_ids = location_ids[
            np.isin(deployment_ids, snapshot.station_deployments.get(result_filter.station, []))
        ]
    requires_image = result_filter.date_range is not None or result_filter.subset is not None
    return location_ids[:0] if requires_image else location_ids


def _rank_images(
    snapshot: ResultSnapshot,
    result_filter: ResultFilter,
    match_mask: BoolArray,
    visible_mask: BoolArray,
    image_ids: IntArray,
) -> IntArray:
    """Return an ascending integer sort key for each of `image_ids`, for `result_filter.order`."""
    boxes = snapshot.boxes
    if result_filter.order == SortOrder.FILE:
        return np.zeros(len(image_ids), np.int64)
    if result_filter.order == SortOrder.TIME:
        return snapshot.images["timestamp"][image_ids].clip(0, _MAX_RANK)
    # In both remaining orders, a blank image is ranked by its best box below the threshold.
    is_blank_filter = result_filter.status == Status.BLANK
    rows = np.flatnonzero(
        ~visible_mask & ~boxes["is_overridden"] if is_blank_filter else match_mask
    )
    box_keys = boxes["score"].take(rows)
    if result_filter.order == SortOrder.SCORE or is_blank_filter:
        if snapshot.label_codes.get(result_filter.label or "", 0) > SPECIES_CODE_OFFSET:
            box_keys *= boxes["species_score"].take(rows)
        box_keys = 1 - box_keys
    else:
        box_keys = compute_decision_margins(snapshot, result_filter.threshold, rows)
    image_keys = np.full(len(snapshot.images["location_id"]), 2, np.float32)
    np.minimum.at(image_keys, boxes["image_id"].take(rows), box_keys)
    return (1e6 * image_keys.take(image_ids)).astype(np.int64)
