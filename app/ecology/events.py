"""Groups detections into independent events. A record is one label in one dated image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index import filtering
from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.filters import BoolArray, IntArray, ResultFilter
from app.domain.survey import IndependenceInterval, IndependenceRule

# A sort key packs a (label, station) group id above a timestamp, with room for negative times.
_TIME_BITS = 38


@dataclass(frozen=True)
class Events:
    """E events, sorted by label, station and time, and the R records that they consist of.

    The `record_*` arrays have shape (R,), and all others (E,).
    """

    label_codes: IntArray
    station_indices: IntArray
    start_times: IntArray
    end_times: IntArray
    # Seconds since the independence rule's reference record, or 0 for a group's first event.
    gap_seconds: IntArray
    max_group_sizes: IntArray  # the most individuals in one image
    confirmed_group_sizes: IntArray  # the most that the user stated or boxed, or 0
    image_counts: IntArray
    confirmed_mask: BoolArray  # the user answered one of its bursts or checked one of its boxes
    first_image_ids: IntArray
    record_image_ids: IntArray
    record_event_indices: IntArray

    def get_image_ids(self, event_mask: BoolArray) -> IntArray:
        """Return the image ids of the events selected by `event_mask` (E,)."""
        return self.record_image_ids[event_mask[self.record_event_indices]]


def find_events(
    snapshot: ResultSnapshot,
    result_filter: ResultFilter,
    image_mask: BoolArray,
    station_indices: IntArray,
    independence: IndependenceInterval,
) -> Events:
    """Group the boxes that match `result_filter` into events.

    `image_mask` selects images that have a time. It and `station_indices` are indexed by image id.
    """
    boxes = snapshot.boxes
    rows = np.flatnonzero(filtering.match_boxes(snapshot, result_filter))
    rows = rows[image_mask[boxes["image_id"][rows]]]
    box_codes = filtering.get_label_codes(snapshot, result_filter)[rows]
    record_keys, record_indices = np.unique(
        boxes["image_id"][rows].astype(np.int64) << 16 | box_codes, return_inverse=True
    )
    box_counts, confirmed_counts = filtering.compute_group_sizes(
        snapshot, rows, record_indices, len(record_keys)
    )
    # With only confirmed results, a box confirmed as an animal has that label, and is confirmed.
    is_confirmed = boxes["is_manual" if result_filter.is_reviewed else "is_confirmed"][rows]
    manual_mask = np.bincount(record_indices, is_confirmed, len(record_keys)) > 0
    image_ids, label_codes = record_keys >> 16, record_keys & 0xFFFF
    timestamps = snapshot.images["timestamp"][image_ids]
    group_ids = label_codes * (station_indices.max(initial=0) + 1) + station_indices[image_ids]
    sort_keys = (group_ids << _TIME_BITS) + timestamps
    order = np.argsort(sort_keys, kind="stable")
    offsets = _find_event_starts(sort_keys[order], independence)
    record_counts = np.diff(offsets, append=len(order))
    first_records, last_records = order[offsets], order[offsets + record_counts - 1]
    start_times, end_times = timestamps[first_records], timestamps[last_records]
    reference_times = np.roll(
        end_times if independence.rule == IndependenceRule.LAST_RECORD else start_times, 1
    )
    return Events(
        label_codes=label_codes[first_records],
        station_indices=station_indices[image_ids[first_records]],
        start_times=start_times,
        end_times=end_times,
        gap_seconds=np.where(
            np.diff(group_ids[first_records], prepend=-1) == 0, start_times - reference_times, 0
        ),
        max_group_sizes=np.maximum.reduceat(box_counts[order], offsets),
        confirmed_group_sizes=np.maximum.reduceat(confirmed_counts[order], offsets),
        image_counts=record_counts,
        confirmed_mask=np.logical_or.reduceat(manual_mask[order], offsets),
        first_image_ids=image_ids[first_records],
        record_image_ids=image_ids[order],
        record_event_indices=np.repeat(np.arange(len(offsets)), record_counts),
    )


def _find_event_starts(
    sorted_keys: IntArray, independence: IndependenceInterval
) -> NDArray[np.intp]:
    """Return the indices into `sorted_keys` (R,) of the records that start an event.

    As in camtrapR, a gap exactly equal to the independence interval starts a new event.
    """
    # Even with an interval of 0, images with the same timestamp belong to one event.
    min_gap = max(60 * independence.minutes, 1)
    if independence.rule == IndependenceRule.LAST_RECORD:
        return np.flatnonzero(np.diff(sorted_keys, prepend=sorted_keys[:1] - min_gap) >= min_gap)
    next_indices = np.searchsorted(sorted_keys, sorted_keys + min_gap).tolist()
    start_indices, index = [], 0
    while index < len(next_indices):
        start_indices.append(index)
        index = next_indices[index]
    return np.array(start_indices, np.intp)
