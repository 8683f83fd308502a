"""Bins one label's events by hour, date and station, as the data for the three charts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.domain.filters import ImageSubset, IntArray
from app.domain.survey import SECONDS_PER_DAY, from_epoch_seconds, obscure_coordinates
from app.domain.text import format_count
from app.ecology.activity import ActivityDensity
from app.ecology.analysis import Analysis
from app.reporting.charts import Bar, StationMarker
from app.reporting.review import format_completeness
from app.reporting.tables import NOT_AVAILABLE

MAX_BAR_COUNT = 60
# The preferred bin widths of the date chart, in days.
_PERIOD_NAMES = {
    1: "day",
    7: "week",
    14: "fortnight",
    28: "four weeks",
    91: "13 weeks",
    364: "52 weeks",
}


@dataclass(frozen=True)
class Figures:
    analysis: Analysis
    label: str
    confirmed_count_text: str
    completeness_text: str  # "" for a category
    hour_bars: list[Bar]
    activity: ActivityDensity | None
    period_name: str  # the bin width of `date_bars`
    date_bars: list[Bar]
    station_markers: list[StationMarker]
    unmapped_station_count: int  # stations without coordinates

    def get_image_subset(self, title: str, event_indices: IntArray | None = None) -> ImageSubset:
        """Return the images of the events at `event_indices` (default: all events of `label`)."""
        event_mask = self.analysis.get_event_mask(self.label)
        if event_indices is not None:
            event_mask = np.isin(np.arange(len(event_mask)), event_indices)
        elif not event_mask.any():
            return ImageSubset("No usable time", self.analysis.find_untimed_images(self.label))
        return ImageSubset(title, self.analysis.events.get_image_ids(event_mask))

    def get_station_events(self, station_index: int) -> IntArray:
        return np.flatnonzero(
            self.analysis.get_event_mask(self.label)
            & (self.analysis.events.station_indices == station_index)
        )


def build_figures(analysis: Analysis, label: str, is_exact: bool) -> Figures:
    """Bin the events of `label`. Unless `is_exact`, stations are mapped at rounded coordinates."""
    event_indices = np.flatnonzero(analysis.get_event_mask(label))
    total = _create_bar(analysis, label, label, event_indices)
    hours = analysis.events.start_times[event_indices] % SECONDS_PER_DAY // 3600
    bin_starts = _compute_date_bins(analysis, event_indices)
    completeness = analysis.completeness.get(label)
    return Figures(
        analysis,
        label,
        confirmed_count_text=total.detail,
        completeness_text=format_completeness(completeness) if completeness else "",
        hour_bars=[
            _create_bar(
                analysis, str(hour), f"{hour:02}:00 to {hour:02}:59", event_indices[hours == hour]
            )
            for hour in range(24)
        ],
        activity=analysis.estimate_activity(label),
        period_name=_PERIOD_NAMES.get(bin_starts.step, f"{bin_starts.step:,} days"),
        date_bars=list(_iter_date_bars(analysis, event_indices, bin_starts)),
        station_markers=list(_iter_station_markers(analysis, label, event_indices, is_exact)),
        unmapped_station_count=sum(not station.coordinates for station in analysis.stations),
    )


def _create_bar(analysis: Analysis, tick_label: str, title: str, event_indices: IntArray) -> Bar:
    confirmed_count = int(analysis.events.confirmed_mask[event_indices].sum())
    return Bar(
        tick_label,
        title,
        f"{confirmed_count:,} of {format_count(len(event_indices), 'event')} confirmed",
        len(event_indices),
        confirmed_count,
        event_indices,
    )


def _compute_date_bins(analysis: Analysis, event_indices: IntArray) -> range:
    """Return the first epoch day of each bin, covering all effort and all of `event_indices`."""
    bounds = np.array(analysis.list_period_bounds(), np.int64)
    bounds[1::2] -= 1  # the intervals are half-open
    days = np.concatenate([analysis.events.start_times[event_indices], bounds]) // SECONDS_PER_DAY
    if not len(days):
        return range(0)
    day_count = int(days.max() - days.min()) + 1
    bin_width = next(
        (width for width in _PERIOD_NAMES if day_count <= width * MAX_BAR_COUNT),
        day_count // MAX_BAR_COUNT + 1,
    )
    return range(int(days.min()), int(days.max()) + 1, bin_width)


def _iter_date_bars(
    analysis: Analysis, event_indices: IntArray, bin_starts: range
) -> Iterator[Bar]:
    days = analysis.events.start_times[event_indices] // SECONDS_PER_DAY
    bin_indices = (days - bin_starts.start) // bin_starts.step
    for index, first_day in enumerate(bin_starts):
        start, end = (
            str(from_epoch_seconds(SECONDS_PER_DAY * day).date())
            for day in (first_day, first_day + bin_starts.step - 1)
        )
        yield _create_bar(
            analysis,
            start,
            start if start == end else f"{start} to {end}",
            event_indices[bin_indices == index],
        )


def _iter_station_markers(
    analysis: Analysis, label: str, event_indices: IntArray, is_exact: bool
) -> Iterator[StationMarker]:
    abundances = analysis.compute_station_abundance(label)
    indices_by_coordinates = defaultdict(list)
    for index, station in enumerate(analysis.stations):
        if station.coordinates:
            indices_by_coordinates[obscure_coordinates(station.coordinates, is_exact)].append(index)
    for (latitude, longitude), station_indices in indices_by_coordinates.items():
        names = ", ".join(analysis.stations[index].name for index in station_indices)
        tick_label = names if len(station_indices) < 3 else f"{len(station_indices)} stations"
        marker_mask = np.isin(analysis.events.station_indices[event_indices], station_indices)
        bar = _create_bar(analysis, tick_label, names, event_indices[marker_mask])
        is_unknown = all(abundances[index].is_unknown for index in station_indices)
        yield StationMarker(
            latitude,
            longitude,
            replace(bar, detail=NOT_AVAILABLE) if is_unknown else bar,
            is_unknown,
        )
