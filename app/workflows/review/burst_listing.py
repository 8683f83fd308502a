"""Listing the bursts that match a filter.

A burst's key is the image id of its best frame. An unreadable file's is its negated location id.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from app.catalogue.database import Session
from app.catalogue.index import burst_filtering
from app.catalogue.index.burst_filtering import BurstCounts as BurstCounts
from app.catalogue.index.bursts import Bursts
from app.catalogue.queries import results
from app.catalogue.queries.review.observations import get_covering_observations
from app.domain.filters import IntArray, ResultFilter
from app.domain.records import ANIMAL, ImageResult, ResultBox, Status
from app.domain.review.burst_summary import BurstSummary
from app.domain.review.relabeling import SPECIES_CODE_OFFSET
from app.workflows.project.lifecycle import Project
from detector.config.model import CATEGORIES

BLANK_SAMPLE_SIZE = 100


@dataclass(frozen=True, eq=False)
class BurstListing:
    """Holds no snapshot, so that reading and labelling its bursts never loads the index."""

    result_filter: ResultFilter
    keys: IntArray
    bursts: Bursts
    detection_ids: NDArray[np.int32]  # of the best box, by key
    predicted_species: frozenset[str]  # those that some model can name

    def get_frame_ids(self, key: int) -> list[int]:
        burst_id = self.bursts.ids[key] if 0 < key < len(self.bursts.ids) else 0
        return self.bursts.get_image_ids(burst_id).tolist() if burst_id else []

    def find_row(self, image_id: int) -> int | None:
        """Return the index in `keys` of the burst of `image_id`, or None if it is not listed."""
        rows = np.flatnonzero(np.isin(self.keys, self.get_frame_ids(image_id) or [image_id]))
        return int(rows[0]) if len(rows) else None

    def append_new_bursts(self, newer: BurstListing) -> BurstListing:
        """Return these keys, then those of the bursts of `newer` that they do not stand for."""
        image_ids = self.keys[(self.keys > 0) & (self.keys < len(newer.bursts.ids))]
        burst_ids = newer.bursts.ids
        is_listed = np.isin(burst_ids[newer.keys.clip(0)], burst_ids[image_ids], kind="table")
        is_listed = np.where(newer.keys > 0, is_listed, np.isin(newer.keys, self.keys))
        detection_ids = newer.detection_ids.copy()
        detection_ids[image_ids] = self.detection_ids[image_ids]
        keys = np.concatenate([self.keys, newer.keys[~is_listed]])
        return replace(newer, keys=keys, detection_ids=detection_ids)


def list_bursts(project: Project, result_filter: ResultFilter) -> BurstListing:
    snapshot = project.snapshot_cache.get_snapshot()
    frames = burst_filtering.list_best_frames(snapshot, result_filter)
    detection_ids = np.zeros(len(snapshot.bursts.ids), np.int32)
    detection_ids[frames.image_ids.clip(0)] = frames.detection_ids
    predicted_species = frozenset(
        name
        for name, code in snapshot.label_codes.items()
        if code > SPECIES_CODE_OFFSET and code in snapshot.output_codes
    )
    return BurstListing(
        result_filter, frames.image_ids, snapshot.bursts, detection_ids, predicted_species
    )


def list_default_bursts(
    project: Project, result_filter: ResultFilter, preferred_labels: Sequence[str]
) -> BurstListing:
    """List the first of `preferred_labels` that has bursts, or else all those with detections."""
    counts = count_bursts(project, result_filter)
    label = next((label for label in preferred_labels if counts.by_label.get(label)), None)
    status = None if label else Status.DETECTED
    return list_bursts(project, replace(result_filter, label=label, status=status))


def count_bursts(project: Project, result_filter: ResultFilter) -> BurstCounts:
    return burst_filtering.count_bursts(project.snapshot_cache.get_snapshot(), result_filter)


def sample_unreviewed_blanks(project: Project, result_filter: ResultFilter) -> BurstListing:
    """Return a uniform random sample of the unreviewed blank bursts within `result_filter`."""
    listing = list_bursts(
        project, replace(result_filter, status=Status.BLANK, label=None, is_reviewed=False)
    )
    sample_size = min(BLANK_SAMPLE_SIZE, len(listing.keys))
    keys = np.random.default_rng().choice(listing.keys, sample_size, replace=False)
    return replace(listing, result_filter=result_filter, keys=keys)


def load_burst_summaries(
    project: Project, listing: BurstListing, keys: Sequence[int]
) -> list[BurstSummary | None]:
    """Return the current state of each of `keys`, or None for one that has left the survey."""
    with project.catalogue.begin_read() as session:
        frames = _load_best_frames(session, listing, keys)
        observations = get_covering_observations(
            session, [result.image_id for result in frames.values()]
        )
    return [
        BurstSummary(
            result,
            _select_box(listing, key, result.boxes),
            tuple(listing.get_frame_ids(key)),
            tuple(observations.get(result.image_id, ())),
        )
        if (result := frames.get(key)) and (key < 0 or listing.get_frame_ids(key))
        else None
        for key in keys
    ]


def _load_best_frames(
    session: Session, listing: BurstListing, keys: Sequence[int]
) -> dict[int, ImageResult]:
    threshold = listing.result_filter.threshold
    image_ids = [key for key in keys if key > 0]
    frames = {
        result.image_id: result
        for result in results.get_image_results(session, image_ids, threshold)
        if result is not None
    }
    # A burst is never shown as blank or unidentified while another of its frames has more.
    other_frame_ids = {
        key: frame_ids
        for key, result in frames.items()
        if len(frame_ids := listing.get_frame_ids(key)) > 1
        and ((box := _select_box(listing, key, result.boxes)) is None or box.label == ANIMAL)
    }
    better_frame_ids = {}
    if other_frame_ids:
        boxes = results.get_boxes_by_image(session, chain(*other_frame_ids.values()), threshold)
        for key, frame_ids in other_frame_ids.items():
            burst_boxes = [box for image_id in frame_ids for box in boxes.get(image_id, ())]
            if (box := _select_box(listing, key, burst_boxes)) and box.image_id != key:
                better_frame_ids[key] = box.image_id
    if better_frame_ids:
        loaded = results.get_image_results(session, list(better_frame_ids.values()), threshold)
        frames |= {key: item for key, item in zip(better_frame_ids, loaded, strict=True) if item}
    if failure_ids := [-key for key in keys if key < 0]:
        for result in results.get_results(session, failure_ids):
            if result.failure is not None:
                frames[-result.location_id] = result
    return frames


def _select_box(listing: BurstListing, key: int, boxes: Sequence[ResultBox]) -> ResultBox | None:
    """Return the box by which `key` was listed, unless it is gone, or unnamed beside a species."""

    def rank_box(box: ResultBox) -> tuple[bool, bool, bool, bool, float]:
        is_listed = box.image_id == key and (box.detection_id or 0) == listing.detection_ids[key]
        has_filter_label = box.label == listing.result_filter.label
        is_species = box.label not in CATEGORIES
        return is_listed and box.label != ANIMAL, is_species, is_listed, has_filter_label, box.score

    return max(boxes, key=rank_box, default=None)
