"""Effort, events and abundance for one filter, shared by the Results page, report and exports."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index import filtering
from app.catalogue.index.snapshot import ResultSnapshot, create_lookup_array
from app.domain.clocks.file_order import make_natural_key
from app.domain.deployments import DeploymentSite
from app.domain.filters import UNDATED, BoolArray, IntArray, ResultFilter
from app.domain.review.completeness import Completeness
from app.domain.survey import (
    SECONDS_PER_DAY,
    DeploymentRecord,
    IndependenceInterval,
    to_epoch_interval,
)
from app.ecology.abundance import Abundance
from app.ecology.activity import ActivityDensity, estimate_activity
from app.ecology.clock_jumps import Timeline
from app.ecology.covariates import CovariateSelection, find_constant_covariates, select_covariates
from app.ecology.coverage import Coverage, MissingReason
from app.ecology.effort import (
    DeploymentPeriod,
    Effort,
    compute_effort,
    find_coordinates,
    find_nearest_intervals,
    merge_active_intervals,
)
from app.ecology.events import Events, find_events
from app.ecology.intervals import count_days
from app.ecology.visits import compute_completeness


@dataclass(frozen=True)
class StationEffort:
    name: str
    coordinates: tuple[float, float] | None
    periods: list[DeploymentPeriod]
    image_count: int
    missing_counts: Counter[MissingReason]
    covariates: list[frozendict[str, str]]  # of each period, or else those of its field sheet rows

    @cached_property
    def trap_nights(self) -> float:
        """The station's active time in days. Time covered by several cameras counts once."""
        return count_days(merge_active_intervals(self.periods))

    @cached_property
    def unscanned_nights(self) -> float:
        """The days in which a camera worked, but that are not effort, since files are missing."""
        intervals = (interval for period in self.periods for interval in period.scheduled_intervals)
        return count_days(intervals) - self.trap_nights

    @property
    def is_estimate(self) -> bool:
        return any(period.is_estimate and not period.is_empty for period in self.periods)


