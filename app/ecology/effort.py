"""Trap effort: the time intervals in which each camera was active.

Times are epoch seconds on the corrected camera clock.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

import numpy as np

from app.catalogue.index.snapshot import ResultSnapshot
from app.domain.deployments import DeploymentSite
from app.domain.filters import UNDATED, BoolArray, IntArray
from app.domain.survey import SECONDS_PER_DAY, DeploymentRecord, to_epoch_interval, to_epoch_seconds
from app.domain.text import make_fuzzy_key
from app.ecology.clock_jumps import Season, Timeline
from app.ecology.covariates import find_constant_covariates
from app.ecology.coverage import Coverage, Gap
from app.ecology.intervals import Interval, merge_intervals, subtract_intervals

NOON_HOUR = 12
# Photos up to this far outside a field sheet row are put down to an error in its dates.
MAX_OVERRUN_SECONDS = 14 * SECONDS_PER_DAY


@dataclass(frozen=True)
class DeploymentPeriod:
    station: str
    camera: str
    coordinates: tuple[float, float] | None
    interval: Interval
    active_intervals: tuple[Interval, ...]  # `interval` minus downtime and unscanned time
    # `active_intervals`, extended to the whole setup or retrieval day if its time is unknown.
    covered_intervals: tuple[Interval, ...]
    is_estimate: bool = False  # derived from the first and last image, without a field sheet
    # The camera worked then, but its files are missing, so an absence is not established.
    unscanned_intervals: tuple[Interval, ...] = ()
    has_images: bool = True
    covariates: frozendict[str, str] = frozendict()

    @property
    def is_empty(self) -> bool:
        return self.interval[0] >= self.interval[1]

    @property
    def scheduled_intervals(self) -> tuple[Interval, ...]:
        return merge_intervals([*self.active_intervals, *self.unscanned_intervals])

    def exclude_unscanned(self, gaps: Iterable[Interval]) -> DeploymentPeriod:
        active_intervals = subtract_intervals(self.active_intervals, gaps)
        return replace(
            self,
            active_intervals=active_intervals,
            unscanned_intervals=subtract_intervals(self.scheduled_intervals, active_intervals),
        )

    def clip_to_interval(self, lower: int, upper: int) -> DeploymentPeriod:
        excluded = (-UNDATED, lower), (upper, UNDATED)
        start, end = (min(max(time, lower), upper) for time in self.interval)
        return replace(
            self,
            interval=(start, end),
            active_intervals=subtract_intervals(self.active_intervals, excluded),
            covered_intervals=subtract_intervals(self.covered_intervals, excluded),
            unscanned_intervals=subtract_intervals(self.unscanned_intervals, excluded),
        )


@dataclass(frozen=True)
class Effort:
    """The deployment periods of a survey. Both arrays are indexed by image id."""

    periods: list[DeploymentPeriod]
    period_indices: IntArray  # index into `periods`, or -1 for an image with no usable time
    outside_dates_mask: BoolArray  # the field sheet has no active camera at the image's time


def compute_effort(
    snapshot: ResultSnapshot,
    sites: Mapping[int, DeploymentSite],
    records: Sequence[DeploymentRecord],
    timeline: Timeline,
    coverage: Coverage,
) -> Effort:
    """Assign each image in the seasons of `timeline` to the nearest period in `records`.

    `sites` is keyed by deployment id. A season that no record holds, or its part far beyond
    them, gets an estimated period. A record that holds no image adds no effort.
    """
    dated_records = [record for record in records if record.dates]
    undated_records = defaultdict(list)
    for record in records:
        if not record.dates:
            undated_records[record.station].append(record)
    periods = [
        _create_period(record, *record.dates, undated_records[record.station])
        for record in records
        if record.dates
    ]
    indices_by_station = defaultdict(list)
    for index, period in enumerate(periods):
        indices_by_station[period.station].append(index)
    cameras_by_station = defaultdict(set)
    for site in sites.values():
        cameras_by_station[site.station].add(site.camera)
    all_timestamps = snapshot.images["timestamp"]
    period_indices = np.full(len(all_timestamps), -1)
    outside_dates_mask = np.zeros(len(period_indices), np.bool_)
    seasons_by_period = defaultdict(list)
    for season in timeline.seasons:
        site = sites[season.deployment_id]
        timestamps = all_timestamps[season.image_ids]
        station_records = {
            index: dated_records[index] for index in indices_by_station[site.station]
        }
        indices = _match_records(
            station_records, site.camera, cameras_by_station[site.station], timestamps
        )
        unlisted_parts = [season.image_ids]
        if indices:
            nearest_indices, distances = find_nearest_intervals(
                [periods[index].covered_intervals for index in indices], timestamps
            )
            period_indices[season.image_ids] = np.array(indices)[nearest_indices]
            outside_dates_mask[season.image_ids] = distances > 0
            extents = [
                _get_extent(*dates) for key in indices if (dates := station_records[key].dates)
            ]
            unlisted_parts = [
                season.image_ids[part] for part in _find_overruns(extents, timestamps)
            ]
        for image_ids in unlisted_parts:
            indices.append(len(periods))
            period_indices[image_ids] = len(periods)
            outside_dates_mask[image_ids] = bool(station_records)
            periods.append(_estimate_period(site, all_timestamps[image_ids], records))
        for index in indices:
            seasons_by_period[index].append(season)
    for index, period in enumerate(periods):
        if seasons := seasons_by_period[index]:
            gaps = _list_unscanned_intervals(
                index, seasons, coverage, all_timestamps, period_indices
            )
            periods[index] = period.exclude_unscanned(gaps)
        else:
            periods[index] = replace(period.exclude_unscanned([period.interval]), has_images=False)
    return Effort(periods, period_indices, outside_dates_mask)


def _match_records(
    records: Mapping[int, DeploymentRecord],
    camera: str,
    station_cameras: Collection[str],
    timestamps: IntArray,
) -> list[int]:
    """Return the keys of the `records` of `camera` whose dates hold any of the sorted `timestamps`.

    If none does, the records that name none of `station_cameras` are tried.
    """
    named = {key: item for key, item in records.items() if matches_camera_name(item.camera, camera)}
    unclaimed = {
        key: item
        for key, item in records.items()
        if not any(matches_camera_name(item.camera, other) for other in station_cameras)
    }
    shared = {key: item for key, item in unclaimed.items() if not item.camera}
    choices = (named | shared, unclaimed) if named else (records,)
    return next(filter(None, (_find_occupied(choice, timestamps) for choice in choices)), [])


def _find_occupied(records: Mapping[int, DeploymentRecord], timestamps: IntArray) -> list[int]:
    """Return the keys of the `records` that hold any of `timestamps`.

    Consecutive records share a day, whose images count for both only if neither has others.
    """
    extents = {key: _get_extent(*item.dates) for key, item in records.items() if item.dates}
    keys = [
        key
        for key, (start, end) in extents.items()
        if np.any((timestamps >= start + SECONDS_PER_DAY) & (timestamps < end - SECONDS_PER_DAY))
    ]
    _, distances = find_nearest_intervals([[extents[key] for key in keys]], timestamps)
    remaining = timestamps[distances > 0]
    return [
        key
        for key, (start, end) in extents.items()
        if key in keys or np.any((remaining >= start) & (remaining < end))
    ]


def _find_overruns(extents: Sequence[Interval], timestamps: IntArray) -> list[slice]:
    """Return the runs of the sorted `timestamps` that reach far outside all `extents`."""
    _, distances = find_nearest_intervals([extents], timestamps)
    outside = subtract_intervals([(-UNDATED, UNDATED)], extents)
    parts = (slice(*np.searchsorted(timestamps, interval)) for interval in outside)
    return [part for part in parts if distances[part].max(initial=0) > MAX_OVERRUN_SECONDS]


def _estimate_period(
    site: DeploymentSite, timestamps: IntArray, records: Sequence[DeploymentRecord]
) -> DeploymentPeriod:
    interval = int(timestamps.min()), int(timestamps.max()) + 1
    station_records = [record for record in records if record.station == site.station]
    camera_records = [
        record
        for record in station_records
        if not record.camera or matches_camera_name(record.camera, site.camera)
    ]
    return DeploymentPeriod(
        site.station,
        site.camera,
        find_coordinates(site.station, records),
        interval,
        active_intervals=(interval,),
        covered_intervals=(interval,),
        is_estimate=True,
        covariates=find_constant_covariates(camera_records or station_records),
    )


def _list_unscanned_intervals(
    period_index: int,
    seasons: Sequence[Season],
    coverage: Coverage,
    timestamps: IntArray,
    period_indices: IntArray,
) -> list[Interval]:
    """Return the gaps of the deployments of `seasons`, less what another of them covers."""

    def get_interval(gap: Gap) -> Interval:
        before = int(timestamps[gap.previous_image_id]) if gap.previous_image_id else -UNDATED
        after = int(timestamps[gap.next_image_id]) if gap.next_image_id else UNDATED
        return min(before, after) + 1, max(before, after)

    gaps = {
        key: merge_intervals(
            get_interval(gap)
            for gap in coverage.gaps.get(key, ())
            # A gap at an end of a card reaches only to the end of its neighbor's period.
            if all(gap) or period_indices[max(gap)] == period_index
        )
        for key in {season.deployment_id for season in seasons}
    }
    scanned = merge_intervals(
        interval
        for season in seasons
        for interval in subtract_intervals(
            [(season.start, season.end + 1)], gaps[season.deployment_id]
        )
    )
    return list(subtract_intervals(merge_intervals(chain.from_iterable(gaps.values())), scanned))


def matches_camera_name(name: str, directory: str) -> bool:
    """Return whether `name` fuzzily equals `directory` or one of its last two components."""
    return bool(name) and make_fuzzy_key(name) in map(
        make_fuzzy_key, [directory, *directory.split("/")[-2:]]
    )


def find_coordinates(
    station: str, records: Sequence[DeploymentRecord]
) -> tuple[float, float] | None:
    return next(
        (
            record.coordinates
            for record in records
            if record.station == station and record.coordinates
        ),
        None,
    )


def find_nearest_intervals(
    candidates: Sequence[Sequence[Interval]], timestamps: IntArray
) -> tuple[IntArray, IntArray]:
    """Find, for each of `timestamps` (N,), the entry of `candidates` with the nearest interval.

    Returns:
        The (N,) indices into `candidates`, and the (N,) distances in seconds (0 if inside).
    """
    nearest_indices = np.zeros(len(timestamps), np.int64)
    min_distances = np.full(len(timestamps), 2 * UNDATED)
    for index, intervals in enumerate(candidates):
        for start, end in intervals:
            distances = np.maximum(start - timestamps, timestamps - end + 1).clip(0)
            nearest_indices[distances < min_distances] = index
            np.minimum(min_distances, distances, out=min_distances)
    return nearest_indices, min_distances


def merge_active_intervals(periods: Iterable[DeploymentPeriod]) -> tuple[Interval, ...]:
    """Return the sorted, disjoint intervals in which at least one of `periods` was active."""
    return merge_intervals(interval for period in periods for interval in period.active_intervals)


def _get_extent(setup: date, retrieval: date) -> Interval:
    """Return the time within which an image is inside the dates `setup` and `retrieval`."""
    # Field sheet times have minute resolution, so the whole retrieval minute is covered.
    end = max(to_epoch_seconds(retrieval, 24), to_epoch_seconds(retrieval) + 60)
    return to_epoch_seconds(setup), end


def _create_period(
    record: DeploymentRecord,
    setup: date,
    retrieval: date,
    undated_records: Sequence[DeploymentRecord],
) -> DeploymentPeriod:
    """Convert `record`, whose dates are `setup` and `retrieval`, to a period.

    A date without a time means noon for setup and retrieval, and the whole day for downtime. The
    station's `undated_records` supply the covariates that `record` lacks.
    """
    defaults = find_constant_covariates(
        other for other in undated_records if other.camera in ("", record.camera)
    )
    downtime = [to_epoch_interval(start, end) for start, end in record.downtime]
    start_time = to_epoch_seconds(setup, NOON_HOUR)
    interval = start_time, max(to_epoch_seconds(retrieval, NOON_HOUR), start_time)
    return DeploymentPeriod(
        record.station,
        record.camera,
        record.coordinates,
        interval,
        active_intervals=subtract_intervals([interval], downtime),
        covered_intervals=subtract_intervals([_get_extent(setup, retrieval)], downtime),
        covariates=defaults | record.covariates,
    )
