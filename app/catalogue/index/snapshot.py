"""Immutable in-memory snapshots of all results, assembled from the index chunks."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.catalogue.database import Catalogue
from app.catalogue.index import chunks
from app.catalogue.index.bursts import Bursts, group_bursts
from app.catalogue.index.chunks import Columns
from app.catalogue.queries.review import labels
from app.catalogue.queries.review.observations import load_observation_columns
from app.catalogue.tables.deployments import Deployment, Station
from app.catalogue.tables.files import FileLocation
from app.catalogue.tables.models import ModelSpecies
from app.domain.filters import UNDATED, BoolArray, IntArray
from app.domain.review.relabeling import (
    ANIMAL_CODE,
    BoxColumns,
    ObservationColumns,
    pack_keys,
    relabel_boxes,
)
from app.domain.review.relabeling import SPECIES_CODE_OFFSET as SPECIES_CODE_OFFSET

_CROP_BOX_FIELDS = (
    "image_id", "detection_id", "score", "threshold", "category", "is_manual", "is_overridden",
)  # fmt: skip
_BURST_FIELDS = ("location_id", "deployment_id", "timestamp")

# By chunk (index, version): its images and boxes, as views into a snapshot's arrays.
type _ChunkViews = dict[tuple[int, int], tuple[Columns, Columns]]


@dataclass(frozen=True)
class ResultSnapshot:
    """All results at one point in time. It is never mutated, so any thread may read it."""

    # `IMAGE_DTYPE` columns indexed by image id, with corrected timestamps. `location_id` is 0 for
    # an id that was not scanned.
    images: Columns
    # `BOX_DTYPE` columns, plus `label_code` and these masks: `is_confirmed` and `is_answered`, as
    # in `ResultBox`, and `is_counted`, for the boxes that add one to a group size.
    boxes: Columns
    failures: IntArray  # (F, 2) location id and deployment id of each unreadable file
    label_codes: dict[str, int]
    station_deployments: dict[str, list[int]]  # deployment ids by station name
    output_codes: IntArray  # by output id: its species' label code, or `SPECIES_CODE_OFFSET`
    output_model_ids: IntArray  # by output id
    observations: ObservationColumns
    denied_keys: IntArray  # the packed (image id, label code) of single images' negative labels

    @cached_property
    def bursts(self) -> Bursts:
        return group_bursts(self.images)

    def reuse_bursts(self, previous: ResultSnapshot) -> None:
        """Take the cached `bursts` of `previous`, if it has them and grouping would equal them."""
        if "bursts" in vars(previous) and all(
            np.array_equal(self.images[name], previous.images[name]) for name in _BURST_FIELDS
        ):
            vars(self)["bursts"] = previous.bursts

    def get_visible_mask(self, threshold: float | None) -> BoolArray:
        """Mask the non-overridden boxes that reach `threshold` (None: their model's threshold)."""
        min_scores = self.boxes["threshold"] if threshold is None else np.float32(threshold)
        return (self.boxes["score"] >= min_scores) & ~self.boxes["is_overridden"]

    def find_dated_images(self) -> IntArray:
        return np.flatnonzero(
            (self.images["location_id"] > 0) & (self.images["timestamp"] != UNDATED)
        )


class _LookupTables(NamedTuple):
    label_codes: dict[str, int]
    outputs: dict[int, int | None]  # species id by output id
    output_models: dict[int, int]  # model id by output id
    denied_keys: list[int]
    failures: list[tuple[int, int]]  # (location id, deployment id)
    clock_offsets: dict[int, int]  # seconds by deployment id
    stations: list[tuple[str, int]]  # (name, deployment id), sorted by name


class SnapshotCache:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._lock = threading.Lock()
        self._snapshot: ResultSnapshot | None = None
        self._cache_key: tuple[dict[int, int], _LookupTables] | None = None
        self._chunks: _ChunkViews = {}

    def get_snapshot(self) -> ResultSnapshot:
        """Return the current results, loading only the chunks that changed since the last call."""
        with self._lock:
            self.build_missing_chunks()
            with self._catalogue.begin_read() as session:
                versions = chunks.get_chunk_versions(session)
                lookups = _read_lookup_tables(session)
                if self._snapshot is not None and self._cache_key == (versions, lookups):
                    return self._snapshot
                # Every edit of an observation changes the version of a chunk.
                observations = load_observation_columns(session)
                images, boxes, views = self._load_changed_chunks(session, versions)
            # A reader blocks writers, so the unchanged chunks are copied after the transaction.
            for key in views.keys() & self._chunks.keys():
                for targets, sources in zip(views[key], self._chunks[key], strict=True):
                    for name, target in targets.items():
                        target[:] = sources[name]
            self._chunks = views
            snapshot = _build_snapshot(images, boxes, observations, lookups)
            if self._snapshot is not None:
                snapshot.reuse_bursts(self._snapshot)
            self._snapshot = snapshot
            self._cache_key = versions, lookups
            return self._snapshot

    def iterate_crops(self, include_overridden: bool = False) -> Iterator[Columns]:
        """Yield each chunk's embedded boxes, with their `CROP_DTYPE` fields and no species fields.

        The first item has no rows, so the items can be concatenated even if there is no chunk.
        """
        self.build_missing_chunks()
        with self._catalogue.begin_read() as session:
            chunk_indices = chunks.get_chunk_versions(session)
        yield _select_crops(
            chunks.allocate_columns("boxes", 0), chunks.allocate_columns("crops", 0), False
        )
        for chunk_index in chunk_indices:
            with self._catalogue.begin_read() as session:
                boxes, crops = chunks.load_chunk(session, chunk_index, "boxes", "crops")
            yield _select_crops(boxes, crops, include_overridden)

    def build_missing_chunks(self) -> None:
        with self._catalogue.begin_read() as session:
            missing_indices = chunks.find_missing_chunks(session)
        for chunk_index in missing_indices:
            with self._catalogue.begin_write() as session:
                chunks.refresh_chunks(session, [chunk_index * chunks.IMAGES_PER_CHUNK])

    def _load_changed_chunks(
        self, session: Session, versions: dict[int, int]
    ) -> tuple[Columns, Columns, _ChunkViews]:
        """Allocate the image and box columns of `versions`, and fill in the uncached chunks.

        Filling preallocated arrays chunk by chunk avoids a second full copy.
        """
        chunk_size = chunks.IMAGES_PER_CHUNK
        images = chunks.allocate_columns("images", chunk_size * (max(versions, default=0) + 1))
        del images["image_id"]
        boxes = chunks.allocate_columns("boxes", chunks.estimate_max_box_count(session))
        box_count = 0
        views: _ChunkViews = {}
        for index, version in versions.items():
            cached = self._chunks.get((index, version))
            chunk_images, chunk_boxes = cached or chunks.load_chunk(
                session, index, "images", "boxes"
            )
            image_views = _slice_columns(images, index * chunk_size, (index + 1) * chunk_size)
            box_views = _slice_columns(boxes, box_count, box_count + len(chunk_boxes["image_id"]))
            box_count += len(chunk_boxes["image_id"])
            views[index, version] = image_views, box_views
            if cached is None:
                image_rows = chunk_images["image_id"] % chunk_size
                for name, view in image_views.items():
                    view[image_rows] = chunk_images[name]
                for name, view in box_views.items():
                    view[:] = chunk_boxes[name]
        return images, _slice_columns(boxes, 0, box_count), views


def _slice_columns(columns: Columns, start: int, stop: int) -> Columns:
    return {name: column[start:stop] for name, column in columns.items()}


def _select_crops(boxes: Columns, crops: Columns, include_overridden: bool) -> Columns:
    rows = np.flatnonzero(boxes["has_embedding"] & (include_overridden | ~boxes["is_overridden"]))
    return {
        name: column.take(rows, axis=0)
        for name, column in (boxes | crops).items()
        if name in _CROP_BOX_FIELDS or name in crops
    }


def _read_lookup_tables(session: Session) -> _LookupTables:
    def fetch_rows(query: Select[Any, Any]) -> list[Any]:
        return list(map(tuple, session.execute(query)))

    return _LookupTables(
        label_codes=labels.get_label_codes(session),
        outputs=dict(fetch_rows(select(ModelSpecies.id, ModelSpecies.species_id))),
        output_models=dict(fetch_rows(select(ModelSpecies.id, ModelSpecies.model_id))),
        denied_keys=labels.list_denied_keys(session),
        failures=fetch_rows(
            select(FileLocation.id, FileLocation.deployment_id).where(
                FileLocation.image_id.is_(None)
            )
        ),
        clock_offsets=dict(fetch_rows(select(Deployment.id, Deployment.clock_offset))),
        stations=fetch_rows(
            select(Station.name, Deployment.id).join(Deployment).order_by(Station.name)
        ),
    )


def _build_snapshot(
    images: Columns, boxes: Columns, observations: ObservationColumns, lookups: _LookupTables
) -> ResultSnapshot:
    denied_keys = np.array(lookups.denied_keys, np.int64)
    return ResultSnapshot(
        # Do not correct timestamps in place: the next snapshot is filled from the original array.
        images=images | {"timestamp": _apply_clock_offsets(images, lookups.clock_offsets)},
        boxes=boxes | _label_boxes(boxes, lookups.outputs, observations, denied_keys),
        failures=np.array(lookups.failures, np.int64).reshape(-1, 2),
        label_codes=lookups.label_codes,
        station_deployments={
            name: [deployment_id for _, deployment_id in rows]
            for name, rows in groupby(lookups.stations, key=lambda row: row[0])
        },
        output_codes=create_lookup_array(lookups.outputs) + SPECIES_CODE_OFFSET,
        output_model_ids=create_lookup_array(lookups.output_models),
        observations=observations,
        denied_keys=denied_keys,
    )


def _apply_clock_offsets(images: Columns, clock_offsets: dict[int, int]) -> IntArray:
    timestamps = images["timestamp"]
    if not any(clock_offsets.values()):
        return timestamps
    return np.where(
        (timestamps == UNDATED) | images["is_corrected"],
        timestamps,
        timestamps + create_lookup_array(clock_offsets)[images["deployment_id"]],
    )


def create_lookup_array(values: Mapping[int, int | None]) -> IntArray:
    """Return an array indexed by the keys of `values`, with 0 for a missing key or None."""
    return np.array([values.get(key) or 0 for key in range(max(values, default=0) + 1)])


def _label_boxes(
    boxes: Columns,
    output_species: Mapping[int, int | None],
    observations: ObservationColumns,
    denied_keys: IntArray,
) -> Columns:
    """Return the columns that `ResultSnapshot.boxes` adds to `boxes`."""
    image_ids = boxes["image_id"]
    manual_rows = np.flatnonzero(boxes["is_manual"])
    codes = boxes["category"].astype(np.int16)
    named_rows = manual_rows[boxes["species_id"][manual_rows] > 0]
    codes[named_rows] = boxes["species_id"][named_rows] + SPECIES_CODE_OFFSET
    manual_codes = codes[manual_rows]
    fixed_mask = np.zeros(len(codes), np.bool_)
    fixed_mask[manual_rows] = manual_codes != ANIMAL_CODE

    # A predicted species counts only if it is accepted, and not denied for the box or its image.
    rows = np.flatnonzero(boxes["is_accepted"])
    species_ids = create_lookup_array(output_species)[boxes["output_id"][rows]]
    predicted_codes = species_ids + SPECIES_CODE_OFFSET
    valid_mask = (species_ids > 0) & (species_ids != boxes["denied_species_id"][rows])
    if len(denied_keys):
        valid_mask &= ~np.isin(pack_keys(image_ids[rows], predicted_codes), denied_keys)
    codes[rows[valid_mask]] = predicted_codes[valid_mask]

    answered_mask = np.zeros(len(codes), np.bool_)
    counted_mask = ~boxes["is_observation"]
    if len(observations.image_ids):
        covered_mask = np.isin(image_ids, observations.link_image_ids, kind="table")
        rows = np.flatnonzero(covered_mask & counted_mask & ~boxes["is_overridden"])
        denied_ids = boxes["denied_species_id"][rows]
        columns = BoxColumns(
            image_ids[rows],
            codes[rows],
            boxes["score"][rows],
            visible_mask=boxes["score"][rows] >= boxes["threshold"][rows],
            fixed_mask=fixed_mask[rows],
            denied_codes=np.where(denied_ids > 0, denied_ids + SPECIES_CODE_OFFSET, -1),
        )
        relabeling = relabel_boxes(observations, columns, denied_keys)
        codes[rows], answered_mask[rows] = relabeling.label_codes, relabeling.answered_mask
        counted_mask[rows] = boxes["is_manual"][rows] | ~(
            relabeling.inferred_mask | relabeling.counted_mask
        )
    confirmed_mask = np.zeros(len(codes), np.bool_)
    confirmed_mask[manual_rows] = codes[manual_rows] == manual_codes
    return {
        "label_code": codes,
        "is_confirmed": confirmed_mask,
        "is_answered": answered_mask,
        "is_counted": counted_mask,
    }