@dataclass(frozen=True, eq=False)
class Analysis:
    snapshot: ResultSnapshot
    sites: Mapping[int, DeploymentSite]  # by deployment id
    deployment_records: Sequence[DeploymentRecord]
    result_filter: ResultFilter
    independence: IndependenceInterval
    timeline: Timeline
    coverage: Coverage

    @cached_property
    def effort(self) -> Effort:
        return compute_effort(
            self.snapshot, self.sites, self.deployment_records, self.timeline, self.coverage
        )

    @cached_property
    def stations(self) -> list[StationEffort]:
        """The stations with files or a field sheet row, within the filter's station and dates."""
        periods_by_station = defaultdict(list)
        for period in self.effort.periods:
            periods_by_station[period.station].append(self.clip_to_date_range(period))
        image_counts = np.bincount(
            self._station_indices[self.scope_mask], minlength=len(self._station_names)
        )
        return [
            self._create_station(name, periods_by_station[name], int(image_count))
            for name, image_count in zip(self._station_names, image_counts, strict=True)
        ]

    @cached_property
    def events(self) -> Events:
        image_mask = self.scope_mask & ~self.untimed_mask
        return find_events(
            self.snapshot, self.result_filter, image_mask, self._station_indices, self.independence
        )

    @cached_property
    def outside_effort_mask(self) -> BoolArray:
        """The events (E,) that start when their station has no effort, and so are in no RAI."""
        events = self.events
        mask: BoolArray = self.effort.outside_dates_mask[events.first_image_ids]
        candidates = np.flatnonzero(mask)
        station_indices = events.station_indices[candidates]
        # An estimated period, or another camera of the station, may cover that time.
        for index in np.unique(station_indices).tolist():
            periods = self.stations[index].periods
            intervals = [period.covered_intervals for period in periods if period.has_images]
            rows = candidates[station_indices == index]
            mask[rows] = find_nearest_intervals(intervals, events.start_times[rows])[1] > 0
        return mask

    @cached_property
    def completeness(self) -> dict[str, Completeness]:
        """By species name. It covers unverified visits even if the filter hides them."""
        is_partial = self.result_filter.date_range or self.result_filter.station
        if is_partial and not self.scope_mask.any():
            return {}  # with no images, an estimate of 0 would state an absence
        if self.result_filter.is_reviewed is not None:
            unfiltered = replace(self.result_filter, is_reviewed=None)
            return replace(self, result_filter=unfiltered).completeness
        return compute_completeness(
            self.snapshot,
            self.result_filter,
            self.events,
            self.scope_mask,
            self._station_indices,
            self.independence,
        )

    @cached_property
    def labels(self) -> dict[int, str]:
        """The labels that the filter allows, by label code, with species before categories."""
        return {
            code: label
            for label, code in self.snapshot.label_codes.items()
            if self.result_filter.label in (None, label)
        }

    @cached_property
    def scope_mask(self) -> BoolArray:
        return filtering.compute_scope_mask(self.snapshot, self.result_filter)

    @cached_property
    def dateless_scope_mask(self) -> BoolArray:
        """`scope_mask` without the date range, since an untimed image may belong to any."""
        scope_filter = replace(self.result_filter, date_range=None)
        return filtering.compute_scope_mask(self.snapshot, scope_filter)

    @cached_property
    def untimed_mask(self) -> BoolArray:
        """The images that are undated or in a clock jump, and so in no event."""
        untimed_mask: BoolArray = self.snapshot.images["timestamp"] == UNDATED
        return untimed_mask | self.timeline.mistimed_mask

    @property
    def mistimed_image_ids(self) -> IntArray:
        return np.flatnonzero(self.dateless_scope_mask & self.timeline.mistimed_mask)

    @property
    def undated_image_ids(self) -> IntArray:
        return np.flatnonzero(
            self.dateless_scope_mask & (self.snapshot.images["timestamp"] == UNDATED)
        )

    @property
    def outside_dates_image_ids(self) -> IntArray:
        return np.flatnonzero(self.scope_mask & self.effort.outside_dates_mask)

    def replace_date_range(self, date_range: tuple[date, date] | None) -> Analysis:
        """Return this analysis for `date_range`, sharing the values that do not depend on it."""
        analysis = replace(self, result_filter=replace(self.result_filter, date_range=date_range))
        for name in (
            "effort",
            "untimed_mask",
            "_untimed_records",
            "_station_indices",
            "_station_names",
        ):
            vars(analysis)[name] = getattr(self, name)
        return analysis

    def select_covariates(self, is_exact: bool) -> CovariateSelection:
        """Return the covariates for an output with exact coordinates, or with rounded ones."""
        return self._covariate_selections[is_exact]

    def get_event_mask(self, label: str) -> BoolArray:
        return self.events.label_codes == self.snapshot.label_codes[label]

    def estimate_activity(self, label: str) -> ActivityDensity | None:
        return estimate_activity(self.events.start_times[self.get_event_mask(label)])

    def find_untimed_images(self, label: str) -> IntArray:
        """Return the ids of the images that show `label`, but are undated or in a clock jump."""
        image_ids, codes = self._untimed_records
        return image_ids[codes == self.snapshot.label_codes[label]]

    def compute_overall_abundance(self) -> list[Abundance]:
        trap_nights = sum(station.trap_nights for station in self.stations)
        is_estimate = any(station.is_estimate for station in self.stations)
        counts = self._count_events(
            slice(None), self.events.label_codes, max(self.labels, default=0) + 1
        )
        return [
            Abundance(
                label,
                None,
                **counts[code],
                trap_nights=trap_nights,
                is_estimate=is_estimate,
                untimed_count=len(self.find_untimed_images(label)),
                has_gaps=any(station.unscanned_nights for station in self.stations),
            )
            for code, label in self.labels.items()
        ]

    def compute_station_abundance(self, label: str) -> list[Abundance]:
        counts = self._count_events(
            self.get_event_mask(label), self.events.station_indices, len(self.stations)
        )
        untimed_counts = np.bincount(
            self._station_indices[self.find_untimed_images(label)], minlength=len(self.stations)
        )
        return [
            Abundance(
                label,
                station.name,
                **counts[index],
                trap_nights=station.trap_nights,
                is_estimate=station.is_estimate,
                untimed_count=int(untimed_counts[index]),
                has_gaps=station.unscanned_nights > 0,
            )
            for index, station in enumerate(self.stations)
        ]

    def compute_detection_history(self, label: str, occasion_edges: IntArray) -> BoolArray:
        """Return whether an event of `label` started at each station in each occasion.

        `occasion_edges` has shape (occasions + 1,), and the result (stations, occasions).
        """
        event_mask = self.get_event_mask(label)
        history = np.zeros((len(self.stations), len(occasion_edges) + 1), np.bool_)
        history[
            self.events.station_indices[event_mask],
            np.searchsorted(occasion_edges, self.events.start_times[event_mask], side="right"),
        ] = True
        return history[:, 1:-1]

    def compute_occasions(self, occasion_days: int) -> tuple[IntArray, NDArray[np.float64]]:
        """Divide the survey into occasions of `occasion_days` days that start at midnight.

        Returns:
            The edges (occasions + 1,) in epoch seconds, and trap nights (stations, occasions).
        """
        station_intervals = [merge_active_intervals(station.periods) for station in self.stations]
        times = self.list_period_bounds() or [0]
        step = occasion_days * SECONDS_PER_DAY
        edges = np.arange(min(times) // SECONDS_PER_DAY * SECONDS_PER_DAY, max(times) + step, step)
        active_seconds = np.zeros((len(station_intervals), len(edges) - 1))
        for row, intervals in zip(active_seconds, station_intervals, strict=True):
            for start, end in intervals:
                row += np.diff(edges.clip(start, end))
        return edges, active_seconds / SECONDS_PER_DAY

    def list_period_bounds(self) -> list[int]:
        """Return the start and end of every interval in which a camera worked, scanned or not."""
        periods = (period for station in self.stations for period in station.periods)
        return [time for period in periods for item in period.scheduled_intervals for time in item]

    def clip_to_date_range(self, period: DeploymentPeriod) -> DeploymentPeriod:
        date_range = self.result_filter.date_range
        return period.clip_to_interval(*to_epoch_interval(*date_range)) if date_range else period

    def _create_station(
        self, name: str, periods: list[DeploymentPeriod], image_count: int
    ) -> StationEffort:
        # A camera may have moved, or had another bait, outside the filter's dates.
        current_periods = [period for period in periods if not period.is_empty]
        records = [record for record in self.deployment_records if record.station == name]
        return StationEffort(
            name,
            next(
                (period.coordinates for period in current_periods if period.coordinates),
                find_coordinates(name, records),
            ),
            periods,
            image_count,
            self.coverage.missing_counts.get(name, Counter()),
            [period.covariates for period in current_periods]
            or [find_constant_covariates(records)],
        )

    def _count_events(
        self, event_mask: BoolArray | slice, keys: IntArray, key_count: int
    ) -> list[dict[str, int]]:
        """Group the events in `event_mask` (E,) by `keys` (E,), as `Abundance` fields by key."""
        keys = keys[event_mask]
        counts = {
            "event_count": np.bincount(keys, minlength=key_count),
            "confirmed_count": np.bincount(keys, self.events.confirmed_mask[event_mask], key_count),
            "outside_effort_count": np.bincount(
                keys, self.outside_effort_mask[event_mask], key_count
            ),
            "max_group_size": np.zeros(key_count, np.int64),
        }
        np.maximum.at(counts["max_group_size"], keys, self.events.max_group_sizes[event_mask])
        return [
            {name: int(values[key]) for name, values in counts.items()} for key in range(key_count)
        ]

    @cached_property
    def _covariate_selections(self) -> dict[bool, CovariateSelection]:
        return {flag: select_covariates(self.deployment_records, flag) for flag in (False, True)}

    @cached_property
    def _untimed_records(self) -> tuple[IntArray, IntArray]:
        """The image id and label code of each distinct label in an image of `untimed_mask`."""
        box_image_ids = self.snapshot.boxes["image_id"]
        image_mask = self.untimed_mask & self.dateless_scope_mask
        rows = np.flatnonzero(
            image_mask[box_image_ids] & filtering.match_boxes(self.snapshot, self.result_filter)
        )
        codes = filtering.get_label_codes(self.snapshot, self.result_filter)[rows]
        keys = np.unique(box_image_ids[rows].astype(np.int64) << 16 | codes)
        return keys >> 16, keys & 0xFFFF

    @cached_property
    def _station_names(self) -> list[str]:
        images = self.snapshot.images
        image_counts = np.bincount(images["deployment_id"][images["location_id"] > 0])
        names = {self.sites[key].station for key in np.flatnonzero(image_counts).tolist()}
        names |= {record.station for record in self.deployment_records}
        names |= self.coverage.missing_counts.keys()
        return sorted(
            (name for name in names if self.result_filter.station in (None, name)),
            key=lambda name: (make_natural_key(name), name),
        )

    @cached_property
    def _station_indices(self) -> IntArray:
        """The index into `stations` of each image's station, by image id."""
        indices_by_name = {name: index for index, name in enumerate(self._station_names)}
        return create_lookup_array(
            {key: indices_by_name.get(site.station) for key, site in self.sites.items()}
        )[self.snapshot.images["deployment_id"]]


@dataclass(frozen=True)
class ImageEventIndex:
    """Constant-time lookups by image id, for per-image exports. Burst and event ids start at 1."""

    burst_ids: dict[int, int] = field(default_factory=dict)
    outside_dates_image_ids: frozenset[int] = frozenset()
    event_ids: dict[str, dict[int, int]] = field(default_factory=dict)  # by label, then image id

    def get_event_id(self, image_id: int, label: str) -> int | None:
        return self.event_ids.get(label, {}).get(image_id)


def build_image_event_index(analysis: Analysis) -> ImageEventIndex:
    events = analysis.events
    event_ids = {}
    for label in analysis.labels.values():
        record_mask = analysis.get_event_mask(label)[events.record_event_indices]
        event_ids[label] = dict(
            zip(
                events.record_image_ids[record_mask].tolist(),
                (events.record_event_indices[record_mask] + 1).tolist(),
                strict=True,
            )
        )
    burst_ids = filtering.compute_burst_ids(analysis.snapshot)
    dated_ids = np.flatnonzero(burst_ids)
    return ImageEventIndex(
        burst_ids=dict(zip(dated_ids.tolist(), burst_ids[dated_ids].tolist(), strict=True)),
        outside_dates_image_ids=frozenset(analysis.outside_dates_image_ids.tolist()),
        event_ids=event_ids,
    )
